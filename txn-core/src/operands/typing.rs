//! What the type of a key or a prefix says about its keys and values.

use crate::key::{Alone, Directory, Holds, Key, KnownKey, Listed, Untyped};

/// The type that a key's values are read as when there is no `as`.
pub trait Stores {
    /// That type.
    type Value;
}

impl Stores for Untyped {
    type Value = Vec<u8>;
}

impl<V> Stores for Key<V> {
    type Value = V;
}

impl<K> Stores for Directory<K> {
    type Value = Vec<u8>;
}

impl<K: KnownKey<Typing: Stores>, H> Stores for Listed<K, H> {
    type Value = <K::Typing as Stores>::Value;
}

#[diagnostic::do_not_recommend]
impl<K: Holds<T>, H, T: ?Sized> Holds<T> for Listed<K, H> {}

/// A key that leaves the type to `as`.
#[diagnostic::on_unimplemented(
    message = "`as` cannot be used with a `{Self}`, which already fixes the value's type",
    label = "remove this",
    note = "to read it as another type, drop the key's own with `key.as_bytes()`",
    note = "for a struct of `keys!` write `\"{{key..}}\"`, and for a listing `.subtree()`"
)]
pub trait TakesAs {}

#[diagnostic::do_not_recommend]
impl TakesAs for Untyped {}

#[diagnostic::do_not_recommend]
impl<K> TakesAs for Directory<K> {}

/// What can be read or put as one key.
#[diagnostic::on_unimplemented(
    message = "a directory or a listing stands for many keys, and cannot be read or put as one",
    label = "not one key",
    note = "to read the keys under it, write `prefix` before it",
    note = "to store a value at a directory's own key, give its entry a type: `=> String`"
)]
pub trait OneKey {}

#[diagnostic::do_not_recommend]
impl OneKey for Untyped {}

#[diagnostic::do_not_recommend]
impl<V> OneKey for Key<V> {}

/// What a read of a span gives as keys, and whether it has to filter them.
pub trait Lists {
    /// The type of each entry's key.
    type Key;
    /// `Alone` or `Mixed`.
    type Extent;
}

impl<K, H> Lists for Listed<K, H> {
    type Key = K;
    type Extent = H;
}

macro_rules! lists_bytes {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<$($generics)*> Lists for $type {
            type Key = Vec<u8>;
            type Extent = Alone;
        }
    )*};
}

lists_bytes!([] Untyped, [V] Key<V>, [K] Directory<K>);
