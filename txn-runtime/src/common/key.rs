//! Keys, and which values each can hold.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;

use crate::common::codec::Text;
use crate::common::printing::Literal;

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
    bytes: Cow<'static, [u8]>,
    value: PhantomData<fn() -> V>,
}

impl<V> Key<V> {
    /// A key that is known at compile time. At run time, use `Key::from` with a `String` or a `Vec<u8>`.
    pub const fn new(key: &'static str) -> Self {
        Key {
            bytes: Cow::Borrowed(key.as_bytes()),
            value: PhantomData,
        }
    }

    /// The same key with no type.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }
}

impl<V> From<Vec<u8>> for Key<V> {
    fn from(key: Vec<u8>) -> Self {
        Key {
            bytes: Cow::Owned(key),
            value: PhantomData,
        }
    }
}

impl<V> From<String> for Key<V> {
    fn from(key: String) -> Self {
        key.into_bytes().into()
    }
}

// Deriving these would ask the same of `V`.
impl<V> Clone for Key<V> {
    fn clone(&self) -> Self {
        Key {
            bytes: self.bytes.clone(),
            value: PhantomData,
        }
    }
}

impl<V> fmt::Debug for Key<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({})", Literal(&self.bytes))
    }
}

impl<V> PartialEq for Key<V> {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}

impl<V> Eq for Key<V> {}

impl<V> PartialOrd for Key<V> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<V> Ord for Key<V> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.bytes.cmp(&other.bytes)
    }
}

impl<V> Hash for Key<V> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bytes.hash(state);
    }
}

/// Any key: a string, bytes, a [`Key`], or a reference to one of these. Sealed.
///
/// Inside a generic function, `txn!` treats such a key as untyped.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a key",
    label = "not a key",
    note = "a key is a string, bytes or a `Key<V>`; to make one from other values, interpolate: \"/jobs/{{id}}\""
)]
pub trait AsKey {
    #[doc(hidden)]
    fn key_bytes(&self, seal: Seal) -> &[u8];
}

/// Has no public name, so no other crate can implement a method that takes it.
#[expect(unnameable_types, reason = "that is what seals")]
pub struct Seal;

/// The bytes of any key.
pub fn bytes_of<K: AsKey + ?Sized>(key: &K) -> &[u8] {
    key.key_bytes(Seal)
}

/// A key that can hold a `V`: any untyped key, or a `Key<V>`. Sealed.
///
/// ```
/// use txn_runtime::{Branch, Encode, KeyFor, Txn, txn};
///
/// fn create<V: Encode>(key: impl KeyFor<V>, value: V) -> Txn<Branch<(), ()>> {
///     txn! { if key absent => put key = value }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a key for a value of type `{V}`",
    label = "the wrong key",
    note = "use a string, bytes or a `Key<{V}>`"
)]
pub trait KeyFor<V>: AsKey + Holds<V> + for<'a> Holds<&'a V> {}

/// A key to which a `T` may be written.
#[diagnostic::on_unimplemented(
    message = "a `{Self}` does not hold values of type `{T}`",
    label = "the wrong type for this key",
    note = "pass the key's own value type, or drop the type with `key.as_bytes()`"
)]
pub trait Holds<T: ?Sized> {}

/// A key whose type is known, rather than a type parameter.
pub trait KnownKey: AsKey {
    /// [`Untyped`], or the `Key<V>`.
    type Typing;
}

/// Stands for any key that is not a `Key<V>`.
pub struct Untyped;

#[diagnostic::do_not_recommend]
impl<T: ?Sized> Holds<T> for Untyped {}

macro_rules! untyped {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> AsKey for $type {
            fn key_bytes(&self, _: Seal) -> &[u8] {
                self[..].as_ref()
            }
        }

        impl<$($generics)*> KnownKey for $type {
            type Typing = Untyped;
        }

        #[diagnostic::do_not_recommend]
        impl<T: ?Sized, $($generics)*> Holds<T> for $type {}

        #[diagnostic::do_not_recommend]
        impl<V, $($generics)*> KeyFor<V> for $type {}
    )*};
}

untyped!([] str, [] String, [] Cow<'_, str>, [] [u8], [const N: usize] [u8; N], [] Vec<u8>, [] Cow<'_, [u8]>, [] Bytes);

macro_rules! pointer {
    ($($type:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<K: AsKey + ?Sized> AsKey for $type {
            fn key_bytes(&self, _: Seal) -> &[u8] {
                bytes_of(&**self)
            }
        }

        impl<K: KnownKey + ?Sized> KnownKey for $type {
            type Typing = K::Typing;
        }

        #[diagnostic::do_not_recommend]
        impl<T: ?Sized, K: Holds<T> + ?Sized> Holds<T> for $type {}

        #[diagnostic::do_not_recommend]
        impl<V, K: KeyFor<V> + ?Sized> KeyFor<V> for $type {}
    )*};
}

pointer!(&K, &mut K, Box<K>, Rc<K>, Arc<K>);

#[diagnostic::do_not_recommend]
impl<V> AsKey for Key<V> {
    fn key_bytes(&self, _: Seal) -> &[u8] {
        &self.bytes
    }
}

impl<V> KnownKey for Key<V> {
    type Typing = Key<V>;
}

#[diagnostic::do_not_recommend]
impl<V> KeyFor<V> for Key<V> {}

/// Lets a `Key<$value>` hold each `$written`, and references to it.
macro_rules! holds {
    (@one [$($generics:tt)*] $value:ty: $written:ty) => {
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Holds<$written> for Key<$value> {}
    };
    ($generics:tt $value:ty: $($written:ty),*) => {$(
        holds!(@one $generics $value: $written);
        holds!(@one $generics $value: &$written);
        holds!(@one $generics $value: &&$written);
        holds!(@one $generics $value: &mut $written);
    )*};
}

holds!([V] V: V);
holds!([] String: str, Cow<'_, str>);
holds!([] Vec<u8>: [u8], Cow<'_, [u8]>, Bytes);
holds!([] Bytes: [u8], Vec<u8>);
holds!([const N: usize] Vec<u8>: [u8; N]);
holds!([const N: usize] Bytes: [u8; N]);
holds!([T] Text<T>: Text<&T>);
#[cfg(feature = "json")]
holds!([T] crate::common::codec::Json<T>: crate::common::codec::Json<&T>);
