//! `cache`: a local copy that keeps itself current.

use std::fmt;
use std::sync::Arc;

use tokio::runtime::Handle;

use super::feed::Update;
use super::fingerprint::Fingerprint;
use super::listing::{EntryReader, Listed, Listing};
use super::mirror::{Digest, Mirror, Stamp, View};
use super::snapshot::Snapshot;
use crate::backend::Backend;
use crate::common::error::Error;
use crate::common::sync::Signal;
use crate::store::Store;
use crate::txn::Txn;

/// A local copy of some keys, from [`Store::cache`]. It is kept current in the background, until its
/// last clone is dropped.
pub struct Cache<V = Vec<u8>> {
    mirror: Arc<Mirror<Contents<V>>>,
    /// How many updates this clone has seen.
    seen: u64,
    /// How many reports of an outage this clone has had.
    known_failures: u64,
    /// [`Mirror::keep_current`], for the methods that put no bounds on `V`.
    keep_current: fn(&Mirror<Contents<V>>),
}

struct Contents<V> {
    snapshot: Snapshot<V>,
    updates: u64,
    reader: Arc<EntryReader<V>>,
    /// Of the snapshot. It keeps a list that shows nothing new from counting as a change.
    fingerprint: Option<Fingerprint>,
    keys_only: bool,
}

impl<V: Send + Sync + 'static> Digest for Contents<V> {
    fn apply(view: &Signal<View<Self>>, update: Update, stamp: Stamp) {
        let (mut snapshot, reader, mut fingerprint, keys_only) = {
            let contents = &mut view.lock().digest;
            let (snapshot, reader) = (contents.snapshot.clone(), Arc::clone(&contents.reader));
            (
                snapshot,
                reader,
                contents.fingerprint.take(),
                contents.keys_only,
            )
        };
        let is_change = match &update {
            Update::Reset { entries, .. } => {
                let before = fingerprint.replace(Fingerprint::of(entries, keys_only));
                before != fingerprint
            }
            Update::Changes(changes) => {
                fingerprint
                    .iter_mut()
                    .for_each(|known| known.apply(changes));
                true
            }
        };
        // Decoding the new values and dropping the old ones is the user's code, and may be slow.
        if is_change {
            snapshot.apply(update, &reader);
        }
        let _old = view.update(|view| {
            view.advance(stamp);
            view.digest.updates += u64::from(is_change);
            view.digest.fingerprint = fingerprint;
            std::mem::replace(&mut view.digest.snapshot, snapshot)
        });
    }

    fn keys(&self) -> usize {
        self.snapshot.len()
    }
}

fn snapshot_of<V>(view: &View<Contents<V>>) -> Snapshot<V> {
    let mut snapshot = view.digest.snapshot.clone();
    snapshot.revision = view.revision;
    snapshot
}

impl<K: Backend> Store<K> {
    /// A local copy of the keys that `listing` names, once it is filled.
    ///
    /// ```
    /// use txn_runtime::{Error, Store, txn};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(txn_runtime::testing::MemoryKv::new());
    /// txn! { put "/limits/a" = 10, put "/limits/b" = 20 }.commit(&store).await?;
    /// let limits = store.cache(txn! { get prefix "/limits/" as u32 }).await?;
    ///
    /// let snapshot = limits.snapshot();
    /// assert_eq!(snapshot.get("/limits/a")?.unwrap().value, 10);
    /// assert_eq!(snapshot.len(), 2);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If `listing` is not one, if the keys may not be read, or if etcd is out of reach for the
    /// store's deadline.
    ///
    /// # Cancel safety
    /// Dropping the future cancels its watch.
    pub async fn cache<L>(&self, listing: Txn<L>) -> Result<Cache<L::Value>, Error>
    where
        L: Listing<Value: Send + Sync + 'static>,
    {
        let listed = Listed::of(&listing, &self.namespace, "cache")?;
        let reader = Arc::new(EntryReader::of::<L>(&self.namespace));
        let mirror = Mirror::new(
            self.erased(),
            listed.clone(),
            Contents {
                snapshot: Snapshot::empty(),
                updates: 0,
                reader,
                fingerprint: None,
                keys_only: listed.keys_only,
            },
        );
        let seen = mirror.wait_for(|view| Some(view.digest.updates)).await?;
        Ok(Cache {
            mirror: Arc::new(mirror),
            seen,
            known_failures: 0,
            keep_current: Mirror::keep_current,
        })
    }
}

impl<V> Cache<V> {
    /// The keys as the cache has them now. This waits for nothing, and copies nothing.
    ///
    /// It is a little behind etcd, and during an outage it stays as it was.
    ///
    /// ```
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// txn! { put "/ports/web" = 8080 }.commit(&store).await?;
    /// let ports = store.cache(txn! { get prefix "/ports/" as u16 }).await?;
    /// assert_eq!(ports.snapshot().get("/ports/web")?.unwrap().value, 8080);
    /// # Ok(()) }
    /// ```
    pub fn snapshot(&self) -> Snapshot<V> {
        // The runtime that filled the cache may be idle, or gone.
        if Handle::try_current().is_ok() {
            (self.keep_current)(&self.mirror);
        }
        snapshot_of(&self.mirror.view().lock())
    }
}

impl<V: Send + Sync + 'static> Cache<V> {
    /// Waits for a change that no `changed()` of this clone has returned yet.
    ///
    /// ```
    /// use txn_runtime::{Error, Store, txn};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(txn_runtime::testing::MemoryKv::new());
    /// let mut workers = store.cache(txn! { keys prefix "/workers/" }).await?;
    /// txn! { put "/workers/a" = "up" }.commit(&store).await?;
    /// assert_eq!(workers.changed().await?.len(), 1);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If etcd has been out of reach for the store's deadline. The cache goes on trying, so you can
    /// call this again. An error that will not pass, such as a missing permission, comes on every call.
    ///
    /// # Cancel safety
    /// Dropping the future loses nothing, so it can stand in a `select!` loop.
    pub async fn changed(&mut self) -> Result<Snapshot<V>, Error> {
        let seen = self.seen;
        let unseen = |view: &mut View<Contents<V>>| {
            (view.digest.updates > seen).then(|| (view.digest.updates, snapshot_of(view)))
        };
        let snapshot;
        (self.seen, snapshot) = self
            .mirror
            .wait_knowing(&mut self.known_failures, unseen)
            .await?;
        Ok(snapshot)
    }

    /// A snapshot that holds everything that was committed before this call.
    ///
    /// It costs one request, for which etcd looks at every key of the listing.
    ///
    /// ```
    /// use txn_runtime::{Error, Store, txn};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(txn_runtime::testing::MemoryKv::new());
    /// let limits = store.cache(txn! { get prefix "/limits/" as u32 }).await?;
    /// txn! { put "/limits/a" = 10 }.commit(&store).await?;
    /// // `snapshot()` might not have our own write yet.
    /// assert!(limits.sync().await?.contains("/limits/a"));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// Those of [`changed`](Self::changed).
    ///
    /// # Cancel safety
    /// Dropping the future changes nothing.
    pub async fn sync(&self) -> Result<Snapshot<V>, Error> {
        self.mirror.sync().await?;
        Ok(self.snapshot())
    }
}

impl<V> Clone for Cache<V> {
    fn clone(&self) -> Self {
        Cache {
            mirror: Arc::clone(&self.mirror),
            ..*self
        }
    }
}

impl<V> fmt::Debug for Cache<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let snapshot = snapshot_of(&self.mirror.view().lock());
        f.debug_tuple("Cache").field(&snapshot).finish()
    }
}
