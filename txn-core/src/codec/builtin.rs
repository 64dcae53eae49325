//! The encodings of standard types. Users' stored values depend on these never changing.

use std::borrow::Cow;
use std::rc::Rc;
use std::str::ParseBoolError;
use std::sync::Arc;

use bytes::Bytes;

use super::text::trimmed;
use super::traits::{ByteOrdered, Decode, Encode};
use crate::error::BoxError;

macro_rules! verbatim {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Encode for $type {
            fn encode(&self) -> Result<Vec<u8>, BoxError> {
                Ok(AsRef::<[u8]>::as_ref(&self[..]).to_vec())
            }
        }

        #[diagnostic::do_not_recommend]
        impl<$($generics)*> ByteOrdered for $type {}
    )*};
}

verbatim!([] str, [] String, [] Cow<'_, str>, [] [u8], [const N: usize] [u8; N], [] Vec<u8>, [] Cow<'_, [u8]>, [] Bytes);

macro_rules! pointer {
    ($($type:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Encode + ?Sized> Encode for $type {
            fn encode(&self) -> Result<Vec<u8>, BoxError> {
                (**self).encode()
            }
        }

        #[diagnostic::do_not_recommend]
        impl<T: ByteOrdered + ?Sized> ByteOrdered for $type {}
    )*};
}

pointer!(&T, &mut T, Box<T>, Rc<T>, Arc<T>);

macro_rules! as_text {
    ($parse:path: $($type:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Encode for $type {
            fn encode(&self) -> Result<Vec<u8>, BoxError> {
                Ok(self.to_string().into_bytes())
            }
        }

        /// Blanks, line ends and a byte-order mark around the text are ignored, as shells and
        /// editors add them.
        #[diagnostic::do_not_recommend]
        impl Decode for $type {
            fn decode(bytes: Vec<u8>) -> Result<Self, BoxError> {
                Ok($parse(trimmed(&bytes)?)?)
            }
        }
    )*};
}

as_text!(str::parse: i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);
as_text!(parse_bool: bool);

/// Also takes `1` and `0`, which is how the `redis` crate stores a `bool`.
fn parse_bool(text: &str) -> Result<bool, ParseBoolError> {
    match text {
        "1" => Ok(true),
        "0" => Ok(false),
        _ => text.parse(),
    }
}

#[diagnostic::do_not_recommend]
impl Decode for String {
    fn decode(bytes: Vec<u8>) -> Result<Self, BoxError> {
        // `FromUtf8Error` would carry the value into the `Debug` form of our error.
        String::from_utf8(bytes).map_err(|error| error.utf8_error().into())
    }
}

#[diagnostic::do_not_recommend]
impl Decode for Vec<u8> {
    fn decode(bytes: Vec<u8>) -> Result<Self, BoxError> {
        Ok(bytes)
    }
}

#[diagnostic::do_not_recommend]
impl Decode for Bytes {
    fn decode(bytes: Vec<u8>) -> Result<Self, BoxError> {
        Ok(bytes.into())
    }
}

#[diagnostic::do_not_recommend]
impl<const N: usize> Decode for [u8; N] {
    fn decode(bytes: Vec<u8>) -> Result<Self, BoxError> {
        Self::try_from(bytes)
            .map_err(|bytes| format!("expected {N} bytes, found {}", bytes.len()).into())
    }
}
