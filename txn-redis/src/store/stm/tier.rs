//! A queue for eight of the pool's connections, and what their recent requests say about a wait.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};
use txn_core::error::{Error, ErrorKind, SetOutcome, not_executed};
use txn_core::retry::{Budget, after};
use txn_core::task::sync::locked;

/// How many calls of one tier run at once.
const SIZE: usize = 8;

/// How long a full tier may send nothing before its waiters give up on it.
const PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct Tier {
    permits: Arc<Semaphore>,
    activity: Mutex<Activity>,
}

struct Activity {
    /// When a call last entered, or a request last began or ended.
    moved: Instant,
    /// How many requests are waiting for a reply.
    pending: usize,
    /// When a request last got a reply.
    answered: Option<Instant>,
    /// The last failure to reach Redis, unless a reply has come since.
    outage: Option<Error>,
}

/// Counts a request as pending until it ends or is dropped.
struct Pending<'a>(&'a Tier);

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let mut activity = locked(&self.0.activity);
        activity.pending -= 1;
        activity.moved = Instant::now();
    }
}

impl Tier {
    pub(crate) fn new() -> Tier {
        Tier {
            permits: Arc::new(Semaphore::new(SIZE)),
            activity: Mutex::new(Activity {
                moved: Instant::now(),
                pending: 0,
                answered: None,
                outage: None,
            }),
        }
    }

    /// Waits for a place, first come, first served, for a call that `began` at that moment.
    /// Gives `None` if the calls that have the places are stuck.
    pub(crate) async fn enter(
        &self,
        began: Instant,
        budget: &Budget,
    ) -> Result<Option<OwnedSemaphorePermit>, Error> {
        let mut permit = pin!(Arc::clone(&self.permits).acquire_owned());
        loop {
            // A request may end at any moment, and that shortens the time left.
            let look_again = after(self.until_stuck(budget).min(PATIENCE)).min(budget.deadline);
            if let Ok(permit) = timeout_at(look_again, &mut permit).await {
                locked(&self.activity).moved = Instant::now();
                return Ok(permit.ok());
            }
            if Instant::now() >= budget.deadline {
                let busy =
                    "other `stm` calls on this store kept its connections busy until the deadline";
                return Err(self
                    .outage(began)
                    .unwrap_or_else(|| not_executed(ErrorKind::Contended, busy)));
            }
            if self.until_stuck(budget).is_zero() {
                return Ok(None);
            }
        }
    }

    /// How long until the tier counts as stuck, if nothing moves before. More connections would not help
    /// calls that wait for Redis, so a pending request gets its whole timeout first.
    fn until_stuck(&self, budget: &Budget) -> Duration {
        let activity = locked(&self.activity);
        let allowed = match activity.pending {
            0 => PATIENCE,
            _ => PATIENCE.saturating_add(budget.timeout),
        };
        allowed.saturating_sub(activity.moved.elapsed())
    }

    /// Runs `request`, and notes how it went.
    pub(crate) async fn observe<T>(
        &self,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let _pending = {
            let mut activity = locked(&self.activity);
            activity.pending += 1;
            activity.moved = Instant::now();
            Pending(self)
        };
        let result = request.await;
        let mut activity = locked(&self.activity);
        match &result {
            Err(error) if error.is_transient() => activity.outage = Some(error.clone()),
            _ => (activity.answered, activity.outage) = (Some(Instant::now()), None),
        }
        result
    }

    /// The error for a call that `began` at that moment and waited in vain, if Redis is to blame.
    fn outage(&self, began: Instant) -> Option<Error> {
        let activity = locked(&self.activity);
        let is_silent = activity.pending > 0
            && activity
                .answered
                .is_none_or(|answered| answered < began || answered.elapsed() >= PATIENCE);
        let silence = || {
            not_executed(
                ErrorKind::Timeout,
                "Redis did not answer the calls ahead of this one by the deadline",
            )
        };
        activity
            .outage
            .clone()
            .map(Error::into_not_executed)
            .or_else(|| is_silent.then(silence))
    }
}
