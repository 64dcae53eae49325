//! Values to bytes and back.

mod builtin;
#[cfg(feature = "json")]
mod json;
mod text;
mod traits;
mod wrappers;

use std::any::type_name;
use std::fmt::Display;

pub use traits::{ByteOrdered, Decode, Encode, FromStored};
#[cfg(feature = "json")]
pub use wrappers::Json;
pub use wrappers::{BigEndian, Text};

use crate::error::{BoxError, Error, ErrorKind, Outcome, quoting};
use crate::printing::Literal;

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
pub fn merge<T: Encode + Decode>(key: &[u8], old: &[u8], new: Vec<u8>) -> Result<Vec<u8>, Error> {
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
pub fn decode<T: FromStored>(key: &[u8], bytes: Vec<u8>, when: impl Display) -> Result<T, Error> {
    T::from_stored(bytes).map_err(|source| undecodable::<T>(key, when, source))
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
