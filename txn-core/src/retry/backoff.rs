//! How long to pause after a failure.

use std::time::Duration;

use tokio::time::Instant;

/// The moment `duration` from now. `Duration::MAX` would overflow the clock, and means "never".
pub fn after(duration: Duration) -> Instant {
    Instant::now() + duration.min(Duration::from_secs(1 << 30))
}

/// A random pause of at most `2^round` milliseconds, and at most `max`.
pub fn jitter(round: usize, max: Duration) -> Duration {
    Duration::from_millis(1 << round.min(16))
        .min(max)
        .mul_f64(fastrand::f64())
}

/// The pause of a task that tries for ever, after its latest try has failed.
pub async fn pause_after_failure() {
    tokio::time::sleep(Duration::from_millis(50) + jitter(8, Duration::MAX)).await;
}
