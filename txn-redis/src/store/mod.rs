//! Loops and locks.

mod commit;
mod lock;
mod stm;
mod update;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use redis::{IntoConnectionInfo, Value};

pub use lock::Guard;
pub use stm::Tx;

use txn_core::codec::{Decode, Encode, encode_over};
use txn_core::error::Error;
use txn_core::key::{AsKey, KeyFor, given};
use txn_core::plan::Body;
use txn_core::retry::{Repeat, Timeouts};

use lock::{Claim, Lock};
use stm::Pool;

use crate::connect::{Client, Directory, Options, Urls};
use crate::op::Op;
use crate::txn::Destination;

/// Transactions, compare-and-swap loops, an STM and locks, on one Redis, under sentinels, or on a cluster.
///
/// A store says `Ok` to a write only once the replicas have it, and follows a failover by itself. A
/// write that they do not confirm by the deadline is [`Unknown`](crate::Outcome::Unknown).
///
/// A loop backs off on conflict, ends at its deadline with [`Contended`](crate::ErrorKind::Contended),
/// keeps the TTL of each key that it puts, and stops at a write whose outcome is unknown. Every call
/// may be dropped at any point.
///
/// Clones are cheap. Together they use one connection to each primary, and a second to renew locks.
/// [`stm`](Store::stm) uses up to eight more, unless its calls nest or their closures hang.
#[derive(Clone)]
pub struct Store {
    client: Client,
    pool: Arc<Pool>,
    updates: Arc<update::Turns>,
}

impl Store {
    /// Connects to a URL such as `redis://127.0.0.1:6379`, and again whenever the connection breaks,
    /// stays silent for a whole timeout, or leads to a server that cannot take writes.
    ///
    /// For a node of a cluster, this is [`cluster`](Store::cluster). A sentinel is refused.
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
    pub async fn connect(url: impl IntoConnectionInfo) -> Result<Store, Error> {
        Directory::connect(url).await.map(Store::new)
    }

    /// Connects to the primary that the sentinels at `urls` monitor under `name`, and to each one
    /// that they name later. It succeeds while any sentinel answers.
    ///
    /// ```no_run
    /// # async fn start() -> Result<(), txn_redis::Error> {
    /// let urls = ["redis://sentinel-1:26379", "redis://sentinel-2:26379", "redis://sentinel-3:26379"];
    /// let store = txn_redis::Store::sentinel(urls, "mymaster").await?;
    /// # Ok(()) }
    /// ```
    pub async fn sentinel(
        urls: impl IntoIterator<Item: AsRef<str>>,
        name: impl AsRef<str>,
    ) -> Result<Store, Error> {
        Store::sentinel_with(urls, name, Options::new()).await
    }

    /// Like [`sentinel`](Store::sentinel), with the primary's login, database and TLS. [`Options`]
    /// has an example.
    pub async fn sentinel_with(
        urls: impl IntoIterator<Item: AsRef<str>>,
        name: impl AsRef<str>,
        options: Options,
    ) -> Result<Store, Error> {
        let directory = Directory::sentinel(Urls::parse(urls)?, name.as_ref(), &options);
        directory.await.map(Store::new)
    }

    /// Connects to the cluster that has a node at each of `urls`. It succeeds while any of them
    /// answers. The login and the TLS of the first serve for the other nodes.
    ///
    /// All keys of one call must be in one slot, so give them a hash tag. A lock's name needs none.
    ///
    /// ```no_run
    /// # use txn_redis::*;
    /// # async fn start(id: u64) -> Result<(), Error> {
    /// let store = Store::cluster(["redis://node-1:6379", "redis://node-2:6379"]).await?;
    /// txn! { put "{{user:{id}}}:name" = "Ann", delete "{{user:{id}}}:draft" }.commit(&store).await?;
    /// # Ok(()) }
    /// ```
    pub async fn cluster(urls: impl IntoIterator<Item: AsRef<str>>) -> Result<Store, Error> {
        Store::cluster_with(urls, Options::new()).await
    }

    /// Like [`cluster`](Store::cluster), with a login and TLS for all nodes. [`Options`] has an example.
    pub async fn cluster_with(
        urls: impl IntoIterator<Item: AsRef<str>>,
        options: Options,
    ) -> Result<Store, Error> {
        let directory = Directory::cluster(Urls::parse(urls)?, &options);
        directory.await.map(Store::new)
    }

    fn new(directory: Directory) -> Store {
        Store {
            client: Client::new(directory),
            pool: Arc::default(),
            updates: Arc::default(),
        }
    }

    /// Says `Ok` to a write as soon as the primary has it. A failover can then lose the write, or give
    /// a lock to two holders. The store needs no right to run `WAIT` or `INFO`.
    ///
    /// ```
    /// # use txn_redis::*;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let server = support::redis::TestRedis::start().await;
    /// # let store = Store::connect(server.url()).await?;
    /// let statistics = store.clone().without_replica_wait();
    /// statistics.update("hits", |old: Option<u64>| old.unwrap_or(0) + 1).await?;
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn without_replica_wait(mut self) -> Store {
        self.client.waits_for_replicas = false;
        self
    }

    /// Sets how long each request may wait for its reply. The default is 5 seconds.
    #[must_use]
    pub fn with_timeout(mut self, timeout: Duration) -> Store {
        self.client.timeouts.timeout = timeout;
        self
    }

    /// Sets how long each call may go on trying, or waiting for replicas. No request starts after
    /// that. The default is 30 seconds, and zero means one attempt.
    #[must_use]
    pub fn with_deadline(mut self, deadline: Duration) -> Store {
        self.client.timeouts.deadline = deadline;
        self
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
        update::swap(&self.client, &self.updates, &key, |stored, old| {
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
        update::swap(&self.client, &self.updates, &key, |stored, old| {
            let new = change(old)?;
            let encode = |new| encode_over(&key, stored, new);
            Ok((new.as_ref().map(encode).transpose()?, new))
        })
        .await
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
        stm::run(&self.pool, &self.client, body).await
    }

    /// Waits for the lock `name`, which expires `ttl` after its holder dies. Waiters poll, in no
    /// order. The deadline does not apply while another holds the lock.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_redis::*;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let server = support::redis::TestRedis::start().await;
    /// # let store = Store::connect(server.url()).await?;
    /// let guard = store.lock("locks:report", Duration::from_secs(10)).await?;
    /// assert!(txn! { if guard.held() => put "report" = "done" }.commit(&store).await?.succeeded());
    /// guard.unlock().await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    /// If the future is dropped, a lock that it has taken is released in the background.
    pub async fn lock(&self, name: impl AsKey, ttl: Duration) -> Result<Guard, Error> {
        Claim::new(Lock::new(&self.client, &name, ttl)?)
            .wait()
            .await
    }

    /// Takes the lock `name` if nobody holds it.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_redis::*;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let server = support::redis::TestRedis::start().await;
    /// # let store = Store::connect(server.url()).await?;
    /// let ttl = Duration::from_secs(10);
    /// let guard = store.try_lock("locks:report", ttl).await?;
    /// assert!(guard.is_some() && store.try_lock("locks:report", ttl).await?.is_none());
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    /// If the future is dropped, a lock that it has taken is released in the background.
    pub async fn try_lock(&self, name: impl AsKey, ttl: Duration) -> Result<Option<Guard>, Error> {
        let claim = Claim::new(Lock::new(&self.client, &name, ttl)?);
        claim.acquire().await
    }
}

#[diagnostic::do_not_recommend]
impl Destination for Store {
    fn run_plan(&self, body: &Body<Op>) -> impl Future<Output = Result<Vec<Value>, Error>> + Send {
        commit::confirmed(&self.client, Repeat::AtMostOnce, body)
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Timeouts { timeout, deadline } = self.client.timeouts;
        f.debug_struct("Store")
            .field("timeout", &timeout)
            .field("deadline", &deadline)
            .field("waits_for_replicas", &self.client.waits_for_replicas)
            .finish_non_exhaustive()
    }
}
