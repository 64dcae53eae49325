//! One acquisition's key: holding it, watching it, and removing it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};

use super::Session;
use crate::backend::etcd_client::lease::Deletion;
use crate::common::background::in_background;
use crate::common::error::{Error, is_transient};
use crate::common::printing::Literal;
use crate::store::call::Call;
use crate::txn::Cond;
use crate::txn::ids::Revision;
use crate::{cond, txn};

/// How often a key is read while it cannot be watched, and the first pause between repeated deletes.
const POLL: Duration = Duration::from_millis(200);

/// How often etcd may refuse a release before the session is ended instead.
const MAX_REFUSALS: usize = 3;

/// How long a watch may be silent before we ask again. A member that is cut off sends nothing.
const RECHECK: Duration = Duration::from_secs(5);

/// A held lock, or a won election. Dropping it releases in the background.
///
/// A process can be paused past its lease at any moment, so having a guard proves nothing by itself.
/// Fence each write with [`held`](Guard::held), or pass [`token`](Guard::token) to the other system.
#[must_use = "the lock is released as soon as the guard is dropped"]
pub struct Guard {
    pub(super) session: Session,
    pub(super) key: Vec<u8>,
    pub(super) token: Revision,
    /// Whether a copy of the request that made the key may still be on its way.
    pub(super) maybe_in_flight: bool,
    pub(super) released: bool,
}

impl Guard {
    /// A condition that holds while this acquisition does: `txn! { if guard.held() => … }`.
    pub fn held(&self) -> Cond {
        cond! { self.key createrev == self.token }
    }

    /// A number that is greater for each later holder of this lock.
    pub fn token(&self) -> Revision {
        self.token
    }

    /// Waits until the lock can no longer be counted on: the session is lost, the key is gone, or
    /// etcd refuses to say.
    pub async fn lost(&self) {
        let gone = async {
            while matches!(
                self.session.wait_deleted(&self.key, self.token).await,
                Ok(true)
            ) {}
        };
        tokio::select! {
            () = self.session.lost() => {}
            () = gone => {}
        }
    }

    /// Releases this acquisition, and no other. One that was already lost is no error.
    ///
    /// # Errors
    /// If etcd cannot be reached by the deadline. The release then goes on in the background.
    /// If etcd keeps refusing it, the session is ended, so that the lock is not held for ever.
    pub async fn unlock(mut self) -> Result<(), Error> {
        in_background(async move { self.release().await }).await
    }

    /// Tries to delete the key. If it may still be there, dropping the guard goes on trying.
    async fn release(&mut self) -> Result<(), Error> {
        let deleted = self.delete().await;
        self.released = deleted.is_ok();
        deleted
    }

    fn delete(&self) -> impl Future<Output = Result<(), Error>> + use<> {
        let (remove, link) = (txn! { delete self.key }, Arc::clone(&self.session.0.link));
        async move { remove.commit(Call::start(&link).repeating()).await }
    }

    /// Deletes the key until it is surely gone, or the session has ended.
    fn release_in_background(&self) {
        let home = &self.session.0.runtime;
        // The session's runtime may be idle, and the caller's may be about to shut down.
        if let Some(current) = Handle::try_current()
            .ok()
            .filter(|current| !self.released && current.id() != home.id())
        {
            current.spawn(self.delete());
        }
        let (link, liveness) = (
            self.session.0.link.clone(),
            self.session.0.keep_alive.liveness().clone(),
        );
        let (remove, maybe_in_flight, released) = (
            txn! { delete self.key },
            self.maybe_in_flight,
            self.released,
        );
        let session = Arc::downgrade(&self.session.0);
        home.spawn(async move {
            let delete = || async { remove.clone().commit(Call::start(&link).repeating()).await };
            let mut last = if released { Ok(()) } else { delete().await };
            // A key that is left, or that a late copy makes anew, would block the lock for as long
            // as the session lives. Doubling pauses bound both that time and the number of deletes.
            let (mut pause, mut refusals) = (POLL, 0);
            while (maybe_in_flight || last.is_err())
                && timeout(pause, liveness.lost()).await.is_err()
            {
                last = delete().await;
                pause = pause.saturating_mul(2);
                // Renewals need no permission, so they would keep the key for ever.
                refusals = if last.as_ref().is_err_and(|error| !is_transient(error)) {
                    refusals + 1
                } else {
                    0
                };
                if refusals == MAX_REFUSALS
                    && let Some(session) = session.upgrade()
                {
                    let _ = session.keep_alive.close().await;
                }
            }
        });
    }
}

impl Session {
    /// Waits until the key that `created` made may have gone. False if it already had.
    pub(super) async fn wait_deleted(&self, key: &[u8], created: Revision) -> Result<bool, Error> {
        let deletion = timeout(
            self.0.link.limits.timeout,
            Deletion::watch(&self.0.client, key),
        )
        .await
        .ok()
        .flatten();
        // Asked once the watch is on, so that no delete falls between the two.
        match txn! { if key createrev == created }
            .commit(Call::start(&self.0.link))
            .await
        {
            Ok(there) if !there.succeeded() => return Ok(false),
            Err(error) if !is_transient(&error) => return Err(error),
            _ => {}
        }
        let watched = match deletion {
            Some(deletion) => timeout(RECHECK, deletion.happens()).await.unwrap_or(true),
            None => false,
        };
        if !watched {
            sleep(POLL).await;
        }
        Ok(true)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if !self.released || self.maybe_in_flight {
            self.release_in_background();
        }
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Guard({}, token {})", Literal(&self.key), self.token)
    }
}
