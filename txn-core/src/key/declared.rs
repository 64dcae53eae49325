//! The structs that `keys!` declares.

use std::fmt;
use std::marker::PhantomData;

use super::given::{Given, Origin};
use super::pattern::{Pattern, Value};
use super::text::KeyText;
use super::traits::{Holds, KnownKey, given};
use super::typed::Key;
use crate::printing::Literal;

/// A struct that `keys!` has declared. Only the macro implements this.
pub trait DeclaredKey: Clone + fmt::Debug + Eq {
    #[doc(hidden)]
    const TXN_PATTERN: &'static Pattern;

    /// Calls [`written`] with the parts.
    #[doc(hidden)]
    fn txn_write(&self) -> Given<'static>;

    /// Calls [`Pattern::read`], with no regard to other entries.
    #[doc(hidden)]
    fn txn_read(key: &[u8], ends: &[usize]) -> Option<Self>;
}

/// The key of `pattern` that has these parts, before it has been read back.
pub fn written(pattern: &Pattern, parts: &[Value]) -> Given<'static> {
    pattern.write(parts, |_| {})
}

/// Whether `key` fits the pattern of `K`, with no regard to other entries.
pub fn fits<K: DeclaredKey>(key: &[u8]) -> bool {
    K::txn_read(key, &[]).is_some()
}

/// The `K` that has this key, if its first parts end at `ends`.
pub fn parsed<K: DeclaredKey>(key: &[u8], ends: &[usize]) -> Option<K> {
    K::txn_read(key, ends).filter(|_| K::TXN_PATTERN.shadow_of(key).is_none())
}

/// The key of `declared`. It is refused unless parsing it would give `declared` again.
pub fn declared<K: DeclaredKey>(declared: &K) -> Given<'static> {
    let (pattern, key) = (K::TXN_PATTERN, declared.txn_write());
    if matches!(key.origin, Origin::Refused(_)) {
        return key;
    }
    if pattern.needs_reading_back {
        let read = K::txn_read(&key.bytes, &[]);
        if read.as_ref() != Some(declared) {
            return misread(declared, &key, read.as_ref().map(|read| read as _));
        }
    }
    match pattern.shadow_of(&key.bytes) {
        Some(winner) => shadowed(declared, &key, winner),
        None => Given {
            origin: Origin::Declared(&pattern.declaration),
            ..key
        },
    }
}

/// Prints `key` as a [`KeyText`] does.
pub fn show<K: DeclaredKey>(key: &K, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    fmt::Display::fmt(&KeyText(declared(key)), f)
}

impl Pattern {
    /// The entry that wins `key` from this one, if any.
    fn shadow_of(&self, key: &[u8]) -> Option<&'static str> {
        let mut shadows = self.shadowed_by.iter();
        shadows.find(|(_, fits)| fits(key)).map(|(name, _)| *name)
    }
}

#[cold]
fn misread(parts: &dyn fmt::Debug, key: &Given, read: Option<&dyn fmt::Debug>) -> Given<'static> {
    let key = Literal(&key.bytes);
    Given::refused(match read {
        Some(read) => format!(
            "`{parts:?}` has the key {key}, which parses back as `{read:?}`; keep out of each part \
             the text that follows it in the pattern, or put the separator between the parts"
        ),
        None => format!(
            "`{parts:?}` has the key {key}, which does not parse back; a key cannot be empty, and \
             each part's `FromStr` must read what its `Display` writes"
        ),
    })
}

#[cold]
fn shadowed(parts: &dyn fmt::Debug, key: &Given, winner: &str) -> Given<'static> {
    Given::refused(format!(
        "`{parts:?}` has the key {}, which belongs to `{winner}`, the entry that shadows it; choose other parts",
        Literal(&key.bytes)
    ))
}

/// A variant of a block's enum `M`, as the function that makes it.
pub trait Variant<M> {
    /// The variant that has this key.
    fn parse(&self, key: &[u8]) -> Option<M>;
}

impl<K: DeclaredKey, M> Variant<M> for fn(K) -> M {
    fn parse(&self, key: &[u8]) -> Option<M> {
        parsed(key, &[]).map(self)
    }
}

/// The one of `variants` that has this key.
pub fn any_of<M>(key: &[u8], variants: &[&dyn Variant<M>]) -> Option<M> {
    variants.iter().find_map(|variant| variant.parse(key))
}

/// A struct of `keys!` that has a value, or a reference to one.
pub trait HasValue: KnownKey {}

impl<K: HasValue> HasValue for &K {}

impl<V, K: HasValue<Typing = Key<V>>> From<K> for Key<V> {
    fn from(key: K) -> Self {
        let key = given(&key);
        Key::of(match key.origin {
            Origin::Refused(reason) => Given::refused(reason),
            _ => Given {
                bytes: key.bytes.into_owned().into(),
                origin: key.origin,
                has_slash_in_segment: key.has_slash_in_segment,
            },
        })
    }
}

/// Makes a struct of `keys!` a key: as a `Key<V>` is one, or as a directory. rustc expands this much
/// faster than it runs the procedural macro.
#[doc(hidden)]
#[macro_export]
macro_rules! __key_traits {
    ($key:ident: directory) => {
        $crate::__key_traits!($key: typed $crate::key::Directory<Self>);
        #[diagnostic::do_not_recommend]
        impl<TxnValue> $crate::key::ValuesUnder<TxnValue> for $key {}
    };
    ($key:ident: counter $value:ty) => {
        $crate::__key_traits!($key: key $value);
        impl $crate::key::CounterKey for $key {
            const BIG_ENDIAN: bool = true;
        }
        impl $crate::key::CounterKey for &$key {
            const BIG_ENDIAN: bool = true;
        }
    };
    ($key:ident: key $value:ty) => {
        $crate::__key_traits!($key: typed $crate::key::Key<$value>);
        impl $crate::key::expansion::HasValue for $key {}
        #[diagnostic::do_not_recommend]
        impl<TxnValue: ?::core::marker::Sized> $crate::key::Holds<TxnValue> for $key where $crate::key::Key<$value>: $crate::key::Holds<TxnValue> {}
        #[diagnostic::do_not_recommend]
        impl $crate::key::ValuesUnder<$value> for $key {}
        #[diagnostic::do_not_recommend]
        impl $crate::key::KeyFor<$value> for $key {}
    };
    ($key:ident: typed $typing:ty) => {
        impl ::core::fmt::Display for $key {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                $crate::key::expansion::show(self, f)
            }
        }
        #[diagnostic::do_not_recommend]
        impl $crate::key::AsKey for $key {
            fn txn_given(&self, _: $crate::key::Seal) -> $crate::key::Given<'_> {
                $crate::key::expansion::declared(self)
            }
        }
        impl $crate::key::KnownKey for $key {
            type Typing = $typing;
        }
    };
}

/// Stands for the directory `K`, which as a prefix is untyped.
pub struct Directory<K>(PhantomData<K>);

// `txn!` refuses a directory as one key before it asks this, and one error is enough.
#[diagnostic::do_not_recommend]
impl<K, T: ?Sized> Holds<T> for Directory<K> {}
