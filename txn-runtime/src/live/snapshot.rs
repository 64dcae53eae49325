//! The keys of a cache at one revision.

use std::fmt;
use std::sync::Arc;

use rpds::RedBlackTreeMapSync;

use super::feed::Update;
use super::listing::EntryReader;
use crate::common::error::Error;
use crate::common::key::{AsKey, filled};
use crate::txn::ids::Revision;
use crate::txn::output::Entry;
use crate::wire::KeyValue;

/// The keys of a [`Cache`](super::Cache) at one revision. It never changes, and is cheap to clone
/// and to keep.
///
/// Values that are not a `V` are left out of everything but [`undecodable`](Self::undecodable).
pub struct Snapshot<V = Vec<u8>> {
    pub(super) revision: i64,
    // These share all that they have in common with their earlier versions.
    entries: RedBlackTreeMapSync<Vec<u8>, Entry<V>>,
    undecodable: RedBlackTreeMapSync<Vec<u8>, Arc<(Entry, Error)>>,
}

impl<V> Snapshot<V> {
    pub(super) fn empty() -> Self {
        Snapshot {
            revision: 0,
            entries: RedBlackTreeMapSync::new_sync(),
            undecodable: RedBlackTreeMapSync::new_sync(),
        }
    }

    /// The entry at `key`.
    pub fn get(&self, key: impl AsKey) -> Option<&Entry<V>> {
        self.entries.get(&*filled(&key).into_key().ok()?)
    }

    /// The entries, in key order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Entry<V>> + ExactSizeIterator {
        self.entries.values()
    }

    /// How many entries there are.
    pub fn len(&self) -> usize {
        self.entries.size()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The revision at which a read of these keys gives just these entries.
    pub fn revision(&self) -> Revision {
        self.revision.into()
    }

    /// The entries whose values are not a `V`, in key order, each with the reason.
    pub fn undecodable(&self) -> impl Iterator<Item = (&Entry, &Error)> {
        self.undecodable
            .values()
            .map(|failed| (&failed.0, &failed.1))
    }

    pub(super) fn keys(&self) -> usize {
        self.entries.size() + self.undecodable.size()
    }

    pub(super) fn apply(&mut self, update: Update, reader: &EntryReader<V>) {
        match update {
            Update::Reset { entries, .. } => {
                *self = Snapshot::empty();
                entries
                    .into_iter()
                    .for_each(|entry| self.put(entry, reader));
            }
            Update::Changes(changes) => {
                for change in changes {
                    if change.is_delete {
                        let key = reader.namespace.relative(&change.entry.key);
                        self.entries.remove_mut(key);
                        self.undecodable.remove_mut(key);
                    } else {
                        self.put(change.entry, reader);
                    }
                }
            }
        }
    }

    fn put(&mut self, stored: KeyValue, reader: &EntryReader<V>) {
        match reader.read(stored) {
            Ok(entry) => {
                self.undecodable.remove_mut(&entry.key);
                self.entries.insert_mut(entry.key.clone(), entry);
            }
            Err(failed) => {
                self.entries.remove_mut(&failed.0.key);
                self.undecodable
                    .insert_mut(failed.0.key.clone(), failed.into());
            }
        }
    }
}

impl<V> Clone for Snapshot<V> {
    fn clone(&self) -> Self {
        Snapshot {
            revision: self.revision,
            entries: self.entries.clone(),
            undecodable: self.undecodable.clone(),
        }
    }
}

impl<V> fmt::Debug for Snapshot<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot")
            .field("revision", &self.revision)
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
