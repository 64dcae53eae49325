//! When a loop tries again, and when it gives up.

use super::backoff::{Backoff, after};
use super::resend::Budget;
use crate::error::{Error, ErrorKind, is_past_deadline, not_executed};

/// Attempts that follow each other with no pause. What a loop has read is stale after a pause, so
/// one that paused after every conflict would never win against one that does not.
const BURST: usize = 3;

/// Counts the attempts of one call.
pub struct Attempts {
    made: usize,
    backoff: Backoff,
}

impl Default for Attempts {
    fn default() -> Attempts {
        Attempts {
            made: 0,
            backoff: Backoff::CONFLICT,
        }
    }
}

impl Attempts {
    /// How many have begun.
    pub fn made(&self) -> usize {
        self.made
    }

    /// Waits until the next attempt may begin. The first always may.
    pub async fn begin(&mut self, budget: &Budget) -> Result<(), Error> {
        if self.made > 0 {
            if self.made.is_multiple_of(BURST) {
                budget.pause_until(after(self.backoff.next_pause())).await;
            }
            if budget.is_spent() {
                return Err(self.contended());
            }
        }
        self.made += 1;
        Ok(())
    }

    /// `error` as the end of the loop. If the deadline stopped a repeated attempt halfway, the
    /// cause is still that the earlier ones lost.
    pub fn explain(&self, error: Error) -> Error {
        if is_past_deadline(&error) && self.made > 1 {
            self.contended()
        } else {
            error
        }
    }

    fn contended(&self) -> Error {
        let plural = if self.made == 1 { "" } else { "s" };
        let message = format!(
            "other writers kept coming first; gave up at the deadline, after {} attempt{plural}",
            self.made
        );
        not_executed(ErrorKind::Contended, message)
    }
}
