//! What a type implements to be a value.

use crate::error::BoxError;

/// A type that can be stored as a value, or compared with one.
///
/// Strings and bytes are stored as they are, and integers and `bool` as text. [`Text`](super::Text),
/// [`BigEndian`](super::BigEndian) and `Json` wrap other types.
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
    /// ends the call with [`Encode`](crate::error::ErrorKind::Encode), and nothing is written.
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

/// What an entry can hold: a type that decodes, or `()` where only the key was read.
pub trait FromStored: Sized {
    /// The value that `bytes` stand for.
    fn from_stored(bytes: Vec<u8>) -> Result<Self, BoxError>;
}

impl<T: Decode> FromStored for T {
    fn from_stored(bytes: Vec<u8>) -> Result<T, BoxError> {
        T::decode(bytes)
    }
}

impl FromStored for () {
    fn from_stored(_: Vec<u8>) -> Result<(), BoxError> {
        Ok(())
    }
}
