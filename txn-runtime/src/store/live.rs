//! The methods that wait, and that make views.

use txn_core::branch::Branch;
use txn_core::error::Error;

use super::Store;
use crate::live::cache::{self, Cache};
use crate::live::cache_all::{self, Listings};
use crate::live::caches::Caches;
use crate::live::follow::{self, Follow};
use crate::live::listing::Listing;
use crate::live::scan::{self, Scan};
use crate::live::watch::{self, Watch};
use crate::live::{stm_until, wait};
use crate::loops::stm::Tx;
use crate::txn::Txn;
use crate::txn::output::Output;

impl Store {
    /// Waits until the condition of `txn` holds, and runs its arm in the same atomic step.
    ///
    /// The store's deadline does not apply, so wrap it in `tokio::time::timeout` to give up. It sees
    /// states, not events: a state that comes and goes quickly may be missed.
    ///
    /// ```
    /// use txn_runtime::{Error, Store, txn};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(txn_runtime::testing::MemoryKv::new());
    /// let claim = store.wait(txn! {
    ///     if "/job" exists && "/owner" absent => put "/owner" = "me", get "/job" as String
    /// });
    /// let submit = txn! { put "/job" = "resize" }.commit(&store);
    ///
    /// let (job, ()) = tokio::try_join!(claim, submit)?;
    /// assert_eq!(job.unwrap().value, "resize");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// - [`Invalid`](crate::ErrorKind::Invalid) if `txn` has ops beside its `if` or a write in its
    ///   `else`, or if its condition can never hold.
    /// - [`Fenced`](crate::ErrorKind::Fenced) if its condition needs a `held()` that is lost.
    /// - A write whose outcome is [`Unknown`](crate::Outcome::Unknown), unless exactly-once is on.
    ///
    /// # Cancel safety
    /// Dropping the future cancels its watches. If its write was under way, that may still commit.
    pub async fn wait<T: Output>(&self, txn: Txn<Branch<T, ()>>) -> Result<T, Error> {
        wait::wait(&self.0.context, txn).await
    }

    /// Like [`stm`](Store::stm), but `body` can return `None`. That discards its writes, waits until
    /// something that it read has changed, and runs it again.
    ///
    /// The store's deadline does not apply, so wrap it in `tokio::time::timeout` to give up.
    ///
    /// ```
    /// use txn_runtime::{Error, Store, txn};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(txn_runtime::testing::MemoryKv::new());
    /// let take_three = store.stm_until(async |tx| {
    ///     let stock: u32 = tx.get("/stock").await?.unwrap_or(0);
    ///     let Some(left) = stock.checked_sub(3) else { return Ok(None) };
    ///     tx.put("/stock", left);
    ///     Ok::<_, Error>(Some(left))
    /// });
    /// let deliver = txn! { put "/stock" = 5 }.commit(&store);
    ///
    /// let (left, ()) = tokio::try_join!(take_three, deliver)?;
    /// assert_eq!(left, 2);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// - [`Fenced`](crate::ErrorKind::Fenced) once a condition given to [`Tx::require`] stops holding.
    /// - [`Invalid`](crate::ErrorKind::Invalid) for a `None` that read nothing, which would wait for ever.
    /// - A write whose outcome is [`Unknown`](crate::Outcome::Unknown), unless exactly-once is on.
    ///
    /// # Cancel safety
    /// Dropping the future cancels its watches. If its write was under way, that may still commit.
    pub async fn stm_until<T, E: From<Error>>(
        &self,
        body: impl AsyncFnOnce(&mut Tx) -> Result<Option<T>, E> + Clone,
    ) -> Result<T, E> {
        stm_until::stm_until(&self.0.context, &self.0.stm_turns, body).await
    }

    /// The output of `txn` now, and again after any key that it compares or reads has changed.
    ///
    /// Each output is from one revision. Changes that come quickly may be merged into one output,
    /// but the last is never missed. A transaction that writes is [`Invalid`](crate::ErrorKind::Invalid).
    ///
    /// ```
    /// use txn_runtime::{Error, Store, txn};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(txn_runtime::testing::MemoryKv::new());
    /// let mut view = store.follow(txn! { get "/config" as String, count prefix "/workers/" });
    /// assert_eq!(view.recv().await?, (None, 0));
    ///
    /// txn! { put "/config" = "v1", put "/workers/a" = "up" }.commit(&store).await?;
    /// let (config, workers) = view.recv().await?;
    /// assert_eq!((config.unwrap().value.as_str(), workers), ("v1", 1));
    /// # Ok(()) }
    /// ```
    pub fn follow<R: Output>(&self, txn: Txn<R>) -> Follow<R> {
        follow::follow(&self.0.context, txn)
    }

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
    pub async fn cache<L>(&self, listing: Txn<L>) -> Result<Cache<L::Value, L::Key>, Error>
    where
        L: Listing<Value: Send + Sync + 'static, Key: Send + Sync + 'static>,
    {
        cache::cache(&self.0.context, listing).await
    }

    /// A local copy of two to eight listings, whose snapshots are always of one revision.
    ///
    /// It watches the one range that covers them all, so keep them close together in key order. It
    /// needs permission to read that whole range, and receives every change in it.
    ///
    /// ```
    /// use txn_runtime::{Error, Store, txn};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(txn_runtime::testing::MemoryKv::new());
    /// txn! { put "/app/nodes/a" = 3, put "/app/total" = 3 }.commit(&store).await?;
    /// let listings = txn! { get prefix "/app/nodes/" as u32, get "/app/total" as u32 };
    /// let (nodes, total) = store.cache_all(listings).await?.snapshot();
    /// assert_eq!(nodes.revision(), total.revision());
    /// # Ok(()) }
    /// ```
    ///
    /// It fails, and can be dropped, as [`cache`](Self::cache) can.
    pub async fn cache_all<L: Listings>(
        &self,
        listings: Txn<L>,
    ) -> Result<Caches<L::Snapshots>, Error> {
        cache_all::cache_all(&self.0.context, listings).await
    }

    /// Every change of the keys that `listing` names.
    ///
    /// The first [`Changes`](crate::live::Changes) has `reset`, and holds everything there is. So does the next one
    /// whenever events may have been lost, to a compaction or to a restore from backup.
    ///
    /// ```
    /// use txn_runtime::live::Event;
    /// use txn_runtime::{Error, Store, txn};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(txn_runtime::testing::MemoryKv::new());
    /// txn! { put "/load/a" = 3 }.commit(&store).await?;
    /// let mut watch = store.watch(txn! { get prefix "/load/" as u32 });
    /// let first = watch.recv().await?;
    /// assert!(first.reset);
    /// assert!(matches!(&first.events[..], [Event::Put(a)] if a.value == 3));
    ///
    /// txn! { delete "/load/a", put "/load/b" = 3 }.commit(&store).await?;
    /// let moved = watch.recv().await?;
    /// assert!(matches!(&moved.events[..], [Event::Delete(_), Event::Put(_)]));
    /// # Ok(()) }
    /// ```
    pub fn watch<L: Listing>(&self, listing: Txn<L>) -> Watch<L::Value, L::Key> {
        watch::watch(&self.0.context, listing)
    }

    /// Reads the keys that `listing` names, however many there are, in pages whose size it picks.
    ///
    /// All entries are from one revision: that of the listing's `at`, or else that of the first
    /// `recv()`. Only one page is in memory at a time.
    ///
    /// ```
    /// use txn_runtime::{Error, Store, txn};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(txn_runtime::testing::MemoryKv::new());
    /// txn! { for n in 1..=100_u64 { put "/sizes/{n}" = n } }.commit(&store).await?;
    ///
    /// let (mut sizes, mut total) = (store.scan(txn! { get prefix "/sizes/" as u64 }), 0);
    /// while let Some(size) = sizes.recv().await? {
    ///     total += size.value;
    /// }
    /// assert_eq!(total, 5050);
    /// # Ok(()) }
    /// ```
    pub fn scan<L: Listing>(&self, listing: Txn<L>) -> Scan<L::Value, L::Key> {
        scan::scan(&self.0.context, listing)
    }
}
