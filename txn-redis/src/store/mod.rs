//! Loops and locks.

mod connection;
mod lock;
mod primary;
mod stm;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use lock::Guard;
pub use stm::Tx;

use txn_core::branch::Branch;
use txn_core::codec::{Decode, Encode};
use txn_core::codec::{decode, encode_over};
use txn_core::error::Error;
use txn_core::error::SetOutcome;
use txn_core::key::KeyFor;
use txn_core::key::given;
use txn_core::retry::{Attempts, Budget, Repeat, Timeouts};
use txn_core::turns::KeyTurns;

use connection::Shared;
use stm::Pool;

use crate::txn::Txn;
use crate::{failure, txn};

/// Compare-and-swap loops, an STM and locks on one Redis.
///
/// A loop backs off on conflict, ends at its deadline with [`Contended`](crate::ErrorKind::Contended),
/// keeps the TTL of each key that it puts, and stops at a write whose outcome is
/// [`Unknown`](crate::Outcome::Unknown). Every call may be dropped at any point.
///
/// Clones are cheap. Together they use one connection, and a second if a lock's renewal is slow.
/// [`stm`](Store::stm) uses up to eight more, unless its calls nest or their closures hang.
#[derive(Clone)]
pub struct Store {
    conn: Arc<Shared>,
    /// For renewals that `conn` is slow to answer. It is opened when the first one is.
    spare: Arc<Shared>,
    timeouts: Timeouts,
    pool: Arc<Pool>,
    updates: Arc<KeyTurns<Option<Stored>>>,
}

/// What a key holds, if it exists.
type Stored = Option<Vec<u8>>;

impl Store {
    /// Connects to a URL such as `redis://127.0.0.1:6379`, and again whenever the connection breaks,
    /// stays silent for a whole timeout, or leads to a server that cannot take writes.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_redis::*;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let server = support::redis::TestRedis::start().await;
    /// # let url = server.url();
    /// let store = Store::connect(url).await?.with_deadline(Duration::from_secs(5));
    /// # Ok(()) }
    /// ```
    pub async fn connect(url: impl redis::IntoConnectionInfo) -> Result<Store, Error> {
        let client = redis::Client::open(url).map_err(failure::error)?;
        let (timeouts, conn) = (Timeouts::default(), Arc::new(Shared::new(client.clone())));
        timeouts
            .start()
            .once(conn.send(timeouts.timeout, |_| async { Ok(()) }))
            .await
            .map_err(Error::into_not_executed)?;
        Ok(Store {
            conn,
            spare: Arc::new(Shared::new(client.clone())),
            timeouts,
            pool: Arc::new(Pool::new(client)),
            updates: Arc::default(),
        })
    }

    /// Sets how long each request may wait for its reply. The default is 5 seconds.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Store {
        Store {
            timeouts: Timeouts {
                timeout,
                ..self.timeouts
            },
            ..self
        }
    }

    /// Sets how long each call may go on trying. No request starts after that. The default is 30
    /// seconds, and zero means one attempt.
    #[must_use]
    pub fn with_deadline(self, deadline: Duration) -> Store {
        Store {
            timeouts: Timeouts {
                deadline,
                ..self.timeouts
            },
            ..self
        }
    }

    /// Replaces the value of `key` by what `change` makes of it, and returns that. `change` may run
    /// several times, so it should have no effects of its own.
    /// What `V` does not know of the stored value, such as a newer program's members of a `Json`, is
    /// [kept](Encode::merge).
    ///
    /// ```
    /// # use txn_redis::*;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let server = support::redis::TestRedis::start().await;
    /// # let store = Store::connect(server.url()).await?;
    /// assert_eq!(store.update("stock", |old: Option<u32>| old.unwrap_or(0) + 5).await?, 5);
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    /// If the future is dropped while its write is under way, that may still commit.
    pub async fn update<V: Encode + Decode>(
        &self,
        key: impl KeyFor<V>,
        mut change: impl FnMut(Option<V>) -> V,
    ) -> Result<V, Error> {
        let key = given(&key).into_key()?.into_owned();
        self.swap(&key, |stored, old| {
            let new = change(old);
            Ok((Some(encode_over(&key, stored, &new)?), new))
        })
        .await
    }

    /// Like [`update`](Store::update), but `change` can delete the key with `None`, or end the call
    /// with an error.
    ///
    /// ```
    /// # use txn_redis::*;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let server = support::redis::TestRedis::start().await;
    /// # let store = Store::connect(server.url()).await?;
    /// let take_one = |stock: Option<u32>| match stock {
    ///     Some(stock @ 1..) => Ok(Some(stock - 1)),
    ///     _ => Err(BoxError::from("sold out")),
    /// };
    /// assert_eq!(store.try_update("stock", take_one).await.unwrap_err().to_string(), "sold out");
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    /// If the future is dropped while its write is under way, that may still commit.
    pub async fn try_update<V: Encode + Decode, E: From<Error>>(
        &self,
        key: impl KeyFor<V>,
        mut change: impl FnMut(Option<V>) -> Result<Option<V>, E>,
    ) -> Result<Option<V>, E> {
        let key = given(&key).into_key()?.into_owned();
        self.swap(&key, |stored, old| {
            let new = change(old)?;
            let encode = |new| encode_over(&key, stored, new);
            Ok((new.as_ref().map(encode).transpose()?, new))
        })
        .await
    }

    async fn swap<V: Decode, T, E: From<Error>>(
        &self,
        key: &[u8],
        mut change: impl FnMut(Option<&[u8]>, Option<V>) -> Result<(Option<Vec<u8>>, T), E>,
    ) -> Result<T, E> {
        let (budget, mut attempts) = (self.timeouts.start().for_queue(), Attempts::default());
        let mut permit = self.updates.acquire(key, &budget).await?;
        let mut fresh = None;
        attempts.begin(&budget).await?;
        loop {
            // What the call ahead wrote saves a read. It may be out of date, so it is no ground for an error.
            let remembered = permit.state.take();
            let is_remembered = remembered.is_some();
            let seen = match remembered.or(fresh.take()) {
                Some(seen) => seen,
                None => {
                    let read = self.send(&budget, Repeat::Idempotent, txn! { get key }, |_| false);
                    read.await
                        .map_err(|error| attempts.explain(error.into_not_executed()))?
                }
            };
            let old = seen.clone().map(|bytes| decode(key, bytes, "")).transpose();
            let (new, answer) = match old
                .map_err(|error| error.into_not_executed().into())
                .and_then(|old| change(seen.as_deref(), old))
            {
                Err(_) if is_remembered => continue,
                decided => decided?,
            };
            let swap = txn! {
                if match &seen { Some(seen) => { key value == seen }, None => { key absent } }
                    => match &new { Some(new) => { put key = new keep ttl }, None => { delete key } };
                else => get key
            };
            let swapped = self
                .send(&budget, Repeat::AtMostOnce, swap, Branch::succeeded)
                .await;
            match swapped.map_err(|error| attempts.explain(error.into_unknown_if_executed()))? {
                Branch::Then(()) => {
                    permit.state = Some(new);
                    return Ok(answer);
                }
                Branch::Else(current) => fresh = Some(current),
            }
            attempts.begin(&budget).await?;
            permit.regain(&budget).await?;
        }
    }

    /// Runs `body`, and commits its writes if nothing that it touched has changed. Otherwise `body`
    /// runs again, so it should have no effects of its own.
    ///
    /// If `body` returns an error, nothing is written. An attempt may read 10,000 keys and write
    /// 65,536; more is [`Invalid`](crate::ErrorKind::Invalid).
    ///
    /// ```
    /// # use txn_redis::*;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let server = support::redis::TestRedis::start().await;
    /// # let store = Store::connect(server.url()).await?;
    /// let moved = store.stm(async |tx| {
    ///     let stock: u32 = tx.get("stock").await?.unwrap_or(0);
    ///     tx.put("shipped", stock);
    ///     tx.delete("stock");
    ///     Ok::<_, Error>(stock)
    /// }).await?;
    /// assert_eq!(moved, 0);
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    /// If the future is dropped while its write is under way, that may still commit.
    pub async fn stm<T, E: From<Error>>(
        &self,
        body: impl AsyncFnOnce(&mut Tx) -> Result<T, E> + Clone,
    ) -> Result<T, E> {
        stm::run(&self.pool, self.timeouts.start().for_queue(), body).await
    }

    /// Commits `txn`. It is sent again as `repeat` allows.
    /// `wrote` is as for [`primary::checked`].
    async fn send<R>(
        &self,
        budget: &Budget,
        repeat: Repeat,
        txn: Txn<R>,
        wrote: fn(&R) -> bool,
    ) -> Result<R, Error> {
        let commit = |conn| {
            let txn = txn.clone();
            primary::checked(conn, wrote, |mut conn| async move {
                txn.commit(&mut conn).await
            })
        };
        budget
            .retry(repeat, || self.conn.send(self.timeouts.timeout, commit))
            .await
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Timeouts { timeout, deadline } = self.timeouts;
        f.debug_struct("Store")
            .field("timeout", &timeout)
            .field("deadline", &deadline)
            .finish_non_exhaustive()
    }
}
