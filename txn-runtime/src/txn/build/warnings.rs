//! Compile-time warnings, for mistakes in programs that must go on compiling.
//!
//! A macro cannot warn on stable Rust. So the expansion calls a function here, and drops its result
//! at the user's tokens. If that is a `#[must_use]` type, rustc prints the type's message.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};
use std::num::NonZero;

use crate::common::codec::{BigEndian, Text};
use crate::common::key::Key;
use crate::common::operands::{As, Target};

/// The warning for a range whose end is the literal `"\0"`.
#[must_use = "\"\\0\" does not mean \"no end\" here, so this range will be refused as invalid; \
              write `range (k..)`, or `range (..)` for every key"]
pub struct OpenEndWarning;

/// Warns of a range whose end is the literal `"\0"`.
#[inline]
pub fn open_end() -> OpenEndWarning {
    OpenEndWarning
}

/// The warning for `order by value` on a [`Misordered`] type.
#[derive(Default)]
#[must_use = "`order by value` sorts bytes, and this type's bytes do not sort as its values do: \
              as text \"10\" < \"9\", and in two's complement -1 > 0; \
              store `BigEndian<u64>`, or leave out `order by` and `limit` and sort the entries in Rust"]
pub struct ValueOrderWarning;

/// Warns if the values that `read` stands for are [`Misordered`]. Pass an unsuffixed `0`.
///
/// The literal picks the impl of [`OrderCheck`]. For most types only the `u8` impl applies, so the
/// literal is a `u8`. For a misordered type both apply, and Rust falls back to `i32`, which warns.
/// That happens last in type inference. Choosing by method lookup, as `Probe` does, would happen
/// too early, and reject `as _` or a `Key` whose type is inferred from later code.
#[inline]
pub fn value_order<R: OrderCheck<N>, N>(_read: &R, _zero: N) -> R::Warning {
    R::Warning::default()
}

/// Chooses what [`value_order`] returns.
pub trait OrderCheck<N> {
    /// [`ValueOrderWarning`], or `()` for no warning.
    type Warning: Default;
}

impl<R> OrderCheck<u8> for R {
    type Warning = ();
}

impl<R: Misordered> OrderCheck<i32> for R {
    type Warning = ValueOrderWarning;
}

/// An encoding whose bytes are known not to sort as its values do, or a read of one.
///
/// This is not the opposite of `ByteOrdered`: a user's own type is neither.
pub trait Misordered {}

impl<V: Misordered> Misordered for As<V> {}
impl<V: Misordered> Misordered for Target<Key<V>> {}

impl Misordered for BigEndian<i64> {}
impl<T: Numeral> Misordered for Text<T> {}
#[cfg(feature = "json")]
impl<T: Numeral> Misordered for crate::common::codec::Json<T> {}

/// A type whose text is made of numbers of no fixed width.
pub trait Numeral {}

impl<T: Numeral> Numeral for Option<T> {}

macro_rules! numerals {
    ($($type:ty),*) => {$(
        impl Numeral for $type {}
    )*};
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Misordered for $type {}
        numerals!($type, NonZero<$type>);
    )*};
}

integers!(
    i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize
);
numerals!(f32, f64);
numerals!(
    IpAddr,
    Ipv4Addr,
    Ipv6Addr,
    SocketAddr,
    SocketAddrV4,
    SocketAddrV6
);
