//! `Guard`: a lock that is held.

use std::fmt;

use txn_core::error::Error;
use txn_core::keep_alive::KeepAlive;
use txn_core::printing::Literal;

use crate::cond;
use crate::cond::Cond;

/// A held lock, which renews itself. Dropping it releases in the background.
///
/// A process can be paused past the TTL at any moment, so having a guard proves nothing by itself.
/// Fence each write with [`held`](Guard::held), or pass [`token`](Guard::token) to the other system.
#[must_use = "the lock is released as soon as the guard is dropped"]
pub struct Guard {
    pub(super) name: Vec<u8>,
    pub(super) owner: String,
    pub(super) token: u64,
    pub(super) keep_alive: KeepAlive,
}

impl Guard {
    /// A condition that holds while this acquisition does: `txn! { if guard.held() => … }`.
    /// Once it is false, it stays false, unless the server loses the release.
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
