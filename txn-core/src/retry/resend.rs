//! Which requests are sent again, and for how long.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::activity::Activity;
use super::backoff::{Backoff, after};
use crate::error::{Error, Outcome, SetOutcome, past_deadline, timed_out};
use crate::trace;

/// How long past its call's deadline a request may take. Cutting a write short makes it `Unknown`.
const GRACE: Duration = Duration::from_millis(500);

/// Resends that go at once, as the next member is probably up.
const QUICK_RESENDS: usize = 3;

/// Whether a request may run twice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repeat {
    /// A second run does no harm, so it is sent again even if it may have run.
    Idempotent,
    /// It is sent again only if it certainly did not run.
    AtMostOnce,
}

/// How long a store's requests and calls may take.
#[derive(Clone, Copy)]
pub struct Timeouts {
    /// For each request.
    pub timeout: Duration,
    /// For each call.
    pub deadline: Duration,
}

impl Default for Timeouts {
    fn default() -> Timeouts {
        Timeouts {
            timeout: Duration::from_secs(5),
            deadline: Duration::from_secs(30),
        }
    }
}

impl Timeouts {
    /// The time of a call that starts now.
    pub fn start(self) -> Budget {
        Budget {
            timeout: self.timeout,
            deadline: after(self.deadline),
            single_attempt: self.deadline.is_zero(),
            activity: None,
        }
    }
}

/// The time that one call has.
#[derive(Clone)]
pub struct Budget {
    /// For each request.
    pub timeout: Duration,
    /// No request starts after this.
    pub deadline: Instant,
    /// A deadline of zero would allow no request at all, so it means "one attempt" instead.
    single_attempt: bool,
    pub(crate) activity: Option<Arc<Activity>>,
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

    /// For a call that queues on a key. Those behind it can then tell an outage from a hung closure.
    #[must_use]
    pub fn for_queue(self) -> Budget {
        Budget {
            activity: Some(Arc::default()),
            ..self
        }
    }

    /// For the wait while another call makes a request that both need.
    #[must_use]
    pub fn for_shared_request(self) -> Budget {
        Budget {
            deadline: self.wait_limit(),
            ..self
        }
    }

    /// The moment at which a wait for the server should end. One attempt gets one request's time.
    pub fn wait_limit(&self) -> Instant {
        if self.single_attempt {
            after(self.timeout)
        } else {
            self.deadline
        }
    }

    /// Whether the deadline has passed.
    pub fn is_spent(&self) -> bool {
        Instant::now() >= self.deadline
    }

    /// Sleeps until `moment`, or until the deadline if that comes first.
    pub async fn pause_until(&self, moment: Instant) {
        let _counted = self.activity.as_deref().map(Activity::pause);
        sleep_until(moment.min(self.deadline)).await;
    }

    /// Sends one request and waits for its answer, unless the deadline has passed.
    pub async fn once<T>(
        &self,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() && !self.single_attempt {
            // An outage that kept the call in a queue until now says more than the deadline does.
            let outage = self
                .activity
                .as_deref()
                .and_then(|activity| activity.report().outage);
            return Err(outage.map_or_else(past_deadline, Error::into_not_executed));
        }
        let limit = self.timeout.min(left + GRACE);
        let request =
            timeout(limit, request).map(|reply| reply.unwrap_or_else(|_| Err(timed_out(limit))));
        match &self.activity {
            Some(activity) => activity.observe(request).await,
            None => request.await,
        }
    }

    /// Sends until there is an answer, or the deadline passes.
    pub async fn retry<T, F>(&self, repeat: Repeat, mut send: impl FnMut() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        self.retry_recovering(
            repeat,
            || self.once(send()),
            |error, _| std::future::ready(Err(error)),
        )
        .await
    }

    /// Like [`retry`](Self::retry), with a way to get past an error that waiting does not cure.
    ///
    /// Each `attempt` bounds its own requests, with [`once`](Self::once).
    ///
    /// `recover` is given such an error, and the moment at which its request was sent. If it has
    /// removed the cause, it returns the error as `Ok`, and the request is sent again.
    pub async fn retry_recovering<T, F, M>(
        &self,
        repeat: Repeat,
        mut attempt: impl FnMut() -> F,
        mut recover: impl FnMut(Error, Instant) -> M,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
        M: Future<Output = Result<Error, Error>>,
    {
        let mut may_have_run = false;
        let (mut resends, mut backoff) = (0, Backoff::RESEND);
        let error = loop {
            let sent = Instant::now();
            let error = match attempt().await {
                Ok(answer) => return Ok(answer),
                Err(error) if error.is_transient() => error,
                Err(error) => match recover(error, sent).await {
                    Ok(mended) => mended,
                    Err(error) => break error,
                },
            };
            may_have_run |= error.outcome() != Outcome::NotExecuted;
            if may_have_run && repeat == Repeat::AtMostOnce
                || !self.pause_before_resend(resends, &mut backoff).await
            {
                break error;
            }
            resends += 1;
            trace::resend(&error, resends);
        };
        Err(if may_have_run && error.outcome() == Outcome::NotExecuted {
            error.into_unknown()
        } else {
            error
        })
    }

    /// Backs off, and says whether there is still time to send.
    async fn pause_before_resend(&self, resends: usize, backoff: &mut Backoff) -> bool {
        if resends >= QUICK_RESENDS {
            let pause = backoff.next_pause();
            if after(pause) >= self.deadline {
                return false;
            }
            sleep(pause).await;
        }
        !self.is_spent()
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::Repeat::{AtMostOnce, Idempotent};
    use super::*;
    use crate::error::ErrorKind::{self, Auth, Timeout, Unavailable};
    use crate::error::Outcome::{NotExecuted, Unknown};

    type Failure = (ErrorKind, Outcome);

    /// How a request ends whose tries fail as listed and then succeed, and how often it is sent.
    async fn tries(
        budget: Budget,
        repeat: Repeat,
        failures: &[Failure],
    ) -> (Result<(), Failure>, usize) {
        let sent = Cell::new(0);
        let send = || async {
            match failures.get(sent.replace(sent.get() + 1)) {
                Some(&(kind, outcome)) => Err(Error::new(kind, outcome, "as scripted")),
                None => Ok(()),
            }
        };
        let result = budget.retry(repeat, send).await;
        (
            result.map_err(|error| (error.kind(), error.outcome())),
            sent.get(),
        )
    }

    fn budget(deadline: Duration) -> Budget {
        Timeouts {
            deadline,
            ..Timeouts::default()
        }
        .start()
    }

    #[tokio::test(start_paused = true)]
    async fn only_what_did_not_run_or_may_run_twice_is_resent() {
        let run = |repeat, failures| tries(Timeouts::default().start(), repeat, failures);
        assert_eq!(
            run(AtMostOnce, &[(Unavailable, NotExecuted); 9]).await,
            (Ok(()), 10)
        );
        assert_eq!(
            run(AtMostOnce, &[(Timeout, Unknown)]).await,
            (Err((Timeout, Unknown)), 1)
        );
        assert_eq!(run(Idempotent, &[(Timeout, Unknown)]).await, (Ok(()), 2));
        assert_eq!(
            run(Idempotent, &[(Auth, NotExecuted)]).await,
            (Err((Auth, NotExecuted)), 1)
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_refusal_after_a_try_that_may_have_run_is_unknown() {
        let failures = [(Timeout, Unknown), (Auth, NotExecuted)];
        let ended = tries(Timeouts::default().start(), Idempotent, &failures).await;
        assert_eq!(ended, (Err((Auth, Unknown)), 2));
    }

    #[tokio::test(start_paused = true)]
    async fn nothing_is_sent_after_the_deadline_but_zero_allows_one_try() {
        let outage = [(Unavailable, NotExecuted); 1000];
        let (short, began) = (budget(Duration::from_secs(1)), Instant::now());
        assert_eq!(
            tries(short.clone(), AtMostOnce, &outage).await.0,
            Err(outage[0])
        );
        assert!(began.elapsed() <= Duration::from_secs(1));

        sleep(Duration::from_secs(1)).await;
        assert_eq!(
            tries(short, AtMostOnce, &[]).await,
            (Err((Timeout, NotExecuted)), 0)
        );
        assert_eq!(
            tries(budget(Duration::ZERO), AtMostOnce, &outage).await,
            (Err(outage[0]), 1)
        );
    }
}
