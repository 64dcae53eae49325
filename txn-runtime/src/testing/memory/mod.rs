//! An etcd in memory.

mod admit;
mod connection;
mod server;
mod state;
mod watches;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

pub use connection::Trip;
pub use server::Backup;

use txn_core::error::Error;
use txn_core::key::Seal;

use crate::backend::Backend;
use crate::backend::driver::{Driver, send_with_own_leases};
use crate::kv::{Kv, Outgoing, Route};
use crate::txn::ids::LeaseId;
use crate::wire::{Request, Response};
use connection::{Connection, Network};
use state::State;

/// A [`Backend`] for unit tests, which gives the replies and refusals of an etcd with default limits.
///
/// It has leases and watches, so it runs every recipe. Leases expire by Tokio's clock, which a test
/// can pause. There are no users and no quota.
///
/// Clones share one store and one connection. [`connect`](Self::connect) makes another connection,
/// and each has faults of its own.
///
/// ```
/// use txn_runtime::{testing::MemoryKv, txn};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), txn_runtime::Error> {
/// let kv = MemoryKv::new();
/// let lease = kv.grant_lease();
/// txn! { put "/leader" = "me" lease lease }.commit(&kv).await?;
///
/// kv.revoke_lease(lease);
/// assert!(txn! { if "/leader" absent }.commit(&kv).await?.succeeded());
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
pub struct MemoryKv(Arc<Connection>);

impl MemoryKv {
    /// An empty store, at revision 1 like a new etcd.
    pub fn new() -> MemoryKv {
        MemoryKv::default()
    }

    /// Another connection to the same store, as a second process would have.
    ///
    /// ```
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// let kv = MemoryKv::new();
    /// txn! { put "/k" = "v" }.commit(kv.connect()).await?;
    /// assert!(txn! { if "/k" exists }.commit(&kv).await?.succeeded());
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn connect(&self) -> MemoryKv {
        self.connect_with(None)
    }

    /// Another connection, on which `network` decides the fate of each message.
    #[doc(hidden)]
    #[must_use]
    pub fn connect_through(&self, network: impl Fn() -> Trip + Send + Sync + 'static) -> MemoryKv {
        self.connect_with(Some(Box::new(network)))
    }

    fn connect_with(&self, network: Option<Network>) -> MemoryKv {
        // A store's first connection has the number 0.
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let server = Arc::clone(&self.0.server);
        MemoryKv(Arc::new(Connection {
            server,
            number: NEXT.fetch_add(1, SeqCst),
            network,
            ..Connection::default()
        }))
    }

    /// Breaks this connection's watches, and refuses its requests unsent, until
    /// [`reconnect`](Self::reconnect). Its sessions then expire, as they cannot be renewed.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// let kv = MemoryKv::new();
    /// let store = Store::new(kv.clone());
    /// let session = store.session(Duration::from_secs(10)).await?;
    ///
    /// kv.disconnect();
    /// session.lost().await; // With paused time, this takes no time.
    /// # Ok(()) }
    /// ```
    pub fn disconnect(&self) {
        self.0.is_disconnected.store(true, SeqCst);
        self.0.server.update(|server| {
            server
                .streams
                .retain(|_, watches| watches.connection != self.0.number)
        });
    }

    /// Ends a [`disconnect`](Self::disconnect).
    pub fn reconnect(&self) {
        self.0.is_disconnected.store(false, SeqCst);
    }

    /// Makes this connection's next write run, but fail as [`Unknown`](crate::Outcome::Unknown).
    /// Reads, and the calls that grant, renew and revoke leases, are not affected.
    ///
    /// ```
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// let kv = MemoryKv::new();
    /// kv.lose_next_reply();
    /// let error = txn! { put "/k" = "v" }.commit(&kv).await.unwrap_err();
    /// assert_eq!(error.outcome(), Outcome::Unknown);
    /// assert!(txn! { if "/k" exists }.commit(&kv).await?.succeeded());
    /// # Ok(()) }
    /// ```
    pub fn lose_next_reply(&self) {
        self.0.loses_next_reply.store(true, SeqCst);
    }

    /// Drops all history before the current revision.
    ///
    /// ```
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// let kv = MemoryKv::new();
    /// let old = txn! { put "/k" = 1, revision }.commit(&kv).await?;
    /// txn! { put "/k" = 2 }.commit(&kv).await?;
    ///
    /// kv.compact();
    /// let error = txn! { get "/k" at old }.commit(&kv).await.unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::Compacted);
    /// # Ok(()) }
    /// ```
    pub fn compact(&self) {
        self.0.server.update(|server| server.act(State::compact));
    }

    /// A copy of the keys, their history and the leases, for [`restore`](Self::restore), which has
    /// an example.
    #[must_use]
    pub fn back_up(&self) -> Backup {
        self.0.server.update(server::Server::back_up)
    }

    /// Takes the store back to `backup`, as restoring an etcd does. Its revisions are used again,
    /// its leases come back with their keys, and the watch streams of every connection break.
    ///
    /// ```
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// let kv = MemoryKv::new();
    /// let backup = kv.back_up();
    /// let lost = txn! { put "/a" = 1, revision }.commit(&kv).await?;
    ///
    /// kv.restore(&backup);
    /// assert!(txn! { if "/a" absent }.commit(&kv).await?.succeeded());
    /// assert_eq!(txn! { put "/b" = 2, revision }.commit(&kv).await?, lost);
    /// # Ok(()) }
    /// ```
    pub fn restore(&self, backup: &Backup) {
        self.0.server.update(|server| server.restore(backup));
    }

    /// Makes this connection's open watch streams fall behind, as under heavy load, until
    /// [`resume_watches`](Self::resume_watches). Requests are not affected.
    ///
    /// A [`compact`](Self::compact) meanwhile loses their events with no notice, as it can on etcd
    /// before 3.4.31 and 3.5.13.
    ///
    /// ```
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// let kv = MemoryKv::new();
    /// let mut watch = Store::new(kv.clone()).watch(txn! { get "/k" });
    /// watch.recv().await?;
    ///
    /// kv.stall_watches();
    /// txn! { put "/k" = 1 }.commit(&kv).await?;
    /// txn! { put "/other" = 1 }.commit(&kv).await?;
    /// kv.compact();
    /// assert_eq!(kv.resume_watches(), 1);
    /// assert!(watch.recv().await?.reset);
    /// # Ok(()) }
    /// ```
    pub fn stall_watches(&self) {
        self.0.server.update(|server| {
            for (watches, state) in server.streams_of(self.0.number) {
                watches.stall(state);
            }
        });
    }

    /// Ends a [`stall_watches`](Self::stall_watches), and gives the number of watches that a
    /// compaction overtook meanwhile. That method has an example.
    pub fn resume_watches(&self) -> usize {
        self.0.server.update(|server| {
            let streams = server.streams_of(self.0.number);
            streams.map(|(watches, state)| watches.resume(state)).sum()
        })
    }

    /// A new lease, which lasts until it is revoked.
    pub fn grant_lease(&self) -> LeaseId {
        self.0
            .server
            .update(|server| server.act(State::grant))
            .into()
    }

    /// Ends a lease and deletes its keys, as its expiry would. An unknown lease changes nothing.
    pub fn revoke_lease(&self, id: impl Into<LeaseId>) {
        let id = id.into().get();
        self.0.server.update(|server| server.revoke(id));
    }

    /// How many transactions the store has been sent, over all its connections.
    #[doc(hidden)]
    pub fn requests(&self) -> u32 {
        self.0.server.lock().requests
    }

    /// How many watch streams are open on the store, and how many watches they have.
    #[doc(hidden)]
    pub fn streams_and_watches(&self) -> (usize, usize) {
        let server = self.0.server.lock();
        (
            server.streams.len(),
            server.streams.values().map(watches::Watches::len).sum(),
        )
    }
}

impl Kv for MemoryKv {
    async fn execute(&self, request: Request) -> Result<Response, Error> {
        self.0.send(request).await
    }

    fn txn_route(&self, _: Seal) -> Route<'_> {
        Route::BACKEND
    }

    fn txn_send(
        &self,
        outgoing: Outgoing,
        _: Seal,
    ) -> impl Future<Output = Result<Response, Error>> + Send {
        send_with_own_leases(&self.0, outgoing)
    }
}

#[diagnostic::do_not_recommend]
impl Backend for MemoryKv {
    fn txn_driver(&self, _: Seal) -> Arc<dyn Driver> {
        Arc::new(Arc::clone(&self.0))
    }
}

impl fmt::Debug for MemoryKv {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryKv").finish_non_exhaustive()
    }
}
