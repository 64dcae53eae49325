//! Wrappers that choose an encoding. Users' stored values depend on these never changing.

use std::fmt::{Display, Write};
use std::ops::{Deref, DerefMut};
use std::str::FromStr;

use super::text::trimmed;
use super::traits::{ByteOrdered, Decode, Encode};
use crate::error::BoxError;

macro_rules! wrapper {
    ($(#[$attribute:meta])* $name:ident) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name<T>(pub T);

        impl<T> Deref for $name<T> {
            type Target = T;

            fn deref(&self) -> &T {
                &self.0
            }
        }

        impl<T> DerefMut for $name<T> {
            fn deref_mut(&mut self) -> &mut T {
                &mut self.0
            }
        }
    };
}

wrapper! {
    /// Stores a value by its `Display`, and reads it by its `FromStr`.
    ///
    /// Text that does not parse as it is gets another try without the line end, blanks and
    /// byte-order mark that shells and editors add.
    Text
}

#[diagnostic::do_not_recommend]
impl<T: Display> Encode for Text<T> {
    fn encode(&self) -> Result<Vec<u8>, BoxError> {
        let mut text = String::new();
        write!(text, "{}", self.0)?;
        Ok(text.into_bytes())
    }
}

#[diagnostic::do_not_recommend]
impl<T: FromStr<Err: Into<BoxError>>> Decode for Text<T> {
    fn decode(bytes: Vec<u8>) -> Result<Self, BoxError> {
        // To a `String` or a `char`, a blank is part of the value.
        let as_stored = str::from_utf8(&bytes)?.parse();
        let text = trimmed(&bytes)?;
        as_stored
            .or_else(|_| text.parse())
            .map(Text)
            .map_err(Into::into)
    }
}

wrapper! {
    /// Stores a `u64` or an `i64` as eight bytes, the most significant first.
    ///
    /// `BigEndian<u64>` sorts as its numbers do, so `value <` and `value >` work with it.
    /// `BigEndian<i64>` is what Java's `ByteBuffer.putLong` writes.
    BigEndian
}

macro_rules! big_endian {
    ($($type:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Encode for BigEndian<$type> {
            fn encode(&self) -> Result<Vec<u8>, BoxError> {
                self.0.to_be_bytes().encode()
            }
        }

        #[diagnostic::do_not_recommend]
        impl Decode for BigEndian<$type> {
            fn decode(bytes: Vec<u8>) -> Result<Self, BoxError> {
                Decode::decode(bytes).map(<$type>::from_be_bytes).map(BigEndian)
            }
        }
    )*};
}

big_endian!(u64, i64);

#[diagnostic::do_not_recommend]
impl ByteOrdered for BigEndian<u64> {}

#[cfg(feature = "json")]
wrapper! {
    /// Stores a value as compact JSON. `Json(&x)` can be written to a `Key<Json<X>>`.
    ///
    /// `update` and the STM keep the members that `T` does not know; see [`Encode::merge`]. A float
    /// reads back exactly. NaN and infinity cannot be encoded.
    ///
    /// `value ==` compares bytes, so another spelling of the same JSON is not equal. To guard
    /// against a change, use `unchanged since`. A decoding error gives the line and the column,
    /// and does not quote the value.
    Json
}
