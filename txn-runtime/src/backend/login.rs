//! Logging in again, when etcd no longer accepts the client's token.
//!
//! A token expires, is forgotten when a member restarts, or is outdated by any change of users or
//! roles. etcd-client's own refresh covers only some of these.

use std::sync::Mutex;

use tokio::time::Instant;

use crate::common::error::{Error, Hint, is_transient};
use crate::common::queues::KeyQueues;
use crate::common::retry::Budget;
use crate::common::sync::locked;

/// The logins of one store. They are slow on purpose, so calls that fail together share one.
#[derive(Default)]
pub(crate) struct Logins {
    queue: KeyQueues<()>,
    latest: Mutex<Option<Instant>>,
}

impl Logins {
    /// Logs in, if that cures `error`, which a request that was `sent` at that moment met.
    ///
    /// `Ok` means that the request is worth sending again. `log_in` says whether it can log in at all.
    pub(crate) async fn mend(
        &self,
        error: Error,
        sent: Instant,
        budget: &Budget,
        log_in: impl Future<Output = Result<bool, Error>>,
    ) -> Result<Error, Error> {
        if error.hint() != Some(Hint::StaleLogin) {
            return Err(error);
        }
        let Ok(_permit) = self.queue.acquire(&[], budget).await else {
            return Err(error);
        };
        if locked(&self.latest).is_some_and(|latest| latest > sent) {
            return Ok(error);
        }
        match budget.once(log_in).await {
            Ok(true) => *locked(&self.latest) = Some(Instant::now()),
            Ok(false) => return Err(error),
            Err(failure) if is_transient(&failure) => {}
            Err(failure) => {
                return Err(error.adding(format_args!(
                    "logging in again failed too: {}",
                    failure.message()
                )));
            }
        }
        Ok(error)
    }
}
