//! A transaction that only names some keys: what `watch`, `cache` and `scan` take.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use txn_core::codec::{self, Decode, FromStored};
use txn_core::error::{Error, invalid};
use txn_core::key::range::{Keys, ZERO};
use txn_core::key::{EntryKey, GivenParts, Seal};
use txn_core::plan::{Body, Note};

use crate::txn::Txn;
use crate::txn::output::{Entry, Page};
use crate::wire::namespace::Namespace;
use crate::wire::{KeyValue, RangeRequest, RequestOp};

/// The output of a *listing*: a transaction that is one `get` of a key or a span, or one `keys`,
/// with no clause but `as`. Sealed.
#[diagnostic::on_unimplemented(
    message = "a transaction that yields `{Self}` is not a listing",
    label = "expected one `get` or one `keys`",
    note = "write `txn! {{ get prefix p as V }}`, `txn! {{ get k as V }}` or `txn! {{ keys prefix p }}`",
    note = "to cache several listings, use `cache_all`; to stay current on any other read, use `follow`"
)]
pub trait Listing {
    /// The type of the listed values, which is `()` for `keys`.
    type Value;

    /// The type of the listed keys: `Vec<u8>`, or a struct of [`keys!`](crate::keys!).
    type Key: EntryKey;

    #[doc(hidden)]
    fn txn_decoder(seal: Seal) -> DecodeEntry<Self::Value, Self::Key>;
}

/// Reads an entry's value. If that fails, it gives the entry back.
type DecodeEntry<V, K> = fn(Entry<Vec<u8>, K>) -> Decoded<V, K>;

/// An entry, or the entry as it is stored and why its value does not decode.
pub(super) type Decoded<V, K> = Result<Entry<V, K>, Box<(Entry<Vec<u8>, K>, Error)>>;

/// A decoder that panics spoils its own entry, and not the view of all the other keys.
fn decode<V: FromStored, K: EntryKey>(entry: Entry<Vec<u8>, K>) -> Decoded<V, K> {
    let decoded = catch_unwind(AssertUnwindSafe(|| entry.read(entry.value.clone())));
    // The panic's message may quote the value, so it is left to the panic hook.
    let panicked =
        || codec::undecodable::<V>(&entry.key.txn_bytes(), "", "its decoder panicked".into());
    match decoded.unwrap_or_else(|_| Err(panicked())) {
        Ok(value) => Ok(entry.with_value(value)),
        Err(error) => Err(Box::new((entry, error))),
    }
}

#[diagnostic::do_not_recommend]
impl<V: Decode> Listing for Option<Entry<V>> {
    type Value = V;
    type Key = Vec<u8>;

    fn txn_decoder(_: Seal) -> DecodeEntry<V, Vec<u8>> {
        decode
    }
}

#[diagnostic::do_not_recommend]
impl<V: FromStored, K: EntryKey> Listing for Page<V, K> {
    type Value = V;
    type Key = K;

    fn txn_decoder(_: Seal) -> DecodeEntry<V, K> {
        decode
    }
}

/// The keys that a listing names, in full.
#[derive(Clone, PartialEq)]
pub(crate) struct Listed {
    /// What is watched. It covers the spans.
    pub(crate) keys: Keys,
    /// What is listed, in order and with no overlap. One listing has one span.
    pub(super) spans: Vec<Keys>,
    /// Those of the spans whose values are listed too.
    with_values: Vec<Keys>,
}

impl Listed {
    pub(crate) fn span(keys: Keys, keys_only: bool) -> Listed {
        Listed {
            spans: vec![keys.clone()],
            with_values: Vec::from_iter((!keys_only).then(|| keys.clone())),
            keys,
        }
    }

    /// The keys under a full prefix, without their values.
    pub(crate) fn keys_under(prefix: &[u8]) -> Listed {
        Listed::span(Keys::under(prefix), true)
    }

    pub(super) fn has(&self, key: &[u8]) -> bool {
        self.spans.iter().any(|span| span.range().contains(key))
    }

    pub(super) fn has_value(&self, key: &[u8]) -> bool {
        let mut spans = self.with_values.iter();
        spans.any(|span| span.range().contains(key))
    }

    /// All the keys of `listings`, with just the values that one of them asks for.
    pub(super) fn union(listings: &[Listed]) -> Listed {
        // Between two bounds, each listing has either every key or none.
        let mut bounds = BTreeSet::new();
        for Listed { keys, .. } in listings {
            bounds.insert(keys.key.clone());
            bounds.insert(match &keys.range_end[..] {
                [] => [&keys.key, ZERO].concat(),
                end => end.to_vec(),
            });
        }
        let ends = bounds.iter().skip(1).map(Vec::as_slice).chain([ZERO]);
        let pieces = bounds.iter().zip(ends);
        let mut spans: Vec<_> = pieces.map(|(start, end)| Keys::new(start, end)).collect();
        spans.retain(|span| listings.iter().any(|listed| listed.has(&span.key)));
        let mut with_values = spans.clone();
        with_values.retain(|span| listings.iter().any(|listed| listed.has_value(&span.key)));
        let Some((first, last)) = spans.first().zip(spans.last()) else {
            // Every listing is empty, so any of them will do.
            return listings[0].clone();
        };
        Listed {
            keys: Keys::new(&first.key, &last.range_end),
            spans,
            with_values,
        }
    }

    /// The keys of each of the `N` listings that make up `listings`.
    pub(super) fn each_of<L, const N: usize>(
        listings: &Txn<L>,
        namespace: &Namespace,
    ) -> Result<[Listed; N], Error> {
        let reads =
            plain_reads(listings)?.filter(|reads| reads.iter().all(|read| read.revision == 0));
        let each = reads
            .into_iter()
            .flatten()
            .map(|read| Listed::read_by(read, namespace));
        each.collect::<Result<Vec<_>, _>>()?.try_into().map_err(|_| {
            invalid(format!(
                "`cache_all` takes listings, each of which is one `get` or one `keys` with no `limit`, `order by`, \
                 `where` or `at`, and `{listings}` has something else; to stay current on any other read, use `follow`"
            ))
        })
    }

    fn read_by(read: &RangeRequest, namespace: &Namespace) -> Result<Listed, Error> {
        namespace.check()?;
        let mut keys = Keys::new(&read.key, &read.range_end);
        namespace.qualify(&mut keys.key, &mut keys.range_end)?;
        Ok(Listed::span(keys, read.keys_only))
    }

    /// The keys of `listing`, and the revision of its `at`. `verb` names the caller in messages.
    pub(super) fn with_revision<L>(
        listing: &Txn<L>,
        namespace: &Namespace,
        verb: &str,
    ) -> Result<(Listed, Option<i64>), Error> {
        let Some(&[read]) = plain_reads(listing)?.as_deref() else {
            return Err(invalid(format!(
                "`{verb}` takes a listing, which is one `get` or one `keys` with no `limit`, `order by` or `where`, \
                 and `{listing}` is not one; to stay current on any other read, use `follow`"
            )));
        };
        Ok((
            Listed::read_by(read, namespace)?,
            Some(read.revision).filter(|revision| *revision > 0),
        ))
    }

    /// The keys of a listing that is to stay current.
    pub(super) fn of<L>(
        listing: &Txn<L>,
        namespace: &Namespace,
        verb: &str,
    ) -> Result<Listed, Error> {
        match Listed::with_revision(listing, namespace, verb)? {
            (listed, None) => Ok(listed),
            (_, Some(_)) => Err(invalid(format!(
                "`{verb}` takes a listing with no `at`, and `{listing}` has one; \
                 to start from a revision, write `watch(…).after(revision)`"
            ))),
        }
    }
}

/// The ops of `txn`, if each is a read with no clause but `at`, and it yields nothing else.
fn plain_reads<L>(txn: &Txn<L>) -> Result<Option<Vec<&RangeRequest>>, Error> {
    let Body::List(list) = txn.plan.body().map_err(Error::clone)? else {
        return Ok(None);
    };
    let notes = || {
        list.notes
            .iter()
            .filter(|(_, note)| !matches!(note, Note::Listing(_)))
    };
    if notes().count() != list.ops.len() || !notes().all(|(_, note)| matches!(note, Note::Reply)) {
        return Ok(None);
    }
    Ok(list.ops.iter().map(plain_read).collect())
}

fn plain_read(op: &RequestOp) -> Option<&RangeRequest> {
    let RequestOp::Range(read) = op else {
        return None;
    };
    let plain = RangeRequest {
        key: read.key.clone(),
        range_end: read.range_end.clone(),
        keys_only: read.keys_only,
        revision: read.revision,
        ..RangeRequest::default()
    };
    (*read == plain).then_some(read)
}

/// Turns stored entries into those that the user sees. A listing of `keys!` leaves some out.
pub(super) struct EntryReader<V, K> {
    namespace: Namespace,
    given_parts: GivenParts,
    decode: DecodeEntry<V, K>,
}

impl<V, K: EntryKey> EntryReader<V, K> {
    /// The reader of the listing `L`, which is the op at `index` in `listings`.
    pub(super) fn of<L: Listing<Value = V, Key = K>>(
        listings: &Txn<impl Sized>,
        index: usize,
        namespace: &Namespace,
    ) -> Self {
        let notes = match listings.plan.body() {
            Ok(Body::List(list)) => &list.notes[..],
            _ => &[],
        };
        let given_parts = notes.iter().find_map(|note| match note {
            (at, Note::Listing(parts)) if *at == index => Some(parts.clone()),
            _ => None,
        });
        EntryReader {
            namespace: namespace.clone(),
            given_parts: given_parts.unwrap_or_default(),
            decode: L::txn_decoder(Seal),
        }
    }

    /// A full key as the user knows it.
    pub(super) fn relative<'a>(&self, full_key: &'a [u8]) -> &'a [u8] {
        self.namespace.relative(full_key)
    }

    pub(super) fn key(&self, mut full_key: Vec<u8>) -> Option<K> {
        self.namespace.strip(&mut full_key);
        K::txn_listed(full_key, &self.given_parts)
    }

    pub(super) fn read(&self, mut stored: KeyValue) -> Option<Decoded<V, K>> {
        self.namespace.strip(&mut stored.key);
        Entry::from_wire(stored)
            .listed(&self.given_parts)
            .map(self.decode)
    }
}
