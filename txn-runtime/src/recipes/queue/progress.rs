//! What this process knows of how a claim has ended.

use std::sync::{Arc, Weak};

use txn_core::error::{Error, ErrorKind, Outcome, SetOutcome, not_executed};
use txn_core::printing::Literal;
use txn_core::task::sync::Signal;

use super::requests::Ending;
use crate::meters;
use crate::recipes::leased_key::LeasedKey;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Status {
    #[default]
    Held,
    /// A call of ours has ended it.
    Settled,
    /// It is gone, and no reply has said that this was our doing.
    Lost,
}

/// The calls that settle a job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verb {
    Ack,
    AckWith,
    TxAck,
    Fail,
    Bury,
    RetryAfter,
}

impl Verb {
    pub(super) fn name(self) -> &'static str {
        match self {
            Verb::Ack => "ack",
            Verb::AckWith => "ack_with",
            Verb::TxAck => "tx.ack",
            Verb::Fail => "fail",
            Verb::Bury => "bury",
            Verb::RetryAfter => "retry_after",
        }
    }
}

#[derive(Default)]
struct Record {
    status: Status,
    under_way: usize,
    /// Whether a call that is over has settled the job, or may have.
    may_have_settled: bool,
    latest: Option<Verb>,
}

/// Clones share the record.
#[derive(Clone)]
pub(super) struct Progress {
    record: Arc<Signal<Record>>,
    leased_key: Weak<LeasedKey>,
}

impl Progress {
    pub(super) fn of(leased_key: &Arc<LeasedKey>) -> Progress {
        Progress {
            record: Arc::default(),
            leased_key: Arc::downgrade(leased_key),
        }
    }

    pub(super) fn status(&self) -> Status {
        self.record.lock().status
    }

    /// The last call that has set out to settle the job.
    pub(super) fn latest(&self) -> Option<Verb> {
        self.record.lock().latest
    }

    /// Notes that the handler means to settle the job, although it may never send that.
    pub(super) fn note_intent(&self, verb: Verb) {
        self.record.lock().latest = Some(verb);
    }

    /// Begins a call that may settle the job.
    pub(super) fn begin(&self, verb: Verb) -> Settling {
        let mut record = self.record.lock();
        record.under_way += 1;
        record.latest = Some(verb);
        Settling {
            progress: self.clone(),
            may_have_run: true,
        }
    }

    /// Notes the answer to a request that ends the claim if it is held.
    pub(super) fn note_answer(&self, ending: &Ending, was_held: bool) {
        if !was_held {
            return self.note_lost();
        }
        meters::job(ending.label());
        self.record.update(|record| record.status = Status::Settled);
        // If a restore brings the claim back, it is now the sweeper's to remove.
        if let Some(leased_key) = self.leased_key.upgrade() {
            leased_key.note_gone();
        }
    }

    pub(super) fn note_lost(&self) {
        self.record.update(|record| {
            if record.status == Status::Held {
                meters::job("lost");
                record.status = Status::Lost;
            }
        });
    }

    pub(super) async fn ended(&self) {
        let has_ended = |record: &mut Record| (record.status != Status::Held).then_some(());
        self.record.wait_for(has_ended).await;
    }

    /// Waits until no call is under way, and says whether one has settled the job, or may have.
    pub(super) async fn may_have_settled(&self) -> bool {
        let verdict =
            |record: &mut Record| (record.under_way == 0).then_some(record.may_have_settled);
        self.record.wait_for(verdict).await
    }
}

/// A call that is under way. If it is dropped before it is told how it went, it is in doubt.
pub(super) struct Settling {
    progress: Progress,
    may_have_run: bool,
}

impl Settling {
    pub(super) fn settled(self, ending: &Ending) {
        self.progress.note_answer(ending, true);
    }

    pub(super) fn did_nothing(mut self) {
        self.may_have_run = false;
    }

    pub(super) fn failed(mut self, error: Error) -> Error {
        self.may_have_run = error.outcome() != Outcome::NotExecuted;
        error
    }

    /// Notes that the claim on the job at `key` was found gone, and gives the error for that.
    pub(super) fn fenced(mut self, key: &[u8]) -> Error {
        self.may_have_run = false;
        self.progress.note_lost();
        let message = format!("the claim on the job {} is gone", Literal(key));
        let fenced = not_executed(ErrorKind::Fenced, message);
        let record = self.progress.record.lock();
        if record.may_have_settled || record.under_way > 1 {
            let note = "an earlier `ack`, `fail`, `bury` or `retry_after` may have settled it";
            return fenced.with_note(note).into_unknown();
        }
        fenced
    }
}

impl Drop for Settling {
    fn drop(&mut self) {
        self.progress.record.update(|record| {
            record.under_way -= 1;
            record.may_have_settled |= self.may_have_run;
        });
    }
}
