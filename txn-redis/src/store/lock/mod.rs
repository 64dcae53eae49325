//! A lock: a key with a TTL, whose value names the one acquisition that holds it.

mod claim;
mod requests;

use std::fmt;
use std::time::Duration;

use txn_core::error::Error;
use txn_core::keep_alive::KeepAlive;
use txn_core::key::AsKey;
use txn_core::printing::Literal;
use txn_core::retry::Backoff;

use claim::Claim;
use requests::Lock;

use super::Store;
use crate::cond;
use crate::cond::Cond;

/// A held lock, which renews itself. Dropping it releases in the background.
///
/// A process can be paused past the TTL at any moment, so having a guard proves nothing by itself.
/// Fence each write with [`held`](Guard::held), or pass [`token`](Guard::token) to the other system.
#[must_use = "the lock is released as soon as the guard is dropped"]
pub struct Guard {
    name: Vec<u8>,
    owner: String,
    token: u64,
    keep_alive: KeepAlive,
}

impl Store {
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
    /// # let mut conn = server.conn().await;
    /// let guard = store.lock("locks:report", Duration::from_secs(10)).await?;
    /// assert!(txn! { if guard.held() => put "report" = "done" }.commit(&mut conn).await?.succeeded());
    /// guard.unlock().await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    /// If the future is dropped, a lock that it has taken is released in the background.
    pub async fn lock(&self, name: impl AsKey, ttl: Duration) -> Result<Guard, Error> {
        let claim = Claim::new(Lock::new(self, &name, ttl)?);
        let mut backoff = Backoff::POLL;
        loop {
            if let Some(guard) = claim.acquire().await? {
                return Ok(guard);
            }
            backoff.pause().await;
        }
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
        let claim = Claim::new(Lock::new(self, &name, ttl)?);
        claim.acquire().await
    }
}

impl Guard {
    /// A condition that holds while this acquisition does: `txn! { if guard.held() => … }`.
    /// Once it is false, it stays false, unless the server goes back to older data.
    pub fn held(&self) -> Cond {
        cond! { self.name value == self.owner }
    }

    /// A number that is greater for each later holder of this lock.
    pub fn token(&self) -> u64 {
        self.token
    }

    /// Waits until the lock can no longer be counted on: a renewal found it gone, or the TTL has
    /// passed since the last confirmed renewal was sent.
    ///
    /// # Cancel safety
    /// Dropping the future changes nothing, so it can stand in a `select!` loop.
    pub async fn lost(&self) {
        self.keep_alive.liveness().lost().await;
    }

    /// Releases this acquisition, and no other. One that was already lost is no error.
    ///
    /// # Errors
    /// If Redis cannot be reached by the deadline. The lock then expires.
    ///
    /// # Cancel safety
    /// If the future is dropped, the release goes on in the background.
    pub async fn unlock(self) -> Result<(), Error> {
        self.keep_alive.close().await
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Guard({}, token {})", Literal(&self.name), self.token)
    }
}
