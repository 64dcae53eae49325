//! A transaction that only names some keys: what `watch`, `cache` and `scan` take.

use std::panic::{AssertUnwindSafe, catch_unwind};

use txn_core::codec::{self, Decode, FromStored};
use txn_core::error::{Error, invalid};
use txn_core::key::Seal;
use txn_core::key::range::{Keys, ZERO};
use txn_core::plan::{Body, Note};

use crate::txn::Txn;
use crate::txn::output::{Entry, Page, decode_at};
use crate::wire::namespace::Namespace;
use crate::wire::{KeyValue, RangeRequest, RequestOp};

/// The output of a *listing*: a transaction that is one `get` of a key or a span, or one `keys`,
/// with no clause but `as`. Sealed.
#[diagnostic::on_unimplemented(
    message = "a transaction that yields `{Self}` is not a listing",
    label = "expected one `get` or one `keys`",
    note = "write `txn! {{ get prefix p as V }}`, `txn! {{ get k as V }}` or `txn! {{ keys prefix p }}`",
    note = "to stay current on any other read, use `follow`"
)]
pub trait Listing {
    /// The type of the listed values, which is `()` for `keys`.
    type Value;

    #[doc(hidden)]
    fn txn_decoder(seal: Seal) -> DecodeEntry<Self::Value>;
}

/// Reads an entry's value. If that fails, it gives the entry back.
type DecodeEntry<V> = fn(Entry) -> Result<Entry<V>, Box<(Entry, Error)>>;

/// A decoder that panics spoils its own entry, and not the view of all the other keys.
fn decode<V: FromStored>(entry: Entry) -> Result<Entry<V>, Box<(Entry, Error)>> {
    let decoded = catch_unwind(AssertUnwindSafe(|| {
        decode_at(&entry.key, entry.value.clone(), entry.mod_revision)
    }));
    // The panic's message may quote the value, so it is left to the panic hook.
    let panicked = || codec::undecodable::<V>(&entry.key, "", "its decoder panicked".into());
    match decoded.unwrap_or_else(|_| Err(panicked())) {
        Ok(value) => Ok(entry.with_value(value)),
        Err(error) => Err(Box::new((entry, error))),
    }
}

#[diagnostic::do_not_recommend]
impl<V: Decode> Listing for Option<Entry<V>> {
    type Value = V;

    fn txn_decoder(_: Seal) -> DecodeEntry<V> {
        decode
    }
}

#[diagnostic::do_not_recommend]
impl<V: FromStored> Listing for Page<V> {
    type Value = V;

    fn txn_decoder(_: Seal) -> DecodeEntry<V> {
        decode
    }
}

/// The keys that a listing names, in full.
#[derive(Clone)]
pub(crate) struct Listed {
    /// What is watched. It covers the spans.
    pub(crate) keys: Keys,
    /// What is listed, in order and with no overlap. One listing has one span.
    pub(super) spans: Vec<Keys>,
    pub(crate) keys_only: bool,
}

impl Listed {
    pub(crate) fn span(keys: Keys, keys_only: bool) -> Listed {
        Listed {
            spans: vec![keys.clone()],
            keys,
            keys_only,
        }
    }

    /// The keys under a full prefix, without their values.
    pub(crate) fn keys_under(prefix: &[u8]) -> Listed {
        Listed::span(Keys::under(prefix), true)
    }

    pub(super) fn has(&self, key: &[u8]) -> bool {
        self.spans.iter().any(|span| span.range().contains(key))
    }

    /// All the keys of `listings`.
    pub(super) fn union(listings: &[Listed]) -> Listed {
        let mut spans: Vec<_> = listings.iter().map(|listed| listed.keys.clone()).collect();
        spans.sort();
        let first = spans.first().cloned().unwrap_or(Keys::one(ZERO));
        spans.retain(|span| !span.range().is_empty());
        spans.dedup_by(|next, kept| {
            let overlaps = kept.range().contains(&next.key);
            if overlaps && next.range().reach() > kept.range().reach() {
                kept.range_end.clone_from(&next.range_end);
            }
            overlaps
        });
        let keys = match &spans[..] {
            [] => return Listed::span(first, true),
            [only] => only.clone(),
            [first, .., last] if last.range_end.is_empty() => {
                Keys::new(&first.key, &[&last.key, ZERO].concat())
            }
            [first, .., last] => Keys::new(&first.key, &last.range_end),
        };
        Listed {
            keys,
            spans,
            keys_only: listings.iter().all(|listed| listed.keys_only),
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
    let is_reply = |(_, note): &(_, Note<_>)| matches!(note, Note::Reply);
    if list.notes.len() != list.ops.len() || !list.notes.iter().all(is_reply) {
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

/// Turns stored entries into those that the user sees.
pub(super) struct EntryReader<V> {
    pub(super) namespace: Namespace,
    decode: DecodeEntry<V>,
}

impl<V> EntryReader<V> {
    pub(super) fn of<L: Listing<Value = V>>(namespace: &Namespace) -> Self {
        EntryReader {
            namespace: namespace.clone(),
            decode: L::txn_decoder(Seal),
        }
    }

    pub(super) fn read(&self, mut stored: KeyValue) -> Result<Entry<V>, Box<(Entry, Error)>> {
        self.namespace.strip(&mut stored.key);
        (self.decode)(Entry::from_wire(stored))
    }
}
