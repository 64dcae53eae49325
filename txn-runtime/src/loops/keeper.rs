//! Keeps something with a time to live alive, and knows when it can no longer be counted on.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::after;
use crate::error::{Error, runtime_gone};

/// The longest wait for a renewal's answer before another is sent beside it.
const MAX_RETRY: Duration = Duration::from_millis(500);

/// The answer to one renewal.
pub enum Renewal {
    /// The time to live has started anew.
    Confirmed,
    /// The server no longer has it.
    Gone,
    /// There was no answer.
    Failed,
}

#[derive(Clone)]
enum Phase {
    /// Until that moment, unless a renewal is confirmed before it.
    Live(Instant),
    Releasing,
    Released(Result<(), Error>),
}

impl Phase {
    /// Asked under the channel's lock, so that no renewal revives what someone has seen ended.
    fn is_live(&self) -> bool {
        matches!(self, Phase::Live(until) if Instant::now() < *until)
    }
}

/// Owns the task that renews. Dropping it releases in the background.
pub struct Keeper {
    stop: watch::Sender<bool>,
    ending: Ending,
}

/// Tells when a [`Keeper`] has ended, without keeping it alive.
#[derive(Clone)]
pub struct Ending(watch::Receiver<Phase>);

impl Keeper {
    /// Renews what a request `sent` at that moment made. However that ends, `release` runs.
    pub fn start<F: Future<Output = Renewal> + Send + 'static>(
        ttl: Duration,
        sent: Instant,
        renew: impl FnMut() -> F + Send + 'static,
        release: impl Future<Output = Result<(), Error>> + Send + 'static,
    ) -> Keeper {
        let (stop, mut stopped) = watch::channel(false);
        let (phase, ending) = watch::channel(Phase::Live(sent + ttl));
        tokio::spawn(async move {
            tokio::select! {
                () = keep(ttl, sent, renew, &phase) => {}
                _ = stopped.changed() => {}
            }
            phase.send_replace(Phase::Releasing);
            phase.send_replace(Phase::Released(release.await));
        });
        Keeper {
            stop,
            ending: Ending(ending),
        }
    }

    /// Its end, by loss or by `close`.
    pub fn ending(&self) -> &Ending {
        &self.ending
    }

    /// Stops renewing, and waits for the release.
    pub async fn close(&self) -> Result<(), Error> {
        self.stop.send_replace(true);
        let mut phase = self.ending.0.clone();
        match phase
            .wait_for(|phase| matches!(phase, Phase::Released(_)))
            .await
            .as_deref()
        {
            Ok(Phase::Released(result)) => result.clone(),
            _ => Err(runtime_gone()),
        }
    }
}

impl Ending {
    /// Waits for the end. A runtime that shuts down ends the renewals too.
    pub async fn wait(&self) {
        let mut told =
            pin!(async { drop(self.0.clone().wait_for(|phase| !phase.is_live()).await) });
        // After a pause of the process, the clock knows before the renewing task has had its turn.
        poll_fn(|cx| {
            let is_live = self.0.borrow().is_live();
            if is_live {
                told.as_mut().poll(cx)
            } else {
                Poll::Ready(())
            }
        })
        .await;
    }
}

/// Returns on loss. The server's clock starts no earlier than a renewal is sent, so ours starts then.
async fn keep<F: Future<Output = Renewal> + Send + 'static>(
    ttl: Duration,
    mut confirmed: Instant,
    mut renew: impl FnMut() -> F,
    phase: &watch::Sender<Phase>,
) {
    // Renewals overlap, because one that went to a silent member may not fail in time to try another.
    let mut pending = JoinSet::new();
    let mut next = confirmed + ttl / 3;
    loop {
        tokio::select! {
            biased;
            () = sleep_until(confirmed + ttl) => return,
            Some(Ok((sent, answer))) = pending.join_next() => match answer {
                Renewal::Confirmed => {
                    phase.send_if_modified(|phase| {
                        if phase.is_live() {
                            confirmed = confirmed.max(sent);
                            *phase = Phase::Live(confirmed + ttl);
                        }
                        // Nobody waits for this news.
                        false
                    });
                    next = confirmed + ttl / 3;
                }
                Renewal::Gone => return,
                Renewal::Failed => {}
            },
            () = sleep_until(next) => {
                let (sent, answer) = (Instant::now(), renew());
                pending.spawn(async move { (sent, answer.await) });
                next = after((ttl / 8).min(MAX_RETRY));
            }
        }
    }
}
