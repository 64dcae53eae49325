//! The keys that can hold a counter.

use super::traits::{AsKey, KeyFor};
use super::typed::Key;
use crate::codec::BigEndian;

/// A key that can hold a counter: a string, bytes, a `Key<i64>` or a `Key<BigEndian<i64>>`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a counter's key",
    label = "expected a string, bytes, a `Key<i64>` or a `Key<BigEndian<i64>>`"
)]
pub trait CounterKey: AsKey {
    /// Whether the count is stored as eight bytes, rather than as text.
    #[doc(hidden)]
    const BIG_ENDIAN: bool;
}

#[diagnostic::do_not_recommend]
impl<K: KeyFor<i64>> CounterKey for K {
    const BIG_ENDIAN: bool = false;
}

#[diagnostic::do_not_recommend]
impl CounterKey for Key<BigEndian<i64>> {
    const BIG_ENDIAN: bool = true;
}

#[diagnostic::do_not_recommend]
impl CounterKey for &Key<BigEndian<i64>> {
    const BIG_ENDIAN: bool = true;
}
