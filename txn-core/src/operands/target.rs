//! Keys and spans, the values that go with them, and the compares on them. Both dialects use these.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::Deref;

use super::typing::{Lists, OneKey, Stores, TakesAs};
use crate::codec::{self, ByteOrdered, Decode, Encode};
use crate::error::{Error, invalid};
use crate::key::range::{KeyRange, ZERO, prefix_end};
use crate::key::{
    AsKey, DeclaredKey, Given, GivenParts, Holds, KeyText, KnownKey, Listed, Prefix, Unfiltered,
    Untyped, empty_key, empty_span_start, given, given_prefix,
};
use crate::plan::{PlanCompare, Relation, Term};

/// A key or a span. `S` stands for what it was made of: `Untyped`, a `Key<V>`, a `Directory` or a `Listed`.
pub struct Target<S> {
    key: Vec<u8>,
    range_end: Vec<u8>,
    /// Why it cannot be sent, which `into_parts` reports.
    refusal: Option<Error>,
    given_parts: GivenParts,
    typing: PhantomData<fn() -> S>,
}

/// Any key, with no regard to its type.
#[inline]
pub fn key<K: AsKey + ?Sized>(key: &K) -> Target<Untyped> {
    Target::one(given(key))
}

/// Any prefix, with no regard to its type.
pub fn prefix<K: AsKey + ?Sized>(prefix: &K) -> Target<Untyped> {
    Target::under(given(prefix))
}

/// A literal key.
#[inline]
pub fn str_key(literal: &str) -> Target<Untyped> {
    key(literal)
}

/// An interpolated key.
#[inline]
pub fn string_key(key: KeyText) -> Target<Untyped> {
    Target::one(key.into_given())
}

/// An interpolated prefix.
pub fn string_prefix(prefix: KeyText) -> Target<Untyped> {
    Target::under(prefix.into_given())
}

/// A string literal as one key, with or without placeholders.
pub trait StringKey {
    /// The key, unless it is refused.
    fn into_key(self) -> Result<Vec<u8>, Error>;
}

impl StringKey for &str {
    #[inline]
    fn into_key(self) -> Result<Vec<u8>, Error> {
        given(self).into_key().map(Cow::into_owned)
    }
}

impl StringKey for KeyText {
    #[inline]
    fn into_key(self) -> Result<Vec<u8>, Error> {
        self.into_given().into_key().map(Cow::into_owned)
    }
}

/// Where a range with no start begins.
pub fn first_key() -> Target<Untyped> {
    key(ZERO)
}

/// Finds the type of a key. Method lookup tries this type's `key` first; a type parameter fails its
/// bound, and goes on through `Deref` to be treated as untyped.
pub struct Probe<'a, K: ?Sized>(Generic<'a, K>);

/// A key of which only `AsKey` is known.
pub struct Generic<'a, K: ?Sized>(&'a K);

impl<'a, K: ?Sized> Probe<'a, K> {
    /// Starts the lookup.
    #[inline]
    pub fn new(key: &'a K) -> Self {
        Probe(Generic(key))
    }
}

impl<K: KnownKey + ?Sized> Probe<'_, K> {
    /// The key, with its type.
    #[inline]
    pub fn key(&self) -> Target<K::Typing>
    where
        K::Typing: OneKey,
    {
        Target::one(given(self.0.0))
    }

    /// The prefix, with its type.
    pub fn prefix(&self) -> Target<K::Typing> {
        Target::under(given(self.0.0))
    }
}

macro_rules! listings {
    ($($type:ty),*) => {$(
        impl<K: DeclaredKey, H> Probe<'_, $type> {
            /// Never compiles, and says to write `prefix`.
            pub fn key(&self) -> Target<Untyped>
            where
                Listed<K, H>: OneKey,
            {
                Target::under(given_prefix(self.0.0).0)
            }

            /// The listing, with its types.
            pub fn prefix(&self) -> Target<Listed<K, H>> {
                let (start, given_parts) = given_prefix(self.0.0);
                Target {
                    given_parts,
                    ..Target::under(start)
                }
            }
        }
    )*};
}

listings!(Prefix<K, H>, &Prefix<K, H>);

impl<'a, K: ?Sized> Deref for Probe<'a, K> {
    type Target = Generic<'a, K>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<K: ?Sized> Generic<'_, K> {
    /// The key, untyped.
    pub fn key(&self) -> Target<Untyped>
    where
        K: AsKey,
    {
        key(self.0)
    }

    /// The prefix, untyped.
    pub fn prefix(&self) -> Target<Untyped>
    where
        K: AsKey,
    {
        prefix(self.0)
    }
}

/// Encodes a value to put.
#[inline]
pub fn value<S: Holds<T>, T: Encode + ?Sized>(
    target: &Target<S>,
    value: &T,
) -> Result<Vec<u8>, Error> {
    codec::encode(&target.key, value)
}

/// An interpolated value, which needs no copy.
#[inline]
pub fn string_value<S: Holds<String>>(_: &Target<S>, value: String) -> Result<Vec<u8>, Error> {
    Ok(value.into_bytes())
}

/// What `value ==` and `value !=` take. It is [`Encode`], with advice that fits a compare.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be compared with a stored value",
    label = "not a value",
    note = "use a string, bytes, an integer or a `bool`; wrap it in `Text(…)`, `Json(…)` or `BigEndian(5_u64)`; or implement `Encode`",
    note = "for an `Option`, write `when let Some(v) = option {{ key value == v }} else {{ key absent }}`"
)]
pub trait Comparable: Encode {}

#[diagnostic::do_not_recommend]
impl<T: Encode + ?Sized> Comparable for T {}

/// Encodes a value to compare by `==` or `!=`.
#[inline]
pub fn compared<S: Holds<T>, T: Comparable + ?Sized>(
    target: &Target<S>,
    operand: &T,
) -> Result<Vec<u8>, Error> {
    value(target, operand)
}

/// Encodes a value to compare by order.
pub fn ordered<S: Holds<T>, T: Encode + ByteOrdered + ?Sized>(
    target: &Target<S>,
    operand: &T,
) -> Result<Vec<u8>, Error> {
    value(target, operand)
}

/// Says that values are read as `V`.
pub struct As<V>(PhantomData<fn() -> V>);

/// What a listing leaves out of a read's entries, and the type `K` of the keys that stay.
pub struct Filter<K>(pub GivenParts, PhantomData<fn() -> K>);

/// The filter of a read of `span`.
#[inline]
pub fn filter<S: Lists>(span: &Target<S>) -> Filter<S::Key> {
    Filter(span.given_parts.clone(), PhantomData)
}

/// Checks a prefix that the server is to count, limit, delete or compare.
#[inline]
pub fn unfiltered<S: Lists<Extent: Unfiltered>>(_: &Target<S>) {}

/// A read with no `as`.
#[inline]
pub fn decode<S: Stores<Value: Decode>>(_: &Target<S>) -> As<S::Value> {
    As(PhantomData)
}

/// A read `as V`.
#[inline]
pub fn decode_as<V: Decode, S: TakesAs>(_: &Target<S>) -> As<V> {
    As(PhantomData)
}

/// The error for an empty key, which is the start of a span unless `range_end` is empty too.
#[cold]
pub fn empty_start(range_end: &[u8]) -> Error {
    if range_end.is_empty() {
        empty_key()
    } else {
        empty_span_start()
    }
}

#[cold]
fn open_end(start: &[u8]) -> Error {
    invalid(format!(
        "a range ends in \"\\0\", which to etcd means no end, but here would leave the range empty; \
         an open end is written `range (k..)`, in this case `{}`",
        KeyRange::new(start, ZERO)
    ))
}

impl<S> Target<S> {
    #[inline]
    fn new(key: Result<Cow<'_, [u8]>, Error>) -> Self {
        let (key, refusal) = match key {
            Ok(key) => (key.into_owned(), None),
            Err(error) => (Vec::new(), Some(error)),
        };
        Target {
            key,
            range_end: Vec::new(),
            refusal,
            given_parts: GivenParts::default(),
            typing: PhantomData,
        }
    }

    /// One key, or an end of a range. Only the last key of a range may be empty.
    #[inline]
    fn one(key: Given<'_>) -> Self {
        Target::new(key.into_bytes())
    }

    /// `prefix p`
    fn under(prefix: Given<'_>) -> Self {
        let mut span = Target::new(prefix.into_prefix());
        span.range_end = prefix_end(&span.key);
        if span.key.is_empty() {
            span.key = ZERO.to_vec();
        }
        span
    }

    /// `range (self..)`
    pub fn onward(self) -> Self {
        Target {
            range_end: ZERO.to_vec(),
            ..self
        }
    }

    /// `range self..=last`
    pub fn through(mut self, mut last: Target<Untyped>) -> Self {
        self.refusal = self.refusal.or(last.refusal);
        // From the lowest key through "\0" is a proper range, which holds that one key.
        if last.key == ZERO && self.key != ZERO {
            return self.open_ended();
        }
        last.key.push(0);
        self.before(last.key)
    }

    /// `range self..end`
    pub fn until(mut self, end: Target<Untyped>) -> Self {
        self.refusal = self.refusal.or(end.refusal);
        if end.key == ZERO {
            return self.open_ended();
        }
        self.before(end.key)
    }

    /// Marks the range as one to refuse. Taken as an ordinary key, "\0" would make it empty, and a
    /// guard such as `range k..end absent` would always hold.
    fn open_ended(mut self) -> Self {
        if !self.key.is_empty() {
            self.refusal.get_or_insert_with(|| open_end(&self.key));
        }
        self.onward()
    }

    /// The keys from this one up to `end`, which is an ordinary key whatever its bytes.
    fn before(mut self, end: Vec<u8>) -> Self {
        if self.key.is_empty() {
            return self.onward(); // Which `into_parts` refuses, as a span.
        }
        if end > self.key {
            return Target {
                range_end: end,
                ..self
            };
        }
        // The range is empty. etcd reads an end of "" as one key, and "\0" as no end. So both ends
        // become `start + "\0"`, which any role that has a prefix of `start` may also read.
        self.key.push(0);
        Target {
            range_end: self.key.clone(),
            ..self
        }
    }

    /// The `key` and the `range_end`, unless they break a rule.
    #[inline]
    pub fn into_parts(self) -> Result<(Vec<u8>, Vec<u8>), Error> {
        if let Some(refusal) = self.refusal {
            Err(refusal)
        } else if self.key.is_empty() {
            Err(empty_start(&self.range_end))
        } else {
            Ok((self.key, self.range_end))
        }
    }

    /// The compare that `make` makes of the `key` and the `range_end`.
    #[inline]
    pub fn compare<C>(self, make: impl FnOnce(Vec<u8>, Vec<u8>) -> C) -> Term<C> {
        match self.into_parts() {
            Ok((key, range_end)) => Term::Compare(make(key, range_end)),
            Err(error) => Term::Failed(error),
        }
    }

    /// `self absent`
    #[inline]
    pub fn absent<C: PlanCompare>(self) -> Term<C> {
        self.compare(C::absent)
    }

    /// `self exists`
    #[inline]
    pub fn exists<C: PlanCompare>(self) -> Term<C> {
        self.compare(C::exists)
    }

    /// `self value …`
    #[inline]
    pub fn value<C: PlanCompare>(
        self,
        relation: Relation,
        value: Result<Vec<u8>, Error>,
    ) -> Term<C> {
        match value {
            Ok(value) => self.compare(|key, range_end| C::value(key, range_end, relation, value)),
            Err(error) => Term::Failed(error),
        }
    }
}
