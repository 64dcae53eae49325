//! How often, and how soon, a job that fails is tried again.

use std::time::Duration;

use super::format::MAX_DELAY;

/// The most that jitter adds to a backoff, as a part of it.
const JITTER: f64 = 0.25;

#[derive(Clone, Copy)]
pub(super) struct Retries {
    pub(super) max_attempts: u64,
    pub(super) first: Duration,
    pub(super) longest: Duration,
}

impl Default for Retries {
    fn default() -> Retries {
        Retries {
            max_attempts: 25,
            first: Duration::from_secs(2),
            longest: Duration::from_secs(600),
        }
    }
}

impl Retries {
    pub(super) fn are_used_up(&self, failures: u64) -> bool {
        failures >= self.max_attempts
    }

    /// The delay after failure number `failures`.
    pub(super) fn backoff(&self, failures: u64) -> Duration {
        let doublings = u32::try_from(failures.saturating_sub(1)).unwrap_or(u32::MAX);
        let doubled = self.first.saturating_mul(2_u32.saturating_pow(doublings));
        let jitter = doubled.mul_f64(JITTER * fastrand::f64());
        doubled
            .saturating_add(jitter)
            .min(self.longest)
            .min(MAX_DELAY)
    }
}
