//! A queue for eight of the pool's connections.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};
use txn_core::error::Error;
use txn_core::retry::activity::{Activity, PATIENCE};
use txn_core::retry::{Budget, after};

/// How many calls of one tier run at once.
const SIZE: usize = 8;

pub(crate) struct Tier {
    permits: Arc<Semaphore>,
    /// Of the calls that have the places.
    activity: Activity,
}

impl Tier {
    pub(crate) fn new() -> Tier {
        Tier {
            permits: Arc::new(Semaphore::new(SIZE)),
            activity: Activity::default(),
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
                // A call that enters shows that the tier is not stuck.
                drop(self.activity.pause());
                return Ok(permit.ok());
            }
            if budget.is_spent() {
                let ahead = "other `stm` calls that have the store's Redis connections";
                return Err(self.activity.report().why_late(began, ahead));
            }
            if self.until_stuck(budget).is_zero() {
                return Ok(None);
            }
        }
    }

    /// How long until the tier counts as stuck, if nothing moves before. More connections would not help
    /// calls that wait for Redis, so a pending request gets its whole timeout first.
    fn until_stuck(&self, budget: &Budget) -> Duration {
        let report = self.activity.report();
        let allowed = match report.requests {
            0 => PATIENCE,
            _ => PATIENCE.saturating_add(budget.timeout),
        };
        allowed.saturating_sub(report.changed.map_or(Duration::ZERO, |at| at.elapsed()))
    }

    /// Runs `request`, and notes how it went.
    pub(crate) async fn observe<T>(
        &self,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        self.activity.observe(request).await
    }
}
