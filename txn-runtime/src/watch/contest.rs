//! Waits that have the same condition, and whose writes may each make it false for the others.
//!
//! They try one at a time, since only one can win. A test that fails also answers for all those that
//! were ready to try before it was sent.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use tokio::sync::Mutex;
use txn_core::error::Error;

/// What one look at the store has shown.
pub(crate) enum Look<T> {
    Found(T),
    /// Nothing, as of this revision.
    NothingAt(i64),
    /// Nothing, but it is worth looking again at once.
    Again,
}

#[derive(Default)]
pub(crate) struct Contest {
    looks_begun: AtomicU64,
    /// The number and the revision of the latest look that found nothing. Whoever looks holds the lock.
    last_miss: Mutex<Option<(u64, i64)>>,
}

impl Contest {
    /// Runs `look` after those before it, unless one that began after this call has found nothing.
    pub(crate) async fn enter<T>(
        &self,
        look: impl Future<Output = Result<Look<T>, Error>>,
    ) -> Result<Look<T>, Error> {
        let too_old = self.looks_begun.load(SeqCst);
        let mut last_miss = self.last_miss.lock().await;
        if let Some((_, revision)) = last_miss.filter(|(number, _)| *number > too_old) {
            return Ok(Look::NothingAt(revision));
        }
        let number = self.looks_begun.fetch_add(1, SeqCst) + 1;
        let seen = look.await?;
        if let Look::NothingAt(revision) = seen {
            *last_miss = Some((number, revision));
        }
        Ok(seen)
    }
}
