//! A key with the type of its value.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use super::given::{Given, Origin};
use super::text::KeyText;
use crate::printing::Literal;

/// A key that holds a `V`. It fixes the type for `get`, `put` and `value`.
///
/// ```
/// use txn_runtime::{Entry, Key, Txn, txn};
///
/// const HITS: Key<u64> = Key::new("/hits");
///
/// let reset: Txn<Option<Entry<u64>>> = txn! { put HITS = 0 returning prev };
/// ```
pub struct Key<V> {
    pub(super) given: Given<'static>,
    value: PhantomData<fn() -> V>,
}

impl<V> Key<V> {
    /// A key that is known at compile time. At run time, use `Key::from(key!("/row/{id}"))`.
    pub const fn new(key: &'static str) -> Self {
        Key::of(Given {
            bytes: Cow::Borrowed(key.as_bytes()),
            origin: Origin::Str,
            has_slash_in_segment: false,
        })
    }

    /// The same key with no type.
    pub fn as_bytes(&self) -> &[u8] {
        &self.given.bytes
    }

    pub(super) const fn of(given: Given<'static>) -> Self {
        Key {
            given,
            value: PhantomData,
        }
    }
}

impl<V> From<Vec<u8>> for Key<V> {
    fn from(key: Vec<u8>) -> Self {
        Key::of(Given::new(key, Origin::Bytes))
    }
}

impl<V> From<String> for Key<V> {
    fn from(key: String) -> Self {
        Key::of(Given::new(key.into_bytes(), Origin::Text))
    }
}

impl<V> From<KeyText> for Key<V> {
    fn from(key: KeyText) -> Self {
        Key::of(key.0)
    }
}

// Deriving these would ask the same of `V`.
impl<V> Clone for Key<V> {
    fn clone(&self) -> Self {
        Key::of(self.given.clone())
    }
}

impl<V> fmt::Debug for Key<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({})", Literal(self.as_bytes()))
    }
}

/// Makes keys compare, sort and hash as their bytes do.
macro_rules! compare_by_bytes {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<$($generics)*> PartialEq for $type {
            fn eq(&self, other: &Self) -> bool {
                self.as_bytes() == other.as_bytes()
            }
        }

        impl<$($generics)*> Eq for $type {}

        impl<$($generics)*> PartialOrd for $type {
            fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
                Some(self.cmp(other))
            }
        }

        impl<$($generics)*> Ord for $type {
            fn cmp(&self, other: &Self) -> std::cmp::Ordering {
                self.as_bytes().cmp(other.as_bytes())
            }
        }

        impl<$($generics)*> std::hash::Hash for $type {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                self.as_bytes().hash(state);
            }
        }
    )*};
}

compare_by_bytes!([V] Key<V>, [] KeyText);
