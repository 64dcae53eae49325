//! The methods that make sessions, registrations and queues, and that look at elections.

use std::sync::Arc;
use std::time::Duration;

use txn_core::codec::Encode;
use txn_core::error::Error;
use txn_core::key::{AsKey, Holds};

use super::Store;
use crate::live::follow::Follow;
use crate::recipes::lead::lead;
use crate::recipes::lock::guard::Guard;
use crate::recipes::queue::Queue;
use crate::recipes::registration::Registration;
use crate::recipes::session::Session;
use crate::recipes::{election, lock};
use crate::txn::output::Entry;

impl Store {
    /// Starts a lease that is renewed in the background. `ttl` is rounded up to whole seconds.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// let session = store.session(Duration::from_secs(10)).await?;
    /// txn! { put "/alive/node-1" = "" lease session }.commit(&store).await?;
    ///
    /// session.close().await?;
    /// assert!(txn! { if "/alive/node-1" absent }.commit(&store).await?.succeeded());
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// [`Invalid`](crate::ErrorKind::Invalid) if `ttl` is zero.
    ///
    /// # Cancel safety
    /// If the future is dropped, a lease that was already granted expires by itself.
    pub async fn session(&self, ttl: Duration) -> Result<Session, Error> {
        Session::start(&self.0.context, Arc::clone(&self.0.lines), ttl).await
    }

    /// Campaigns in the election `name`, and runs `body` while it leads. When `body` returns, it
    /// resigns, and gives that result.
    ///
    /// If the lead is lost, `body` is dropped where it stands. This then campaigns again on a new
    /// session of `ttl`, through any outage, and runs a clone of `body` from its start. The same
    /// happens if `body` fails after the lead was lost, as it does when a fence stops it.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// let ttl = Duration::from_secs(10);
    /// let planned = store.lead("/election", "node-1", ttl, async |leader| {
    ///     txn! { if leader.held() => put "/plan" = "mine" }.commit(&store).await
    /// }).await?;
    /// assert!(planned.succeeded() && store.leader("/election").await?.is_none());
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// Those of `body`, and any refusal of the campaign that waiting does not cure, such as
    /// [`Auth`](crate::ErrorKind::Auth).
    ///
    /// # Cancel safety
    /// Dropping the future drops `body`, and resigns in the background.
    pub async fn lead<T, E: From<Error>>(
        &self,
        name: impl AsKey,
        value: impl Encode,
        ttl: Duration,
        body: impl AsyncFnOnce(&Guard) -> Result<T, E> + Clone,
    ) -> Result<T, E> {
        lead(&self.0.context, &self.0.lines, name, value, ttl, body).await
    }

    /// The holders and waiters of the lock, the semaphore or the election `name`, oldest first.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// # let session = store.session(Duration::from_secs(10)).await?;
    /// let first = session.permit("/limits/uploads", 2).await?;
    /// let _second = session.permit("/limits/uploads", 2).await?;
    ///
    /// let line = store.line("/limits/uploads").await?;
    /// assert_eq!((line.len(), &line[0].key[..]), (2, first.key()));
    /// # Ok(()) }
    /// ```
    pub async fn line(&self, name: impl AsKey) -> Result<Vec<Entry>, Error> {
        lock::line::entries(&self.0.context, name).await
    }

    /// The entry of the election's current leader. Its value is what that leader campaigned with.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// # let session = store.session(Duration::from_secs(10)).await?;
    /// let _term = session.campaign("/election", "node-1").await?;
    /// assert_eq!(store.leader("/election").await?.unwrap().decode::<String>()?, "node-1");
    /// # Ok(()) }
    /// ```
    pub async fn leader(&self, name: impl AsKey) -> Result<Option<Entry>, Error> {
        election::leader(&self.0.context, name).await
    }

    /// The election's leader now, and again whenever the leader or its value changes. It is `None`
    /// while nobody leads. Leaders that come and go quickly may be missed, but the last never is.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// # let session = store.session(Duration::from_secs(10)).await?;
    /// let mut leaders = store.observe("/election");
    /// assert!(leaders.recv().await?.is_none());
    ///
    /// let _term = session.campaign("/election", "node-1").await?;
    /// assert_eq!(leaders.recv().await?.unwrap().value, b"node-1");
    /// # Ok(()) }
    /// ```
    pub fn observe(&self, name: impl AsKey) -> Follow<Option<Entry>> {
        election::observe(&self.0.context, name)
    }

    /// Puts `key` with a lease of `ttl`, and puts it back whenever it is missing, on a new lease if
    /// need be. If this process dies, the key goes within `ttl`.
    ///
    /// Only this first put overwrites a key of somebody else's.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// let listed = store.register("/workers/1", "starting", Duration::from_secs(10)).await?;
    /// listed.set("ready").await?;
    ///
    /// txn! { delete "/workers/1" }.commit(&store).await?;
    /// store.wait(txn! { if "/workers/1" value == "ready" }).await?; // It is put back.
    /// listed.close().await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    /// If the future is dropped, the key is removed in the background.
    pub async fn register<V: Encode>(
        &self,
        key: impl AsKey + Holds<V>,
        value: V,
        ttl: Duration,
    ) -> Result<Registration, Error> {
        Registration::start(&self.0.context, key, value, ttl).await
    }

    /// The work queue `name`, whose jobs are `V`s. This sends nothing.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// # let session = store.session(Duration::from_secs(10)).await?;
    /// let queue = store.queue::<u32>("/resize");
    /// queue.push(&7).await?;
    ///
    /// let job = queue.claim(&session).await?;
    /// assert_eq!((job.value()?, job.attempt()), (7, 1));
    /// job.ack().await?;
    /// # Ok(()) }
    /// ```
    pub fn queue<V>(&self, name: impl AsKey) -> Queue<V> {
        Queue::new(&self.0.context, name)
    }
}
