//! What retry loops and locks need on any server. `txn-redis` shares these.

mod attempts;
mod buffer;
mod keeper;
mod lanes;
mod resend;

pub use attempts::{Attempts, after, jitter};
pub use buffer::{Buffer, Pending};
pub use keeper::{Keeper, Renewal};
pub use lanes::{Lanes, Turns};
pub use resend::{Budget, GRACE, Limits};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks `mutex`. No user's code runs under our locks, so a panic cannot leave their data half changed.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
