//! Waiting calls on one key, applied in order and written once. `Counter` always works so, and
//! `update` does under batching.
//!
//! The calls of one round make a *run*. Each is given the value that the one before it left, and
//! only the last value is written, in one compare-and-swap. If that is refused, the run is applied
//! again. Nobody is answered before the swap has gone through.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};
use txn_core::error::{Error, ErrorKind, Outcome};
use txn_core::retry::activity::Patience;
use txn_core::retry::{Attempts, Budget};
use txn_core::task::background::catch_panic;
use txn_core::task::sync::locked;
use txn_core::trace::Span;
use txn_core::turns::KeyTurns;

use super::add::Add;
use super::cas::{Cas, Change, Memo, SHORT_VALUE};
use super::key_state::KeyState;
use crate::send::call::Call;
use crate::send::combiner::{Combiner, WorkerSlot};
use crate::send::sender::Sender;

/// How many idle keys a store remembers the value of, which saves each a read.
const MAX_IDLE: usize = 1024;

/// The calls of one store that change single keys.
#[derive(Default)]
pub(crate) struct CombinedCalls {
    /// Runs and lone updates take turns on a key, whatever the settings of their stores.
    pub(super) turns: Arc<KeyTurns<Memo>>,
    waiting: Combiner<Arc<[u8]>, Member>,
    idle: Mutex<HashMap<Arc<[u8]>, Memo>>,
}

impl CombinedCalls {
    /// The runs of a store with other settings, whose calls must not be combined with these.
    pub(crate) fn with_same_turns(&self) -> CombinedCalls {
        CombinedCalls {
            turns: Arc::clone(&self.turns),
            ..CombinedCalls::default()
        }
    }

    /// How many keys have calls under way.
    pub(crate) fn in_use(&self) -> usize {
        self.waiting.in_use() + self.turns.in_use()
    }
}

/// One call in a run.
pub(super) struct Member {
    pub(super) budget: Budget,
    pub(super) kind: Kind,
}

pub(super) enum Kind {
    Add(Add),
    /// An `update`, whose closure stays with its caller. It may borrow, and need not be `Send`.
    Update(mpsc::UnboundedSender<Message>),
}

/// What a run tells an `update`.
pub(super) enum Message {
    /// Apply your closure to this.
    Apply(KeyState, oneshot::Sender<Change>),
    /// What became of the swap that your latest change was part of.
    Ended(Result<(), Error>),
    /// Nothing of yours has been written. Go on by yourself.
    Dismissed,
}

/// Adds a call to the next run on the full key `key`.
pub(super) fn join(
    sender: &Arc<Sender>,
    combined: &Arc<CombinedCalls>,
    key: &Arc<[u8]>,
    member: Member,
) {
    if let Some(worker_slot) = combined.waiting.join(Arc::clone(key), member) {
        let memo = locked(&combined.idle).remove(key).unwrap_or_default();
        let worker = Worker {
            sender: Arc::clone(sender),
            combined: Arc::clone(combined),
            key: Arc::clone(key),
            worker_slot,
            memo,
            members: Vec::new(),
            in_run: 0,
        };
        tokio::spawn(worker.serve());
    }
}

impl Member {
    fn is_gone(&self) -> bool {
        match &self.kind {
            Kind::Add(add) => add.is_gone(),
            Kind::Update(caller) => caller.is_closed(),
        }
    }

    /// What this call makes of `seen`. `None` if it has left, or does not answer in time.
    async fn apply(
        &mut self,
        key: &[u8],
        seen: &KeyState,
        patience: &mut Patience,
    ) -> Option<Change> {
        match &mut self.kind {
            Kind::Add(add) => Some(add.apply(key, seen)),
            Kind::Update(caller) => {
                let (reply, change) = oneshot::channel();
                caller.send(Message::Apply(seen.clone(), reply)).ok()?;
                let answer = timeout(patience.limit(), change).await;
                if answer.is_err() {
                    patience.note_hang();
                }
                answer.ok()?.ok()
            }
        }
    }

    fn end(self, result: Result<(), Error>) {
        match self.kind {
            Kind::Add(add) => add.end(result),
            Kind::Update(caller) => drop(caller.send(Message::Ended(result))),
        }
    }

    /// Sends an `update` off to try by itself. An add cannot run alone, so it is returned.
    fn dismiss(self) -> Option<Member> {
        let Kind::Update(caller) = &self.kind else {
            return Some(self);
        };
        let _ = caller.send(Message::Dismissed);
        None
    }
}

/// The task that serves one key until no call is waiting.
struct Worker {
    sender: Arc<Sender>,
    combined: Arc<CombinedCalls>,
    key: Arc<[u8]>,
    worker_slot: WorkerSlot<Arc<[u8]>, Member>,
    memo: Memo,
    /// The calls that have been collected, oldest first.
    members: Vec<Member>,
    /// How many of them are in the latest run.
    in_run: usize,
}

impl Worker {
    async fn serve(mut self) {
        while self.worker_slot.next_round().await {
            self.collect();
            let Some(oldest) = self.members.first() else {
                self.worker_slot.end_round(|| false);
                continue;
            };
            let call = Call::with_budget(&self.sender, oldest.budget.clone().for_queue());
            let span = if matches!(oldest.kind, Kind::Add(_)) {
                Span::add()
            } else {
                Span::update()
            };
            let mut attempts = Attempts::default();
            let result = span
                .around(catch_panic(self.swap(&call, &mut attempts)))
                .await;
            span.count("adds", self.in_run);
            span.end(attempts.made(), &result);
            self.answer(result, call.budget.deadline);
        }
    }

    fn collect(&mut self) {
        self.worker_slot.collect(&mut self.members);
        self.members.retain(|member| !member.is_gone());
        self.in_run = self.members.len();
    }

    async fn swap(&mut self, call: &Call, attempts: &mut Attempts) -> Result<(), Error> {
        let key = Arc::clone(&self.key);
        let turns = Arc::clone(&self.combined.turns);
        let mut permit = turns.acquire(&key, &call.budget).await?;
        // A call that has one attempt must not spend it on a value that may be old.
        if permit.state.written.is_none() && !call.budget.is_spent() {
            permit.state = std::mem::take(&mut self.memo);
        }
        let mut swap = Cas::begin(call, &key, &mut permit, attempts).await?;
        loop {
            let seen = swap.basis().await?.clone();
            let change = self.apply_run(seen).await;
            if swap.commit(change).await?.is_break() {
                break;
            }
        }
        self.memo = permit.state.clone();
        Ok(())
    }

    /// Applies the calls in order, and returns the one change that stands for them all.
    async fn apply_run(&mut self, mut seen: KeyState) -> Change {
        self.collect();
        self.in_run = 0;
        let (mut has_put, mut patience) = (false, Patience::default());
        while let Some(member) = self.members.get_mut(self.in_run) {
            let Some(change) = member.apply(&self.key, &seen, &mut patience).await else {
                self.members.remove(self.in_run).dismiss();
                continue;
            };
            self.in_run += 1;
            match change {
                Change::Put(value) => (seen.value, has_put) = (Some(value), true),
                // A delete would hide the earlier puts from etcd's quota check, so it goes in the next run.
                Change::Delete if has_put => {
                    self.in_run -= 1;
                    break;
                }
                // A put after it would make a new key, with no lease. One write cannot do both.
                Change::Delete => return Change::Delete,
                Change::Keep => {}
            }
        }
        seen.value
            .filter(|_| has_put)
            .map_or(Change::Keep, Change::Put)
    }

    /// Answers the calls that `result` concerns. The others stay for the next round.
    fn answer(&mut self, result: Result<(), Error>, deadline: Instant) {
        let refusal = result
            .as_ref()
            .err()
            .filter(|error| error.outcome() == Outcome::NotExecuted);
        let is_out_of_time = refusal
            .is_some_and(|error| error.is_transient() || error.kind() == ErrorKind::Contended);
        let may_be_ones_fault = refusal.is_some() && !is_out_of_time && self.in_run > 1;
        let cutoff = deadline.max(Instant::now());
        let ended = if is_out_of_time {
            self.members
                .iter()
                .take_while(|member| member.budget.deadline <= cutoff)
                .count()
        } else {
            self.in_run
        };
        // A restore can repeat a revision, so an old value is safe to keep only if the swap also
        // compares its bytes. It does that only for short values.
        let is_short = |seen: &KeyState| {
            seen.value
                .as_ref()
                .is_none_or(|value| value.len() <= SHORT_VALUE)
        };
        self.worker_slot.end_round(|| {
            for member in self.members.drain(..ended) {
                if let Some(member) = if may_be_ones_fault {
                    member.dismiss()
                } else {
                    Some(member)
                } {
                    member.end(result.clone());
                }
            }
            if self.memo.written.as_ref().is_some_and(is_short) {
                let mut idle = locked(&self.combined.idle);
                if idle.len() == MAX_IDLE {
                    idle.clear();
                }
                idle.insert(Arc::clone(&self.key), self.memo.clone());
            }
            !self.members.is_empty()
        });
    }
}
