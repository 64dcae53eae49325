//! State that tasks share.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks `mutex`. No user's code runs under our locks, so a panic cannot leave their data half changed.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
