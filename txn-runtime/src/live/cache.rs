//! `cache`: a local copy that keeps itself current.

use std::fmt;

use txn_core::error::Error;

use super::caches::{Caches, Recipe};
use super::listing::{EntryReader, Listed, Listing};
use super::snapshot::Snapshot;
use crate::context::Context;
use crate::txn::Txn;

/// A local copy of some keys, from [`Store::cache`](crate::Store::cache). It is kept current in the background, until its
/// last clone is dropped.
pub struct Cache<V = Vec<u8>>(Caches<Snapshot<V>>);

/// Does the work of `Store::cache`.
pub(crate) async fn cache<L>(context: &Context, listing: Txn<L>) -> Result<Cache<L::Value>, Error>
where
    L: Listing<Value: Send + Sync + 'static>,
{
    context.check_backend("`cache`")?;
    let reader = EntryReader::of::<L>(&context.namespace);
    let recipe = Recipe {
        listed: Listed::of(&listing, &context.namespace, "cache")?,
        empty: Snapshot::empty(),
        apply: Box::new(move |snapshot, update| snapshot.apply(update, &reader)),
        set_revision: |snapshot, revision| snapshot.revision = revision,
    };
    Caches::fill(context, recipe).await.map(Cache)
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
        self.0.snapshot()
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
        self.0.changed().await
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
        self.0.sync().await
    }
}

impl<V> Clone for Cache<V> {
    fn clone(&self) -> Self {
        Cache(self.0.clone())
    }
}

impl<V> fmt::Debug for Cache<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cache").field(&self.0.peek()).finish()
    }
}
