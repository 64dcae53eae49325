//! Every schedule for pausing after a try that has failed.

use std::time::Duration;

use tokio::time::Instant;

/// The moment `duration` from now. `Duration::MAX` would overflow the clock, and means "never".
pub fn after(duration: Duration) -> Instant {
    Instant::now() + duration.min(Duration::from_secs(1 << 30))
}

/// Random pauses, under a limit that doubles with each.
#[derive(Clone, Copy)]
pub struct Backoff {
    shortest: Duration,
    /// The limit of the next pause.
    limit: Duration,
    longest: Duration,
}

impl Backoff {
    /// After a loop has lost to another writer. A longer pause would favour newcomers over those who
    /// have waited.
    pub const CONFLICT: Backoff = Backoff::millis(0, 2, 16);

    /// Between looks at something that is about to change, such as a lock on Redis.
    pub const POLL: Backoff = Backoff::millis(0, 2, 50);

    /// After a request, a stream or a connection has failed. Another server is probably up.
    pub const RESEND: Backoff = Backoff::millis(0, 1, 250);

    /// After a whole call has failed, in a task that tries for ever. See [`pause_after_failure`].
    const OUTAGE: Backoff = Backoff::millis(50, 300, 300);

    /// Before a new connection, if the last one never answered.
    pub const RECONNECT: Backoff = Backoff::millis(50, 50, 50);

    /// Between the probes of a member that is down.
    pub const PROBE: Backoff = Backoff::millis(100, 200, 1000);

    /// After the server has refused a task that tries for ever. A permission may yet be granted.
    pub const REFUSAL: Backoff = Backoff::millis(250, 500, 5000);

    /// Between looks for the key of a request that may arrive late. The caller sets the longest.
    pub const LATE_ARRIVAL: Backoff = Backoff::millis(50, 100, u64::MAX);

    const fn millis(shortest: u64, first_limit: u64, longest: u64) -> Backoff {
        Backoff {
            shortest: Duration::from_millis(shortest),
            limit: Duration::from_millis(first_limit),
            longest: Duration::from_millis(longest),
        }
    }

    /// The length of the next pause.
    pub fn next_pause(&mut self) -> Duration {
        let pause = self.shortest + (self.limit - self.shortest).mul_f64(fastrand::f64());
        self.limit = (2 * self.limit).min(self.longest);
        pause
    }

    /// The length of one pause on its own.
    pub fn first_pause(mut self) -> Duration {
        self.next_pause()
    }

    /// Sleeps for the next pause.
    pub async fn pause(&mut self) {
        tokio::time::sleep(self.next_pause()).await;
    }
}

/// The pause of a task that tries for ever, after a failure that may pass. It does not grow.
pub async fn pause_after_failure() {
    tokio::time::sleep(Backoff::OUTAGE.first_pause()).await;
}
