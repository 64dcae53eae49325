//! What retry loops and locks need on any server. `txn-redis` shares these.

mod attempts;
mod background;
mod buffer;
mod keep_alive;
mod queues;
mod resend;
mod traffic;

pub use attempts::{Attempts, after, jitter};
pub use background::{catch_panic, in_background};
pub use buffer::{Buffer, Pending};
pub use keep_alive::{KeepAlive, Liveness, Loss, Renewal};
pub use queues::{KeyPermit, KeyPermits, KeyQueues};
pub use resend::{Budget, GRACE, Limits, Repeat};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks `mutex`. No user's code runs under our locks, so a panic cannot leave their data half changed.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
