//! The methods that read, decide and write, with retries.

use txn_core::codec::{Decode, Encode};
use txn_core::error::Error;
use txn_core::key::{CounterKey, KeyFor};

use super::Store;
use crate::loops::counter::Counter;
use crate::loops::stm::{self, Tx};
use crate::loops::update;

impl Store {
    /// Replaces the value of `key` by what `change` makes of it, and returns that.
    ///
    /// `change` may run several times, also on values that turn out to be stale, so it should have
    /// no effects of its own. The key is written even if the value is the same, and keeps its lease.
    /// What `V` does not know of the stored value, such as a newer program's members of a `Json`, is
    /// [kept](Encode::merge).
    ///
    /// Only `txn!` fills in `{id}` in a string. Here, write `format!("/row/{id}")`.
    ///
    /// ```
    /// # use txn_runtime::{Error, Store, testing::MemoryKv, txn};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// let stock = store.update("/stock", |old: Option<u32>| old.unwrap_or(0) + 5).await?;
    /// assert_eq!(stock, 5);
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    /// Dropping the future stops the loop. A write that was under way may still commit.
    pub async fn update<V: Encode + Decode>(
        &self,
        key: impl KeyFor<V>,
        change: impl FnMut(Option<V>) -> V,
    ) -> Result<V, Error> {
        update::update(&self.0.context, &self.0.combined, key, change).await
    }

    /// Like [`update`](Store::update), but `change` can delete the key with `None`, or end the call
    /// with an error. That error is returned only if it came from a value read during this call.
    ///
    /// ```
    /// # use txn_runtime::{Error, Store, testing::MemoryKv, txn};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// let sell = |stock: Option<u32>| -> Result<Option<u32>, txn_runtime::BoxError> {
    ///     let stock = stock.ok_or("sold out")?;
    ///     // The last one deletes the key.
    ///     Ok(stock.checked_sub(1).filter(|left| *left > 0))
    /// };
    /// txn! { put "/stock" = 1 }.commit(&store).await?;
    /// assert!(matches!(store.try_update("/stock", sell).await, Ok(None)));
    /// assert!(store.try_update("/stock", sell).await.is_err());
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    /// Dropping the future stops the loop. A write that was under way may still commit.
    pub async fn try_update<V: Encode + Decode, E: From<Error>>(
        &self,
        key: impl KeyFor<V>,
        change: impl FnMut(Option<V>) -> Result<Option<V>, E>,
    ) -> Result<Option<V>, E> {
        update::try_update(&self.0.context, &self.0.combined, key, change).await
    }

    /// The counter at `key`. It is stored as decimal text, or as eight bytes if `key` is a
    /// `Key<BigEndian<i64>>`.
    ///
    /// ```
    /// # use txn_runtime::{Error, Store, testing::MemoryKv, txn};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// let next_id = store.counter("/ids").add(1).await?;
    /// assert_eq!(next_id, 1);
    /// # Ok(()) }
    /// ```
    pub fn counter(&self, key: impl CounterKey) -> Counter {
        Counter::new(&self.0.context, &self.0.combined, key)
    }

    /// Runs `body` on a snapshot, and commits its writes if nothing that it read has changed.
    /// Otherwise `body` runs again, so it should have no effects of its own.
    ///
    /// If `body` returns an error, nothing is written.
    ///
    /// ```
    /// # use txn_runtime::{Error, Store, testing::MemoryKv, txn};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// txn! { put "/alice" = 100 }.commit(&store).await?;
    /// let left = store.stm(async |tx| {
    ///     let alice: i64 = tx.get("/alice").await?.unwrap_or(0);
    ///     let bob: i64 = tx.get("/bob").await?.unwrap_or(0);
    ///     tx.put("/alice", alice - 30);
    ///     tx.put("/bob", bob + 30);
    ///     Ok::<_, Error>(alice - 30)
    /// }).await?;
    /// assert_eq!(left, 70);
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    /// Dropping the future drops `body`. A commit that was under way may still happen, as a whole.
    pub async fn stm<T, E: From<Error>>(
        &self,
        body: impl AsyncFnOnce(&mut Tx) -> Result<T, E> + Clone,
    ) -> Result<T, E> {
        stm::stm(&self.0.context, &self.0.stm_turns, body).await
    }
}
