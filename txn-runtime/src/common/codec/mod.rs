//! Values to bytes and back.

mod builtin;
#[cfg(feature = "json")]
mod json;
mod text;
mod wrappers;

use std::any::type_name;
use std::fmt::Display;

#[cfg(feature = "json")]
pub use wrappers::Json;
pub use wrappers::{BigEndian, Text};

use crate::common::error::{BoxError, Error, ErrorKind, Outcome, quoting};
use crate::common::printing::Literal;

/// A type that can be stored as a value, or compared with one.
///
/// Strings and bytes are stored as they are, and integers and `bool` as text. [`Text`],
/// [`BigEndian`] and `Json` wrap other types.
///
/// ```
/// use txn_runtime::{BoxError, Decode, Encode};
///
/// enum Phase { Draining, Serving }
///
/// impl Encode for Phase {
///     fn encode(&self) -> Result<Vec<u8>, BoxError> {
///         match self { Phase::Draining => "draining", Phase::Serving => "serving" }.encode()
///     }
/// }
///
/// impl Decode for Phase {
///     fn decode(bytes: Vec<u8>) -> Result<Self, BoxError> {
///         match bytes.as_slice() {
///             b"draining" => Ok(Phase::Draining),
///             b"serving" => Ok(Phase::Serving),
///             _ => Err("not a phase".into()),
///         }
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be stored as a value",
    label = "not a value",
    note = "use a string, bytes, an integer or a `bool`; wrap it in `Text(…)` or `Json(…)`; or implement `Encode`",
    note = "`BigEndian` holds a `u64` or an `i64`, as in `BigEndian(5_u64)`"
)]
pub trait Encode {
    /// The bytes to store. An error is kept in the transaction, and `commit` returns it.
    fn encode(&self) -> Result<Vec<u8>, BoxError>;

    /// The bytes that a loop writes, when it has read `old` as this type and its closure's value
    /// encodes as `new`. By default they are `new`.
    ///
    /// Implement it to keep the parts of `old` that this type does not know, such as the fields that
    /// a newer program has added. `Json` does so. The result must decode as `new` does. An error
    /// ends the call with [`ErrorKind::Encode`], and nothing is written.
    ///
    /// `update`, `try_update` and the STM call it. A `put` in `txn!` does not.
    ///
    /// ```
    /// # use txn_runtime::{BoxError, Decode, Encode};
    /// /// The first byte of a record, to which later versions may append.
    /// struct Flags(u8);
    ///
    /// impl Encode for Flags {
    ///     fn encode(&self) -> Result<Vec<u8>, BoxError> {
    ///         Ok(vec![self.0])
    ///     }
    ///
    ///     fn merge(old: &[u8], mut new: Vec<u8>) -> Result<Vec<u8>, BoxError> {
    ///         new.extend(old.iter().skip(1));
    ///         Ok(new)
    ///     }
    /// }
    /// # impl Decode for Flags {
    /// #     fn decode(bytes: Vec<u8>) -> Result<Self, BoxError> { Ok(Flags(*bytes.first().ok_or("empty")?)) }
    /// # }
    ///
    /// assert_eq!(Flags::merge(&[1, 7, 7], vec![2]).unwrap(), [2, 7, 7]);
    /// ```
    fn merge(old: &[u8], new: Vec<u8>) -> Result<Vec<u8>, BoxError>
    where
        Self: Decode,
    {
        let _ = old;
        Ok(new)
    }
}

/// A type that a stored value can be read as. [`Encode`] has an example.
#[diagnostic::on_unimplemented(
    message = "a stored value cannot be read as `{Self}`",
    label = "cannot be decoded",
    note = "use `String`, `Vec<u8>`, an integer or `bool`; wrap it as `Text<…>` or `Json<…>`; or implement `Decode`"
)]
pub trait Decode: Sized {
    /// Reads the stored bytes.
    fn decode(bytes: Vec<u8>) -> Result<Self, BoxError>;
}

/// An encoding whose bytes sort as its values do. Implement it to allow `value <` on a type of your own.
#[diagnostic::on_unimplemented(
    message = "`value` cannot be ordered against `{Self}`, whose bytes do not sort as its values do",
    label = "only `==` and `!=` work with this",
    note = "the server compares bytes: as text \"10\" < \"9\", and in two's complement -1 > 0",
    note = "store and compare a string, bytes or `BigEndian<u64>`"
)]
pub trait ByteOrdered {}

/// The name of `T`, without the private path of our wrappers.
fn name_of<T: ?Sized>() -> String {
    type_name::<T>().replace(concat!(module_path!(), "::wrappers::"), "")
}

/// Encodes the value of `key`.
pub fn encode<T: Encode + ?Sized>(key: &[u8], value: &T) -> Result<Vec<u8>, Error> {
    value
        .encode()
        .map_err(|source| unencodable::<T>(key, source))
}

/// Encodes a loop's new value of `key`, on top of the `old` value that the loop has read as a `T`.
pub fn encode_over<T: Encode + Decode>(
    key: &[u8],
    old: Option<&[u8]>,
    value: &T,
) -> Result<Vec<u8>, Error> {
    let new = encode(key, value)?;
    match old {
        Some(old) => merge::<T>(key, old, new),
        None => Ok(new),
    }
}

/// [`Encode::merge`], for the value of `key`.
pub(crate) fn merge<T: Encode + Decode>(
    key: &[u8],
    old: &[u8],
    new: Vec<u8>,
) -> Result<Vec<u8>, Error> {
    T::merge(old, new).map_err(|source| unencodable::<T>(key, source))
}

fn unencodable<T: ?Sized>(key: &[u8], source: BoxError) -> Error {
    let message = format!(
        "cannot encode a `{}` for {}: {source}",
        name_of::<T>(),
        Literal(key)
    );
    quoting(ErrorKind::Encode, Outcome::NotExecuted, message, source)
}

/// Decodes the value of `key`. In an error, `when` follows the key.
pub fn decode<T: Decode>(key: &[u8], bytes: Vec<u8>, when: impl Display) -> Result<T, Error> {
    T::decode(bytes).map_err(|source| undecodable::<T>(key, when, source))
}

/// The error for a value of `key` that is not a `T`.
pub fn undecodable<T>(key: &[u8], when: impl Display, source: BoxError) -> Error {
    let message = format!(
        "cannot decode the value of {}{when} as `{}`: {source}",
        Literal(key),
        name_of::<T>()
    );
    quoting(ErrorKind::Decode, Outcome::Executed, message, source)
}
