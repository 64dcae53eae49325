//! Which requests are sent again, and for how long.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::{after, jitter};
use crate::error::{Error, Outcome, doubtful, is_transient, timed_out};

/// How long past its call's deadline a request may take. Cutting a write short makes it `Unknown`.
pub const GRACE: Duration = Duration::from_millis(500);

/// Resends that go at once, as the next member is probably up.
const QUICK_RESENDS: usize = 3;

/// The longest pause before a later resend.
const MAX_RESEND_PAUSE: Duration = Duration::from_millis(250);

/// A store's settings.
#[derive(Clone, Copy)]
pub struct Limits {
    /// For each request.
    pub timeout: Duration,
    /// For each call.
    pub deadline: Duration,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            timeout: Duration::from_secs(5),
            deadline: Duration::from_secs(30),
        }
    }
}

impl Limits {
    /// The time of a call that starts now.
    pub fn start(self) -> Budget {
        Budget {
            timeout: self.timeout,
            deadline: after(self.deadline),
        }
    }
}

/// The time that one call has.
#[derive(Clone, Copy)]
pub struct Budget {
    /// For each request.
    pub timeout: Duration,
    /// When the call ends.
    pub deadline: Instant,
}

impl Budget {
    /// For a request that makes something live for `ttl`. A later answer would hand it out dead.
    #[must_use]
    pub fn for_ttl(self, ttl: Duration) -> Budget {
        Budget {
            timeout: self.timeout.min(ttl),
            ..self
        }
    }

    /// Waits for one request's answer.
    pub async fn once<T>(
        self,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let limit = self
            .timeout
            .min(self.deadline.saturating_duration_since(Instant::now()) + GRACE);
        timeout(limit, request)
            .await
            .map_err(|_| timed_out(limit))?
    }

    /// Sends until there is an answer, or the deadline passes. Only a request that is `harmless`
    /// when it runs twice is sent again after a try that may have run.
    pub async fn persist<T, F>(
        self,
        harmless: bool,
        mut send: impl FnMut() -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let mut in_doubt = false;
        let mut resends = 0_usize;
        loop {
            let error = match self.once(send()).await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            let refused = error.outcome() == Outcome::NotExecuted;
            let pause = resends
                .checked_sub(QUICK_RESENDS)
                .map(|round| jitter(round, MAX_RESEND_PAUSE));
            if !(is_transient(&error) && (harmless || refused))
                || after(pause.unwrap_or_default()) >= self.deadline
            {
                return Err(if in_doubt && refused {
                    doubtful(error)
                } else {
                    error
                });
            }
            in_doubt |= !refused;
            resends += 1;
            if let Some(pause) = pause {
                sleep(pause).await;
            }
        }
    }
}
