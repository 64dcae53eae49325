//! `cache`: a local copy that keeps itself current.

use std::fmt;
use std::sync::Arc;

use tokio::runtime::Handle;
use txn_core::error::Error;
use txn_core::task::sync::Signal;

use super::fingerprint::Fingerprint;
use super::list_watch::Update;
use super::listing::{EntryReader, Listed, Listing};
use super::replica::{Index, Replica, Stamp, View};
use super::snapshot::Snapshot;
use crate::context::Context;
use crate::txn::Txn;

/// A local copy of some keys, from [`Store::cache`](crate::Store::cache). It is kept current in the background, until its
/// last clone is dropped.
pub struct Cache<V = Vec<u8>> {
    replica: Arc<Replica<Contents<V>>>,
    /// How many updates this clone has seen.
    seen: u64,
    /// How many reports of an outage this clone has had.
    known_failures: u64,
    /// [`Replica::keep_current`], for the methods that put no bounds on `V`.
    keep_current: fn(&Replica<Contents<V>>),
}

struct Contents<V> {
    snapshot: Snapshot<V>,
    updates: u64,
    reader: Arc<EntryReader<V>>,
    /// Of the snapshot. It keeps a list that shows nothing new from counting as a change.
    fingerprint: Option<Fingerprint>,
    keys_only: bool,
}

impl<V: Send + Sync + 'static> Index for Contents<V> {
    fn apply(view: &Signal<View<Self>>, update: Update, stamp: Stamp) {
        let (mut snapshot, reader, mut fingerprint, keys_only) = {
            let contents = &mut view.lock().index;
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
            view.index.updates += u64::from(is_change);
            view.index.fingerprint = fingerprint;
            std::mem::replace(&mut view.index.snapshot, snapshot)
        });
    }

    fn keys(&self) -> usize {
        self.snapshot.len()
    }
}

fn snapshot_of<V>(view: &View<Contents<V>>) -> Snapshot<V> {
    let mut snapshot = view.index.snapshot.clone();
    snapshot.revision = view.revision;
    snapshot
}

/// Does the work of `Store::cache`.
pub(crate) async fn cache<L>(context: &Context, listing: Txn<L>) -> Result<Cache<L::Value>, Error>
where
    L: Listing<Value: Send + Sync + 'static>,
{
    context.check_backend("`cache`")?;
    let listed = Listed::of(&listing, &context.namespace, "cache")?;
    let reader = Arc::new(EntryReader::of::<L>(&context.namespace));
    let replica = Replica::new(
        context.clone(),
        listed.clone(),
        Contents {
            snapshot: Snapshot::empty(),
            updates: 0,
            reader,
            fingerprint: None,
            keys_only: listed.keys_only,
        },
    );
    let seen = replica.wait_for(|view| Some(view.index.updates)).await?;
    Ok(Cache {
        replica: Arc::new(replica),
        seen,
        known_failures: 0,
        keep_current: Replica::keep_current,
    })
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
            (self.keep_current)(&self.replica);
        }
        snapshot_of(&self.replica.view().lock())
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
            (view.index.updates > seen).then(|| (view.index.updates, snapshot_of(view)))
        };
        let snapshot;
        (self.seen, snapshot) = self
            .replica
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
        self.replica.sync().await?;
        Ok(self.snapshot())
    }
}

impl<V> Clone for Cache<V> {
    fn clone(&self) -> Self {
        Cache {
            replica: Arc::clone(&self.replica),
            ..*self
        }
    }
}

impl<V> fmt::Debug for Cache<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let snapshot = snapshot_of(&self.replica.view().lock());
        f.debug_tuple("Cache").field(&snapshot).finish()
    }
}
