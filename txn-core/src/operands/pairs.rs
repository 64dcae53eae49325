//! The types of the STM's `get_prefix`.
//!
//! It has one type parameter, so that `get_prefix::<u32>(…)` can name the value. Rust would not let
//! a second one, for the key, be left out. So for a listing of `keys!`, that one parameter is a
//! [`Listed`], which stands for both types. Users never write it.
//!
//! rustc must also infer the parameter from how the values are used, as in
//! `let rows: Vec<(_, u32)> = …`. It can once it knows that the prefix is no listing. But a signature
//! cannot name the type of an `impl Trait` argument, and only auto traits show through an opaque
//! result. So the result carries an opaque *tag*, which is `Unpin` just for a listing.

use std::marker::{PhantomData, PhantomPinned};
use std::pin::Pin;
use std::task::{Context, Poll};

use super::typing::Stores;
use crate::codec::{Decode, Encode};
use crate::error::Error;
use crate::key::{AsKey, AsPrefix, DeclaredKey, EntryKey, Listed, Prefix, ValuesUnder};

/// What the STM's `get_prefix` takes: any [`KeyFor<V>`](crate::key::KeyFor), or a
/// directory or a [listing](Prefix) of `keys!`. Sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a prefix for values of type `{V}`",
    label = "the wrong prefix",
    note = "use a string, bytes or a `Key<{V}>`; a listing of `keys!` has its own types, so give it no `::<…>`"
)]
pub trait PrefixFor<V>: AsPrefix {
    #[doc(hidden)]
    type Tag: 'static;
}

#[diagnostic::do_not_recommend]
impl<V, K: AsKey + ValuesUnder<V>> PrefixFor<V> for K {
    type Tag = PhantomPinned;
}

#[diagnostic::do_not_recommend]
impl<K: DeclaredKey, H> PrefixFor<Listed<K, H>> for Prefix<K, H> {
    type Tag = ();
}

#[diagnostic::do_not_recommend]
impl<K: DeclaredKey, H> PrefixFor<Listed<K, H>> for &Prefix<K, H> {
    type Tag = ();
}

/// The type parameter of `get_prefix`: a value's type, or a [`Listed`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be read in the STM",
    note = "a value's type needs `Encode` and `Decode`"
)]
pub trait Item: Sized {
    /// The type of each key.
    type Key: EntryKey;
    /// The type of each value.
    type Value: Encode + Decode;
}

#[diagnostic::do_not_recommend]
impl<V: Encode + Decode> Item for V {
    type Key = Vec<u8>;
    type Value = V;
}

#[diagnostic::do_not_recommend]
impl<K: DeclaredKey, H> Item for Listed<K, H>
where
    Self: Stores<Value: Encode + Decode>,
{
    type Key = K;
    type Value = <Self as Stores>::Value;
}

/// Leads from the value's type `V` back to the [`Item`] `T`. `Self` is the tag.
pub trait Infers<T, V> {}

impl<Tag, V: Decode> Infers<V, V> for Tag {}

impl<Tag: Unpin, K, H, V> Infers<Listed<K, H>, V> for Tag {}

/// Each key under a prefix, with its value.
pub type Pairs<T> = Result<Vec<(<T as Item>::Key, <T as Item>::Value)>, Error>;

/// The future of the [`Pairs`] of `T`.
#[must_use = "nothing is read until you `.await` this"]
pub struct GetPrefix<T, F, Tag> {
    read: Pin<Box<F>>,
    types: PhantomData<fn() -> (T, Tag)>,
}

/// The future that reads `prefix` by calling `read`.
pub fn get_prefix<T, P: PrefixFor<T>, F>(
    prefix: P,
    read: impl FnOnce(P) -> F,
) -> GetPrefix<T, F, P::Tag> {
    GetPrefix {
        read: Box::pin(read(prefix)),
        types: PhantomData,
    }
}

impl<T, F, Tag, K, V> Future for GetPrefix<T, F, Tag>
where
    T: Item<Key = K, Value = V>,
    F: Future<Output = Result<Vec<(K, V)>, Error>>,
    Tag: Infers<T, V>,
{
    type Output = Result<Vec<(K, V)>, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.read.as_mut().poll(context)
    }
}
