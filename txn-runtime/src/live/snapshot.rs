//! The keys of a cache at one revision.

use std::fmt;
use std::ops::Bound;
use std::sync::Arc;

use rpds::RedBlackTreeMapSync;
use txn_core::error::Error;
use txn_core::key::range::{Keys, ZERO};
use txn_core::key::{AsKey, AsPrefix, EntryKey, filled, given_prefix};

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
pub struct Snapshot<V = Vec<u8>, K = Vec<u8>> {
    pub(super) revision: i64,
    // Both maps share all that they have in common with their earlier versions.
    entries: RedBlackTreeMapSync<Vec<u8>, Slot<V, K>>,
    /// The failures among `entries`, so that listing them does not walk the rest.
    undecodable: RedBlackTreeMapSync<Vec<u8>, Undecodable<K>>,
}

/// What one key holds.
type Slot<V, K> = Result<Entry<V, K>, Undecodable<K>>;

/// An entry as it is stored, and why its value does not decode.
type Undecodable<K> = Arc<(Entry<Vec<u8>, K>, Error)>;

fn entry_in<V, K>(slot: &Slot<V, K>) -> Result<&Entry<V, K>, Error> {
    slot.as_ref().map_err(|failed| failed.1.clone())
}

impl<V, K> Snapshot<V, K> {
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
    pub fn get(&self, key: impl AsKey) -> Result<Option<&Entry<V, K>>, Error> {
        let key = filled(&key).into_key()?;
        self.entries.get(&*key).map(entry_in).transpose()
    }

    /// Whether `key` is there, whatever its value. A key that is refused is not, such as a `&str`
    /// with a placeholder that lacks its `key!`. [`get`](Self::get) gives the reason.
    /// [`Snapshot`] has an example.
    pub fn contains(&self, key: impl AsKey) -> bool {
        filled(&key)
            .into_key()
            .is_ok_and(|key| self.entries.contains_key(&*key))
    }

    /// For each key in order, its entry, or an error if its value is not a `V`.
    pub fn iter(
        &self,
    ) -> impl DoubleEndedIterator<Item = Result<&Entry<V, K>, Error>> + ExactSizeIterator {
        self.entries.values().map(entry_in)
    }

    /// Like [`iter`](Self::iter), for the keys that start with `prefix`. It does not walk the others.
    ///
    /// A prefix that is refused, as one that ends in a letter or a digit is, gives that one error.
    /// [`Snapshot`] has an example.
    pub fn prefix<P: AsPrefix>(
        &self,
        prefix: P,
    ) -> impl DoubleEndedIterator<Item = Result<&Entry<V, K>, Error>> + use<'_, V, K, P> {
        let (start, given_parts) = given_prefix(&prefix);
        let found = start.filled().into_prefix().map(|prefix| {
            let Keys { key, range_end } = Keys::under(&prefix);
            let end = match &range_end[..] {
                ZERO => Bound::Unbounded,
                _ => Bound::Excluded(range_end),
            };
            self.entries.range((Bound::Included(key), end))
        });
        let refusal = found.as_ref().err().cloned().map(Err);
        let slots = found.into_iter().flatten();
        let listed = slots.filter(move |(key, _)| P::Key::txn_is_listed(key, &given_parts));
        listed.map(|(_, slot)| entry_in(slot)).chain(refusal)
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
    pub fn undecodable(&self) -> impl Iterator<Item = (&Entry<Vec<u8>, K>, &Error)> {
        self.undecodable
            .values()
            .map(|failed| (&failed.0, &failed.1))
    }
}

impl<V, K: EntryKey> Snapshot<V, K> {
    /// Applies `update`. It gives false if that has only changes which the listing leaves out.
    pub(super) fn apply(&mut self, update: Update, reader: &EntryReader<V, K>) -> bool {
        match update {
            Update::Reset { entries, .. } => {
                *self = Snapshot::empty();
                for entry in entries {
                    self.put(entry, reader);
                }
                true
            }
            Update::Changes(changes) => {
                let mut is_change = false;
                for change in changes {
                    is_change |= match change.is_delete {
                        true => self.delete(reader.relative(&change.entry.key)),
                        false => self.put(change.entry, reader),
                    };
                }
                is_change
            }
        }
    }

    fn delete(&mut self, key: &[u8]) -> bool {
        self.undecodable.remove_mut(key);
        self.entries.remove_mut(key)
    }

    fn put(&mut self, stored: KeyValue, reader: &EntryReader<V, K>) -> bool {
        let key = reader.relative(&stored.key).to_vec();
        let Some(decoded) = reader.read(stored) else {
            return false;
        };
        let slot = decoded.map_err(Undecodable::from);
        match &slot {
            Ok(_) => _ = self.undecodable.remove_mut(&key),
            Err(failed) => self.undecodable.insert_mut(key.clone(), failed.clone()),
        }
        self.entries.insert_mut(key, slot);
        true
    }
}

impl<V, K> Clone for Snapshot<V, K> {
    fn clone(&self) -> Self {
        Snapshot {
            revision: self.revision,
            entries: self.entries.clone(),
            undecodable: self.undecodable.clone(),
        }
    }
}

impl<V, K> fmt::Debug for Snapshot<V, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot")
            .field("revision", &self.revision)
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
