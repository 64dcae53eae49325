//! What is a key, and which values each can hold.

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;

use super::given::{Given, Origin};
use super::text::KeyText;
use super::typed::Key;
use crate::codec::Text;

/// Any key: a string, bytes, a [`KeyText`], a [`Key`], a struct of `keys!`, or a reference to one of these. Sealed.
///
/// Inside a generic function, `txn!` treats such a key as untyped.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a key",
    label = "not a key",
    note = "a key is a string, bytes or a `Key<V>`; to make one from other values, interpolate: \"/jobs/{{id}}\""
)]
pub trait AsKey {
    #[doc(hidden)]
    fn txn_given(&self, seal: Seal) -> Given<'_>;
}

/// Has no public name, so no other crate can implement a method that takes it.
pub struct Seal;

/// A key of `txn!`, or of a method on Redis.
#[inline]
pub fn given<K: AsKey + ?Sized>(key: &K) -> Given<'_> {
    key.txn_given(Seal)
}

/// A key of a method on etcd, which may not be a `&str` with a placeholder.
pub fn filled<K: AsKey + ?Sized>(key: &K) -> Given<'_> {
    given(key).filled()
}

/// A key that can hold a `V`: any untyped key, a `Key<V>`, or a struct of `keys!` whose value is a `V`. Sealed.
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
pub trait KeyFor<V>: AsKey + Holds<V> + for<'a> Holds<&'a V> + ValuesUnder<V> {}

/// A prefix under which each value may be read as a `V`.
pub trait ValuesUnder<V> {}

/// A key to which a `T` may be written.
#[diagnostic::on_unimplemented(
    message = "a `{Self}` does not hold values of type `{T}`",
    label = "the wrong type for this key",
    note = "pass the key's own value type, or drop the type with `key.as_bytes()`"
)]
pub trait Holds<T: ?Sized> {}

/// A key whose type is known, rather than a type parameter.
pub trait KnownKey: AsKey {
    /// [`Untyped`], the `Key<V>`, or a `Directory`.
    type Typing;
}

/// Stands for any key that is not a `Key<V>`.
pub struct Untyped;

#[diagnostic::do_not_recommend]
impl<T: ?Sized> Holds<T> for Untyped {}

macro_rules! untyped {
    ($key:ident => $given:expr; $([$($generics:tt)*] $type:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> AsKey for $type {
            #[inline]
            fn txn_given(&self, _: Seal) -> Given<'_> {
                let $key = self;
                $given
            }
        }

        impl<$($generics)*> KnownKey for $type {
            type Typing = Untyped;
        }

        #[diagnostic::do_not_recommend]
        impl<T: ?Sized, $($generics)*> Holds<T> for $type {}

        #[diagnostic::do_not_recommend]
        impl<V, $($generics)*> KeyFor<V> for $type {}

        #[diagnostic::do_not_recommend]
        impl<V, $($generics)*> ValuesUnder<V> for $type {}
    )*};
}

untyped!(key => Given::new(key.as_bytes(), Origin::Str); [] str);
untyped!(key => Given::new(key.as_bytes(), Origin::Text); [] String, [] Cow<'_, str>);
untyped!(key => key.0.borrowed(); [] KeyText);
untyped!(key => key.borrowed(); [] Given<'_>);
untyped!(key => Given::of_bytes(AsRef::<[u8]>::as_ref(key)); [] [u8], [const N: usize] [u8; N], [] Vec<u8>, [] Cow<'_, [u8]>, [] Bytes);

macro_rules! pointer {
    ($adjust:expr; $($type:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<K: AsKey + ?Sized> AsKey for $type {
            #[inline]
            fn txn_given(&self, _: Seal) -> Given<'_> {
                $adjust(given(&**self))
            }
        }

        impl<K: KnownKey + ?Sized> KnownKey for $type {
            type Typing = K::Typing;
        }

        #[diagnostic::do_not_recommend]
        impl<T: ?Sized, K: Holds<T> + ?Sized> Holds<T> for $type {}

        #[diagnostic::do_not_recommend]
        impl<V, K: KeyFor<V> + ?Sized> KeyFor<V> for $type {}

        #[diagnostic::do_not_recommend]
        impl<V, K: ValuesUnder<V> + ?Sized> ValuesUnder<V> for $type {}
    )*};
}

pointer!(std::convert::identity; &K, &mut K);
pointer!(Given::behind_owner; Box<K>, Rc<K>, Arc<K>);

#[diagnostic::do_not_recommend]
impl<V> AsKey for Key<V> {
    fn txn_given(&self, _: Seal) -> Given<'_> {
        self.given.borrowed()
    }
}

impl<V> KnownKey for Key<V> {
    type Typing = Key<V>;
}

#[diagnostic::do_not_recommend]
impl<V> KeyFor<V> for Key<V> {}

#[diagnostic::do_not_recommend]
impl<V> ValuesUnder<V> for Key<V> {}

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
holds!([T] crate::codec::Json<T>: crate::codec::Json<&T>);
