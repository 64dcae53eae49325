//! Listings of declared keys, and whatever else can follow `prefix`.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::declared::{DeclaredKey, parsed};
use super::given::{Given, Origin};
use super::pattern::Value;
use super::text::KeyText;
use super::traits::{AsKey, Seal, given};
use crate::printing::Literal;

/// The keys of one entry of `keys!` that start with some parts: what `all()` and `by_…()` give.
///
/// Write it after `prefix`. A read then gives only the keys that are a `K` with those parts, and gives
/// each as a `K`. `H` is [`Alone`] or [`Mixed`], and says what else the prefix can hold.
///
/// ```
/// use txn_runtime::{Page, Txn, keys, txn};
///
/// keys! {
///     enum Meta {
///         User { name: String } = "/user/{name:%}" => String;
///         Login { user: String, id: u64 } = "/user/{user:%}/login/{id}" => u64;
///     }
/// }
///
/// let users: Txn<Page<String, User>> = txn! { get prefix User::all() };
/// let logins: Txn<u64> = txn! { count prefix Login::by_user("ann") };
/// let users_and_logins: Txn<u64> = txn! { count prefix User::all().subtree() };
/// ```
pub struct Prefix<K, H = Alone> {
    start: Given<'static>,
    given_parts: GivenParts,
    entry: PhantomData<fn() -> (K, H)>,
}

/// Says that a [`Prefix`] holds no other entry of its block, and no other values of its parts.
#[derive(Debug)]
pub enum Alone {}

/// Says that a [`Prefix`] can hold more than the keys that it lists. The server cannot filter, so
/// `count`, `limit`, `delete` and compares do not take it.
#[derive(Debug)]
pub enum Mixed {}

/// Where each part that a listing was given ends, in bytes. A key under the listing's prefix has
/// the same parts if its own end there too.
#[derive(Clone, Debug, Default)]
pub struct GivenParts(Option<Arc<[usize]>>);

impl GivenParts {
    /// Whether no parts were given.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    fn ends(&self) -> &[usize] {
        self.0.as_deref().unwrap_or_default()
    }
}

/// The listing of the `K`s that start with these parts.
pub fn listing<K: DeclaredKey, H>(parts: &[Value]) -> Prefix<K, H> {
    let mut ends = Vec::new();
    let mut start = K::TXN_PATTERN.write(parts, |end| ends.push(end));
    if !matches!(start.origin, Origin::Refused(_)) {
        start.origin = Origin::Subtree;
    }
    Prefix {
        start,
        given_parts: GivenParts((!ends.is_empty()).then(|| ends.into())),
        entry: PhantomData,
    }
}

impl<K, H> Prefix<K, H> {
    /// The same prefix with no type and no filter, so it covers every key that starts with it. [`Prefix`]
    /// has an example.
    pub fn subtree(&self) -> KeyText {
        KeyText(self.start.clone())
    }
}

impl<K, H> Clone for Prefix<K, H> {
    fn clone(&self) -> Self {
        Prefix {
            start: self.start.clone(),
            given_parts: self.given_parts.clone(),
            entry: PhantomData,
        }
    }
}

impl<K, H> fmt::Debug for Prefix<K, H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Prefix({:?})", self.subtree().to_string())
    }
}

/// The key of an entry that has been read: `Vec<u8>`, or a struct of `keys!`. Sealed.
pub trait EntryKey: Clone {
    /// The key that `stored` is, unless a listing with these parts leaves it out.
    #[doc(hidden)]
    fn txn_listed(stored: Vec<u8>, given_parts: &GivenParts) -> Option<Self>;

    /// Whether such a listing has `stored`.
    #[doc(hidden)]
    fn txn_is_listed(stored: &[u8], given_parts: &GivenParts) -> bool;

    /// The key as it is stored.
    #[doc(hidden)]
    fn txn_bytes(&self) -> Cow<'_, [u8]>;

    /// Prints bytes as a literal, and not as a list of numbers.
    #[doc(hidden)]
    fn txn_debug(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result;
}

impl EntryKey for Vec<u8> {
    #[inline]
    fn txn_listed(stored: Vec<u8>, _: &GivenParts) -> Option<Self> {
        Some(stored)
    }

    #[inline]
    fn txn_is_listed(_: &[u8], _: &GivenParts) -> bool {
        true
    }

    #[inline]
    fn txn_bytes(&self) -> Cow<'_, [u8]> {
        Cow::Borrowed(self)
    }

    fn txn_debug(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", Literal(self))
    }
}

#[diagnostic::do_not_recommend]
impl<K: DeclaredKey> EntryKey for K {
    fn txn_listed(stored: Vec<u8>, given_parts: &GivenParts) -> Option<K> {
        parsed(&stored, given_parts.ends())
    }

    fn txn_is_listed(stored: &[u8], given_parts: &GivenParts) -> bool {
        parsed::<K>(stored, given_parts.ends()).is_some()
    }

    fn txn_bytes(&self) -> Cow<'_, [u8]> {
        self.txn_write().bytes
    }

    fn txn_debug(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// What can follow `prefix`: any key, or a [`Prefix`]. Sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a prefix",
    label = "not a prefix",
    note = "a prefix is a string, bytes, or a directory or a listing of `keys!`; to make one from other values, interpolate: \"/jobs/{{id}}/\""
)]
pub trait AsPrefix {
    /// [`Mixed`] for a listing that needs its filter, and otherwise [`Alone`].
    type Extent;

    /// What the listed keys are.
    #[doc(hidden)]
    type Key: EntryKey;

    #[doc(hidden)]
    fn txn_prefix(&self, seal: Seal) -> (Given<'_>, GivenParts);
}

#[diagnostic::do_not_recommend]
impl<K: AsKey + ?Sized> AsPrefix for K {
    type Extent = Alone;
    type Key = Vec<u8>;

    fn txn_prefix(&self, _: Seal) -> (Given<'_>, GivenParts) {
        (given(self), GivenParts::default())
    }
}

macro_rules! listings {
    ($($type:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<K: DeclaredKey, H> AsPrefix for $type {
            type Extent = H;
            type Key = K;

            fn txn_prefix(&self, _: Seal) -> (Given<'_>, GivenParts) {
                (self.start.borrowed(), self.given_parts.clone())
            }
        }
    )*};
}

listings!(Prefix<K, H>, &Prefix<K, H>);

/// A prefix that has not been checked yet, and the parts that its listing was given.
pub fn given_prefix<P: AsPrefix + ?Sized>(prefix: &P) -> (Given<'_>, GivenParts) {
    prefix.txn_prefix(Seal)
}

/// The extent of a prefix that the server can act on with no filter: [`Alone`].
#[diagnostic::on_unimplemented(
    message = "this listing's prefix can also hold other keys, and the server cannot filter them out",
    label = "also holds another entry of its block, or other values of these parts",
    note = "`count`, `limit`, `delete` and compares would act on all of them; if you mean that, add `.subtree()`",
    note = "otherwise read the listing with `get` or `keys`, which filter, and go on from its entries"
)]
pub trait Unfiltered {}

#[diagnostic::do_not_recommend]
impl Unfiltered for Alone {}

/// Stands for a listing of the entry `K`, whose extent is `H`.
pub struct Listed<K, H>(PhantomData<(K, H)>);
