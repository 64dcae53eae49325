//! Keeps something with a time to live alive, and knows when it can no longer be counted on.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::error::Error;
use crate::retry::after;
use crate::task::background::in_background;
use crate::task::sync::Signal;
use crate::trace;

/// The longest wait for a renewal's answer before another is sent beside it.
const MAX_RETRY: Duration = Duration::from_millis(500);

/// The server's answer to one renewal.
pub enum Renewal {
    /// The time to live has started anew.
    Confirmed,
    /// The server no longer has it.
    Gone,
}

/// Why something is no longer kept alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// The server no longer has it.
    Gone,
    /// No renewal was confirmed for a whole time to live. The server may still have it.
    Unconfirmed,
    /// Its owner has closed it, and the server has not yet confirmed the release.
    Closed,
    /// Its owner was dropped, or the runtime that renewed it has shut down.
    Abandoned,
}

#[derive(Clone, Copy)]
enum Phase {
    /// Until that moment, unless a renewal is confirmed before it.
    Live(Instant),
    Lost(Loss),
    /// The server has confirmed the release.
    Released,
}

type Release = dyn Fn() -> BoxFuture<'static, Result<(), Error>> + Send + Sync;

/// Owns the task that renews. Dropping it releases in the background.
pub struct KeepAlive {
    liveness: Abandon,
    release: Arc<Release>,
    runtime: Handle,
}

/// Tells when a [`KeepAlive`] has ended, without keeping it alive.
#[derive(Clone)]
pub struct Liveness(Arc<Signal<Phase>>);

/// Ends a liveness when it is dropped.
struct Abandon(Liveness);

impl Drop for Abandon {
    fn drop(&mut self) {
        self.0.end(Loss::Abandoned);
    }
}

impl KeepAlive {
    /// Starts to renew a lease or the like. Its `ttl` counts from `sent`, when the request that made it
    /// was sent. However the renewing ends, `release` is tried.
    pub fn start<F, R>(
        ttl: Duration,
        sent: Instant,
        renew: impl FnMut() -> F + Send + 'static,
        release: impl Fn() -> R + Send + Sync + 'static,
    ) -> KeepAlive
    where
        F: Future<Output = Result<Renewal, Error>> + Send + 'static,
        R: Future<Output = Result<(), Error>> + Send + 'static,
    {
        let liveness = Liveness(Arc::new(Signal::new(Phase::Live(sent + ttl))));
        let release: Arc<Release> = Arc::new(move || Box::pin(release()));
        let (running, release_in_task) = (Abandon(liveness.clone()), Arc::clone(&release));
        tokio::spawn(async move {
            let liveness = &running.0;
            tokio::select! {
                biased;
                _ = liveness.lost() => {}
                () = renew_until_gone(ttl, sent, renew, liveness) => liveness.end(Loss::Gone),
            }
            if liveness.loss() != Some(Loss::Closed) {
                let _ = liveness.release(&*release_in_task).await;
            }
        });
        KeepAlive {
            liveness: Abandon(liveness),
            release,
            runtime: Handle::current(),
        }
    }

    /// Its end, by loss or by `close`.
    pub fn liveness(&self) -> &Liveness {
        &self.liveness.0
    }

    /// The runtime that renews.
    pub fn runtime(&self) -> &Handle {
        &self.runtime
    }

    /// Stops renewing, and releases. Only a success is remembered, so a second call tries again.
    pub async fn close(&self) -> Result<(), Error> {
        let (liveness, release) = (self.liveness().clone(), Arc::clone(&self.release));
        liveness.end(Loss::Closed);
        in_background(
            &self.runtime,
            async move { liveness.release(&*release).await },
        )
        .await
    }
}

impl Liveness {
    /// Why it has ended, if it has. The clock is asked, so this does not wait for any task.
    pub fn loss(&self) -> Option<Loss> {
        let phase = *self.0.lock();
        match phase {
            Phase::Live(until) if Instant::now() < until => None,
            Phase::Live(_) => {
                self.change(|until| {
                    (Instant::now() >= until).then_some(Phase::Lost(Loss::Unconfirmed))
                });
                self.loss()
            }
            Phase::Lost(loss) => Some(loss),
            Phase::Released => Some(Loss::Gone),
        }
    }

    /// Waits for the end. The renewing task's runtime may be idle, so a caller that has a runtime
    /// uses a timer of its own.
    pub async fn lost(&self) -> Loss {
        let mut woken = pin!(async {
            while self.loss().is_none() {
                let Phase::Live(until) = *self.0.lock() else {
                    return;
                };
                let ended = self
                    .0
                    .wait_for(|phase| (!matches!(phase, Phase::Live(_))).then_some(()));
                if Handle::try_current().is_ok() {
                    let _ = timeout_at(until, ended).await;
                } else {
                    ended.await;
                }
            }
        });
        // After a pause of the process, the clock knows before any timer has fired.
        poll_fn(|cx| match self.loss() {
            Some(loss) => Poll::Ready(loss),
            None => woken
                .as_mut()
                .poll(cx)
                .map(|()| self.loss().unwrap_or(Loss::Abandoned)),
        })
        .await
    }

    /// Waits until the server has confirmed the release.
    pub async fn released(&self) {
        self.0
            .wait_for(|phase| matches!(phase, Phase::Released).then_some(()))
            .await;
    }

    fn end(&self, loss: Loss) {
        self.change(|_| Some(Phase::Lost(loss)));
    }

    /// Changes a live phase under its lock, so that nothing revives what was seen to end.
    fn change(&self, next: impl FnOnce(Instant) -> Option<Phase>) {
        let ended = self.0.update(|phase| {
            let Phase::Live(until) = *phase else {
                return None;
            };
            *phase = next(until)?;
            if let Phase::Lost(loss) = *phase {
                Some(loss)
            } else {
                None
            }
        });
        match ended {
            Some(Loss::Gone) => trace::lost("the server no longer has it"),
            Some(Loss::Unconfirmed) => trace::lost("no renewal was confirmed within its ttl"),
            Some(Loss::Closed) => trace::ended("it was closed"),
            Some(Loss::Abandoned) => trace::ended("it was dropped, or its runtime shut down"),
            None => {}
        }
    }

    async fn release(&self, release: &Release) -> Result<(), Error> {
        if !matches!(*self.0.lock(), Phase::Released) {
            release().await?;
            self.0.update(|phase| *phase = Phase::Released);
        }
        Ok(())
    }
}

/// Renews until the server says that it is gone. We count each `ttl` from when its renewal was sent.
/// The server counts from later, so we give it up before the server does.
async fn renew_until_gone<F: Future<Output = Result<Renewal, Error>> + Send + 'static>(
    ttl: Duration,
    mut confirmed: Instant,
    mut renew: impl FnMut() -> F,
    liveness: &Liveness,
) {
    // Renewals overlap, because one that went to a silent member may not fail in time to try another.
    let mut pending = JoinSet::<(Instant, Result<Renewal, Error>)>::new();
    let mut next = confirmed + ttl / 3;
    loop {
        tokio::select! {
            biased;
            Some(Ok((sent, answer))) = pending.join_next() => match answer {
                Ok(Renewal::Confirmed) => {
                    confirmed = confirmed.max(sent);
                    liveness.change(|until| (Instant::now() < until).then_some(Phase::Live(confirmed + ttl)));
                    next = confirmed + ttl / 3;
                }
                Ok(Renewal::Gone) => return,
                Err(error) => trace::renewal_failed(&error),
            },
            () = sleep_until(next) => {
                let (sent, answer) = (Instant::now(), renew());
                pending.spawn(async move { (sent, answer.await) });
                next = after((ttl / 8).min(MAX_RETRY));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use tokio::time::{sleep, timeout};

    use super::*;
    use crate::error::timed_out;

    const TTL: Duration = Duration::from_secs(9);

    fn kept<F>(renew: impl FnMut() -> F + Send + 'static) -> KeepAlive
    where
        F: Future<Output = Result<Renewal, Error>> + Send + 'static,
    {
        KeepAlive::start(TTL, Instant::now(), renew, pending)
    }

    #[tokio::test(start_paused = true)]
    async fn it_lives_while_some_renewals_are_confirmed() {
        let mut renewals = 0;
        let keep_alive = kept(move || {
            renewals += 1;
            let is_answered = renewals % 5 == 0;
            async move {
                if is_answered {
                    Ok(Renewal::Confirmed)
                } else {
                    pending().await
                }
            }
        });
        assert!(
            timeout(100 * TTL, keep_alive.liveness().lost())
                .await
                .is_err()
        );
    }

    #[tokio::test(start_paused = true)]
    async fn it_is_lost_at_the_first_renewal_that_finds_it_gone() {
        let (keep_alive, began) = (kept(|| ready(Ok(Renewal::Gone))), Instant::now());
        assert_eq!(
            (keep_alive.liveness().lost().await, began.elapsed()),
            (Loss::Gone, TTL / 3)
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_late_confirmation_does_not_bring_it_back() {
        let confirm_late = || async {
            sleep(TTL).await;
            Ok(Renewal::Confirmed)
        };
        let (keep_alive, began) = (kept(confirm_late), Instant::now());
        assert_eq!(
            (keep_alive.liveness().lost().await, began.elapsed()),
            (Loss::Unconfirmed, TTL)
        );
        sleep(TTL).await;
        assert_eq!(keep_alive.liveness().loss(), Some(Loss::Unconfirmed));
    }

    #[tokio::test(start_paused = true)]
    async fn a_failed_close_is_tried_again_and_a_successful_one_is_not() {
        let releases = Arc::new(AtomicUsize::new(0));
        let counted = Arc::clone(&releases);
        let release = move || {
            ready(if counted.fetch_add(1, Relaxed) == 0 {
                Err(timed_out(TTL))
            } else {
                Ok(())
            })
        };
        let keep_alive = KeepAlive::start(TTL, Instant::now(), pending, release);
        assert!(keep_alive.close().await.is_err());
        assert!(keep_alive.close().await.is_ok() && keep_alive.close().await.is_ok());
        assert_eq!(releases.load(Relaxed), 2);
    }
}
