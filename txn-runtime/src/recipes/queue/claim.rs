//! One claim on a job, from etcd's answer until it has ended.

use std::sync::Arc;
use std::time::Duration;

use txn_core::branch::Branch;
use txn_core::error::{Error, ErrorKind};
use txn_core::task::background::current_or;
use txn_core::task::runtimes::RoamingTask;

use super::format::Reason;
use super::progress::{Progress, Status, Verb};
use super::requests::{ClaimedJob, Ending};
use super::retries::Retries;
use super::shared::SharedQueue;
use crate::live::wait::until_false;
use crate::live::waiter::retry_outages;
use crate::meters;
use crate::recipes::leased_key::LeasedKey;
use crate::txn::ids::Revision;
use crate::txn::output::Entry;

/// How long a job is set aside if it cannot be buried.
const TOO_LARGE_TO_BURY: Duration = Duration::from_secs(3600);

/// Unless it has ended, dropping it ends it in the background.
pub(super) struct Claim {
    pub(super) tenure: Arc<Tenure>,
    pub(super) retries: Retries,
    /// How often the job has failed before.
    pub(super) failures: u64,
    last_reason: Reason,
    /// How the claim ends if it is dropped. `None` counts a failure.
    pub(super) on_drop: Option<Ending>,
    /// If the claim cannot be ended as it should, this still removes its key.
    leased_key: Arc<LeasedKey>,
    watchers: RoamingTask,
}

/// The part of a claim that tasks share. It keeps no session alive.
pub(super) struct Tenure {
    pub(super) queue: Arc<SharedQueue>,
    pub(super) job: ClaimedJob,
    pub(super) progress: Progress,
    /// When the claim was made.
    pub(super) revision: Revision,
    /// How often the backlog had been listed when the job was picked.
    pub(super) listings: u64,
}

impl Claim {
    /// A claim that nobody has been given yet, so that dropping it is no failure.
    pub(super) fn new(
        tenure: Tenure,
        leased_key: Arc<LeasedKey>,
        retries: Retries,
        failed: Option<Entry>,
    ) -> Claim {
        let failed = failed.as_ref();
        Claim {
            tenure: Arc::new(tenure),
            retries,
            failures: failed.map_or(0, |failed| failed.version.get().unsigned_abs()),
            last_reason: Reason::stored(failed.map_or(&[], |failed| &failed.value)),
            on_drop: Some(Ending::RELEASED),
            leased_key,
            watchers: RoamingTask::default(),
        }
    }

    /// Whether this is the job's last attempt, and its last worker died. That may be the job's doing, or
    /// that of another which ran beside it.
    pub(super) fn is_suspect(&self) -> bool {
        self.retries.are_used_up(self.failures + 1) && self.last_reason == Reason::session_ended()
    }

    /// What one more failure leads to.
    pub(super) fn failure(&self, reason: Reason) -> Ending {
        let failures = self.failures + 1;
        if self.retries.are_used_up(failures) {
            return Ending::Dead { reason, failures };
        }
        let delay = self.retries.backoff(failures);
        Ending::Failed { reason, delay }
    }

    /// Ends the claim for a caller who wants to know whether it was still held.
    pub(super) async fn settle(&self, verb: Verb, ending: Ending) -> Result<(), Error> {
        let Tenure {
            queue,
            job,
            progress,
            ..
        } = &*self.tenure;
        let settling = progress.begin(verb);
        let commit = async { queue.context.commit_once_if_on(job.end(&ending)?).await };
        match commit.await {
            Ok(Branch::Then(())) => {
                settling.settled(&ending);
                Ok(())
            }
            Ok(Branch::Else(())) => Err(settling.fenced(&job.entry.key)),
            Err(error) => Err(settling.failed(error)),
        }
    }

    /// Ends the claim, unless it is gone already. After an error, dropping it goes on with that.
    pub(super) async fn finish(&mut self, ending: Ending) -> Result<(), Error> {
        let Tenure {
            queue,
            job,
            progress,
            ..
        } = &*self.tenure;
        if progress.status() != Status::Held {
            return Ok(());
        }
        // The watcher would take this ending for a loss, and ask etcd about it.
        self.watchers.stop();
        let request = job.end(self.on_drop.insert(ending.clone()))?;
        let call = queue.batching.call().idempotent();
        progress.note_answer(&ending, request.commit(call).await?.succeeded());
        Ok(())
    }

    /// Like [`finish`](Self::finish), but it waits through an outage, for as long as the session lives.
    pub(super) async fn finish_while_alive(&mut self, ending: Ending) {
        let session = self.leased_key.session.clone();
        let finish = async {
            while let Ok(None) = retry_outages(self.finish(ending.clone()).await).await {}
        };
        tokio::select! {
            biased;
            () = finish => {}
            () = session.lost() => {}
        }
    }

    /// Gives the job back with no failure, and leaves it to others for a moment.
    pub(super) async fn release(&mut self) -> Result<(), Error> {
        let tenure = Arc::clone(&self.tenure);
        let rest = || {
            tenure
                .queue
                .update(|backlog| backlog.rest(&tenure.job.name))
        };
        if tenure.progress.status() != Status::Held {
            return Ok(());
        }
        // The watch may tell of the release before the reply does.
        rest();
        let released = self.finish(Ending::RELEASED).await;
        rest();
        released
    }

    /// Buries a job that was out of attempts when it was claimed.
    pub(super) async fn bury_unserved(mut self) -> Result<(), Error> {
        let (reason, failures) = (self.last_reason.clone(), self.failures);
        match self.finish(Ending::Dead { reason, failures }).await {
            // Release 0.1 accepted jobs with no room for a reason, and etcd's limit can be lowered.
            // Such a job must not be lost, nor hold up the others.
            Err(error) if error.kind() == ErrorKind::TooLarge => {
                let delay = TOO_LARGE_TO_BURY;
                self.finish(Ending::Returned { delay }).await
            }
            buried => buried,
        }
    }

    /// Waits until the claim can no longer be counted on. The first call starts a task that finds out.
    pub(super) async fn lost(&self) {
        let session = &self.leased_key.session;
        if self.tenure.progress.status() == Status::Held {
            self.watchers.ensure(&current_or(session.runtime()), || {
                let tenure = Arc::clone(&self.tenure);
                move || Arc::clone(&tenure).notice_loss()
            });
        }
        tokio::select! {
            biased;
            () = self.tenure.progress.ended() => {}
            () = session.lost() => {}
        }
    }

    /// Waits until the claim is lost, and never ends if a call of ours may be the cause.
    pub(super) async fn taken_away(&self) {
        self.lost().await;
        if self.tenure.progress.may_have_settled().await {
            std::future::pending().await
        }
    }
}

impl Tenure {
    /// Notes the loss of the claim. While the backlog shows it as held, that costs no request.
    async fn notice_loss(self: Arc<Self>) {
        let (backlog, revision) = (&self.queue.backlog, self.revision.get());
        loop {
            let in_doubt = backlog.wait_for(|view| {
                // After a restore, the backlog may never reach the claim's revision.
                let should_know =
                    view.revision >= revision || view.index.listings() != self.listings;
                (should_know && !view.index.shows_claim(&self.job.name, revision)).then_some(())
            });
            if !matches!(retry_outages(in_doubt.await).await, Ok(None)) {
                break;
            }
        }
        // The reply to a call of ours may be on its way, and would save asking.
        self.progress.may_have_settled().await;
        if self.progress.status() == Status::Held {
            // If etcd refuses to say, the claim cannot be counted on either.
            let _ = until_false(&self.queue.context, &self.job.held()).await;
            self.progress.note_lost();
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // A claim that is lost may have lost only its job key. Dropping `leased_key` removes the other.
        if self.tenure.progress.status() != Status::Held {
            return;
        }
        let dropped = || self.failure(Reason::new("the job was dropped before it was settled"));
        let ending = self.on_drop.clone().unwrap_or_else(dropped);
        let (Tenure { queue, job, .. }, leased_key) = (&*self.tenure, Arc::clone(&self.leased_key));
        meters::job(ending.label());
        if let Ok(request) = job.end(&ending) {
            queue.send_in_background(&self.leased_key.session, &request, move |answer| {
                if answer.succeeded() {
                    leased_key.note_gone();
                }
            });
        }
    }
}
