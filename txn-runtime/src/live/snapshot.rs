//! The keys of a cache at one revision.

use std::fmt;
use std::ops::Bound;
use std::sync::Arc;

use rpds::RedBlackTreeMapSync;
use txn_core::error::Error;
use txn_core::key::range::{Keys, ZERO};
use txn_core::key::{AsKey, filled};

use super::list_watch::Update;
use super::listing::EntryReader;
use crate::txn::ids::Revision;
use crate::txn::output::Entry;
use crate::wire::KeyValue;

/// The keys of a [`Cache`](super::Cache) at one revision. It never changes, and is cheap to clone
/// and to keep.
///
/// A key whose value is not a `V` is there like any other. Asking for its entry gives a
/// [`Decode`](crate::ErrorKind::Decode) error, so it never looks missing.
///
/// ```
/// # use txn_runtime::{testing::MemoryKv, *};
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Error> {
/// # let store = Store::new(MemoryKv::new());
/// txn! { put "/ports/eu/web" = 8080, put "/ports/us/web" = "oops" }.commit(&store).await?;
/// let ports = store.cache(txn! { get prefix "/ports/" as u16 }).await?.snapshot();
///
/// assert_eq!(ports.get("/ports/eu/web")?.unwrap().value, 8080);
/// assert!(ports.contains("/ports/us/web") && ports.get("/ports/us/web").is_err());
/// for entry in ports.prefix("/ports/eu/") {
///     assert_eq!(entry?.value, 8080);
/// }
/// # Ok(()) }
/// ```
pub struct Snapshot<V = Vec<u8>> {
    pub(super) revision: i64,
    // Both maps share all that they have in common with their earlier versions.
    entries: RedBlackTreeMapSync<Vec<u8>, Slot<V>>,
    /// The failures among `entries`, so that listing them does not walk the rest.
    undecodable: RedBlackTreeMapSync<Vec<u8>, Undecodable>,
}

/// What one key holds.
type Slot<V> = Result<Entry<V>, Undecodable>;

/// An entry as it is stored, and why its value does not decode.
type Undecodable = Arc<(Entry, Error)>;

fn entry_in<V>(slot: &Slot<V>) -> Result<&Entry<V>, Error> {
    slot.as_ref().map_err(|failed| failed.1.clone())
}

impl<V> Snapshot<V> {
    pub(super) fn empty() -> Self {
        Snapshot {
            revision: 0,
            entries: RedBlackTreeMapSync::new_sync(),
            undecodable: RedBlackTreeMapSync::new_sync(),
        }
    }

    /// The entry at `key`, or `None` if there is no such key.
    ///
    /// # Errors
    /// If the key is there, and its value is not a `V`. [`Invalid`](crate::ErrorKind::Invalid) if the
    /// key is refused.
    pub fn get(&self, key: impl AsKey) -> Result<Option<&Entry<V>>, Error> {
        let key = filled(&key).into_key()?;
        self.entries.get(&*key).map(entry_in).transpose()
    }

    /// Whether `key` is there, whatever its value. A key that is refused is not.
    pub fn contains(&self, key: impl AsKey) -> bool {
        filled(&key)
            .into_key()
            .is_ok_and(|key| self.entries.contains_key(&*key))
    }

    /// For each key in order, its entry, or an error if its value is not a `V`.
    pub fn iter(
        &self,
    ) -> impl DoubleEndedIterator<Item = Result<&Entry<V>, Error>> + ExactSizeIterator {
        self.entries.values().map(entry_in)
    }

    /// Like [`iter`](Self::iter), for the keys that start with `prefix`. It does not walk the others.
    ///
    /// A prefix that is refused, as one that ends in a letter or a digit is, gives that one error.
    pub fn prefix<P: AsKey>(
        &self,
        prefix: P,
    ) -> impl DoubleEndedIterator<Item = Result<&Entry<V>, Error>> + use<'_, V, P> {
        let found = filled(&prefix).into_prefix().map(|prefix| {
            let Keys { key, range_end } = Keys::under(&prefix);
            let end = match &range_end[..] {
                ZERO => Bound::Unbounded,
                _ => Bound::Excluded(range_end),
            };
            self.entries.range((Bound::Included(key), end))
        });
        let refusal = found.as_ref().err().cloned().map(Err);
        let entries = found.into_iter().flatten().map(|(_, slot)| entry_in(slot));
        entries.chain(refusal)
    }

    /// How many keys there are, whatever their values.
    pub fn len(&self) -> usize {
        self.entries.size()
    }

    /// Whether there are no keys.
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
                self.entries.insert_mut(entry.key.clone(), Ok(entry));
            }
            Err(failed) => {
                let key = failed.0.key.clone();
                let failed = Undecodable::from(failed);
                self.entries.insert_mut(key.clone(), Err(failed.clone()));
                self.undecodable.insert_mut(key, failed);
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
