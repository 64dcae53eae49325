//! The line of a lock, a semaphore or an election: the keys directly under `name/`, oldest first.
//! Each of those keys is an *entry*, whether it belongs to a ticket of ours or to another client.

use std::collections::BTreeMap;

use txn_core::error::Error;
use txn_core::key::{AsKey, filled};

use crate::context::Context;
use crate::txn;
use crate::txn::Txn;
use crate::txn::output::{Entry, Page};
use crate::wire::namespace::Namespace;

/// How many keys to read in the hope that they are the whole line.
pub(crate) const FEW: usize = 16;

/// How a reader's key ends. Any other key excludes readers.
pub(crate) const SHARED_SUFFIX: &str = "-shared";

/// The keys of one name.
#[derive(Clone)]
pub(crate) struct Line {
    /// A full key.
    pub(crate) prefix: Vec<u8>,
}

/// When an entry is admitted.
#[derive(Clone, Copy)]
pub(crate) enum Rule {
    /// A lock or an election: once nobody is ahead.
    Exclusive,
    /// A reader: once only readers are ahead.
    Shared,
    /// A semaphore: once fewer than this many are ahead.
    Permits(usize),
}

/// The entries ahead of some place in a line.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ahead {
    entries: usize,
    has_writer: bool,
}

impl Ahead {
    pub(crate) fn with(self, key: &[u8]) -> Ahead {
        Ahead {
            entries: self.entries + 1,
            has_writer: self.has_writer || !key.ends_with(SHARED_SUFFIX.as_bytes()),
        }
    }

    /// Whether every entry from here back must wait, given that none asks for more than `permits`.
    pub(crate) fn shuts_out_all(self, permits: usize) -> bool {
        self.has_writer && self.entries >= permits
    }
}

impl Rule {
    pub(crate) fn admits(self, ahead: Ahead) -> bool {
        match self {
            Rule::Exclusive => ahead.entries == 0,
            Rule::Shared => !ahead.has_writer,
            Rule::Permits(permits) => ahead.entries < permits,
        }
    }
}

impl Line {
    pub(crate) fn named(namespace: &Namespace, name: &impl AsKey) -> Result<Line, Error> {
        Ok(Line {
            prefix: namespace.full_name(
                &filled(name).for_line(),
                "the name of a lock or an election",
                b"/",
            )?,
        })
    }

    /// The key of the entry that has this `name` and `rule`.
    pub(super) fn key(&self, name: &str, rule: Rule) -> Vec<u8> {
        let suffix = match rule {
            Rule::Shared => SHARED_SUFFIX,
            Rule::Exclusive | Rule::Permits(_) => "",
        };
        [&self.prefix, name.as_bytes(), suffix.as_bytes()].concat()
    }

    /// Whether `key` is an entry. Deeper keys belong to other names.
    pub(crate) fn has(&self, key: &[u8]) -> bool {
        key.strip_prefix(self.prefix.as_slice())
            .is_some_and(|rest| !rest.contains(&b'/'))
    }

    /// What is ahead of an entry that stands behind all of `keys`.
    pub(crate) fn count<'a>(&self, keys: impl Iterator<Item = &'a Entry<()>>) -> Ahead {
        keys.filter(|entry| self.has(&entry.key))
            .fold(Ahead::default(), |ahead, entry| ahead.with(&entry.key))
    }

    /// The read of all the keys that were created up to `revision`.
    pub(crate) fn read_up_to(&self, revision: i64) -> Txn<Page<()>> {
        txn! { keys prefix self.prefix where createrev <= revision }
    }

    /// Orders the entries among `keys`, which must come from a reply of etcd's. They must include every
    /// entry that could block a waiter that is asked about, or that waiter is wrongly admitted.
    pub(super) fn head(&self, keys: impl IntoIterator<Item = Entry<()>>) -> Head {
        let mut places: BTreeMap<_, _> = keys
            .into_iter()
            .filter(|entry| self.has(&entry.key))
            .map(|entry| ((entry.create_revision.get(), entry.key), Ahead::default()))
            .collect();
        let mut passed = Ahead::default();
        for ((_, key), ahead) in &mut places {
            *ahead = passed;
            passed = passed.with(key);
        }
        Head(places)
    }
}

/// Does the work of `Store::line`.
pub(crate) async fn entries(context: &Context, name: impl AsKey) -> Result<Vec<Entry>, Error> {
    let line = Line::named(&context.namespace, &name)?;
    let mut entries = context
        .call()
        .read(txn! { get prefix line.prefix })
        .await?
        .entries;
    entries.retain(|entry| line.has(&entry.key));
    entries.sort_by_key(|entry| entry.create_revision);
    for entry in &mut entries {
        context.namespace.strip(&mut entry.key);
    }
    Ok(entries)
}

/// An entry's place in its line: the revision that created it, and its key.
pub(crate) type Place = (i64, Vec<u8>);

/// The oldest entries of a line as etcd has shown them, each with what is ahead of it.
pub(crate) struct Head(BTreeMap<Place, Ahead>);

/// Where an entry stands, according to a reply of etcd's.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Standing {
    Admitted,
    Behind,
    Gone,
}

impl Head {
    pub(super) fn places(&self) -> impl Iterator<Item = &Place> {
        self.0.keys()
    }

    pub(super) fn standing(&self, place: &Place, rule: Rule) -> Standing {
        match self.0.get(place) {
            Some(ahead) if rule.admits(*ahead) => Standing::Admitted,
            Some(_) => Standing::Behind,
            None => Standing::Gone,
        }
    }
}
