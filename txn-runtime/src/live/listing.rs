//! A transaction that only names some keys: what `watch`, `cache` and `scan` take.

use std::panic::{AssertUnwindSafe, catch_unwind};

use txn_core::codec::{self, Decode, FromStored};
use txn_core::error::{Error, invalid};
use txn_core::key::Seal;
use txn_core::key::range::Keys;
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
    pub(crate) keys: Keys,
    pub(crate) keys_only: bool,
}

impl Listed {
    /// The keys under a full prefix, without their values.
    pub(crate) fn keys_under(prefix: &[u8]) -> Listed {
        Listed {
            keys: Keys::under(prefix),
            keys_only: true,
        }
    }

    /// The keys of `listing`, and the revision of its `at`. `verb` names the caller in messages.
    pub(super) fn with_revision<L>(
        listing: &Txn<L>,
        namespace: &Namespace,
        verb: &str,
    ) -> Result<(Listed, Option<i64>), Error> {
        namespace.check()?;
        let read = match listing.plan.body().map_err(Error::clone)? {
            Body::List(list) => match (&list.ops[..], &list.notes[..]) {
                ([RequestOp::Range(read)], [(_, Note::Reply)]) => Some(read),
                _ => None,
            },
            Body::If(_) => None,
        };
        let has_no_clause = |read: &&RangeRequest| {
            let (key, range_end) = (read.key.clone(), read.range_end.clone());
            **read
                == RangeRequest {
                    key,
                    range_end,
                    keys_only: read.keys_only,
                    revision: read.revision,
                    ..RangeRequest::default()
                }
        };
        let Some(read) = read.filter(has_no_clause) else {
            return Err(invalid(format!(
                "`{verb}` takes a listing, which is one `get` or one `keys` with no `limit`, `order by` or `where`, \
                 and `{listing}` is not one; to stay current on any other read, use `follow`"
            )));
        };
        let mut keys = Keys::new(&read.key, &read.range_end);
        namespace.qualify(&mut keys.key, &mut keys.range_end)?;
        Ok((
            Listed {
                keys,
                keys_only: read.keys_only,
            },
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
