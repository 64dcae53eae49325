//! A ticket that has been admitted.

use std::fmt;

use txn_core::codec::{self, Encode};
use txn_core::error::{Error, ErrorKind, SetOutcome, not_executed};
use txn_core::printing::Literal;

use super::ticket::Ticket;
use crate::txn;
use crate::txn::Cond;
use crate::txn::ids::Revision;

/// A held lock or permit, or a won election. Dropping it releases in the background.
///
/// A process can be paused past its lease at any moment, so having a guard proves nothing by itself.
/// Fence each write with [`held`](Guard::held), or pass [`token`](Guard::token) to the other system.
#[must_use = "the lock is released as soon as the guard is dropped"]
pub struct Guard(Box<Ticket>);

impl Guard {
    pub(super) fn new(ticket: Ticket) -> Guard {
        Guard(Box::new(ticket))
    }

    /// A condition that holds while this acquisition does: `txn! { if guard.held() => … }`.
    ///
    /// It names the same stored key through every store, namespace and client of the cluster.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// # let session = store.session(Duration::from_secs(10)).await?;
    /// let guard = session.lock("/locks/report").await?;
    /// let write = txn! { if guard.held() => put "/report" = "done" };
    /// assert!(write.clone().commit(&store).await?.succeeded());
    ///
    /// guard.unlock().await?;
    /// assert!(!write.commit(&store).await?.succeeded());
    /// # Ok(()) }
    /// ```
    pub fn held(&self) -> Cond {
        self.0.leased_key.held()
    }

    /// A number that is greater for each later holder of this lock. Readers and permits hold side by
    /// side, so their tokens fence nothing.
    pub fn token(&self) -> Revision {
        self.0.leased_key.token()
    }

    /// The key of this acquisition, without the namespace.
    pub fn key(&self) -> &[u8] {
        self.0
            .leased_key
            .context
            .namespace
            .relative(&self.0.leased_key.key)
    }

    /// Waits until the lock can no longer be counted on: the session is lost, the key is gone, or
    /// etcd refuses to say. Once lost, a guard stays lost.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// # let session = store.session(Duration::from_secs(10)).await?;
    /// let term = session.campaign("/election", "node-1").await?;
    /// # txn! { delete term.key() }.commit(&store).await?;
    /// loop {
    ///     tokio::select! {
    ///         () = term.lost() => break,
    ///         () = tokio::time::sleep(Duration::from_secs(1)) => { /* Lead for one more round. */ }
    ///     }
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    /// The guard has one watch, which lasts as long as it does. So this is cheap in a `select!` loop,
    /// and a loss between two calls is not missed.
    pub async fn lost(&self) {
        self.0.leased_key.lost().await;
    }

    /// Whether the lock is known to be lost. It does not wait.
    ///
    /// The first call of this or of [`lost`](Self::lost) starts the guard's watch. Until that has
    /// had its answer, only a lost session shows.
    pub fn is_lost(&self) -> bool {
        self.0.leased_key.is_lost()
    }

    /// Changes the value that [`Store::leader`](crate::Store::leader) shows. The guard keeps its
    /// place, its token and its kind.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// # let session = store.session(Duration::from_secs(10)).await?;
    /// let term = session.campaign("/election", "starting").await?;
    /// term.proclaim("10.0.0.7:80").await?;
    /// assert_eq!(store.leader("/election").await?.unwrap().value, b"10.0.0.7:80");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// [`Fenced`](ErrorKind::Fenced) if the guard is lost.
    ///
    /// # Cancel safety
    /// If the future is dropped, the value may still be changed.
    pub async fn proclaim(&self, value: impl Encode) -> Result<(), Error> {
        let leased_key = &self.0.leased_key;
        let value = codec::encode(&leased_key.key, &value)?;
        if leased_key.is_known_lost() {
            return Err(self.fenced());
        }
        let proclaim = txn! { if self.held() => put leased_key.key = value keep lease };
        proclaim
            .commit(leased_key.context.call())
            .await?
            .into_result()
            .map_err(|()| {
                leased_key.note_gone();
                self.fenced()
            })
    }

    /// Runs `body` while the lock is held, and then unlocks, also if `body` fails.
    ///
    /// The result of a body that has finished is returned even if the unlock fails. The unlock then
    /// goes on in the background.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// # let session = store.session(Duration::from_secs(10)).await?;
    /// let guard = session.lock("/locks/report").await?;
    /// let wrote = guard.scope(async |guard| {
    ///     txn! { if guard.held() => put "/report" = "done" }.commit(&store).await
    /// }).await?;
    /// assert!(wrote.succeeded());
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If the lock is lost first, `body` is dropped where it stands, and the error is
    /// [`Fenced`](ErrorKind::Fenced). Once `body` has started, its outcome is
    /// [`Unknown`](crate::Outcome::Unknown).
    ///
    /// # Cancel safety
    /// Dropping the future drops `body`, and releases in the background.
    pub async fn scope<T, E: From<Error>>(
        self,
        body: impl AsyncFnOnce(&Guard) -> Result<T, E>,
    ) -> Result<T, E> {
        if self.is_lost() {
            return Err(self.fenced().into());
        }
        let result = tokio::select! {
            biased;
            () = self.lost() => return Err(self.fenced().into_unknown().into()),
            result = body(&self) => result,
        };
        let _ = self.unlock().await;
        result
    }

    /// Releases this acquisition, and no other. One that was already lost is no error.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// # let session = store.session(Duration::from_secs(10)).await?;
    /// session.lock("/locks/report").await?.unlock().await?;
    /// assert!(session.try_lock("/locks/report").await?.is_some());
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If etcd cannot be reached by the deadline. The release then goes on in the background.
    /// If etcd keeps refusing it, the session is ended, so that the lock is not held for ever.
    ///
    /// # Cancel safety
    /// If the future is dropped, the release goes on in the background.
    pub async fn unlock(self) -> Result<(), Error> {
        self.0.leave().await
    }

    fn fenced(&self) -> Error {
        not_executed(
            ErrorKind::Fenced,
            format!(
                "the guard is lost: its key {} is gone, or its session has ended",
                Literal(&self.0.leased_key.key)
            ),
        )
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Guard({}, token {})", Literal(self.key()), self.token())
    }
}
