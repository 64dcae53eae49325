//! Serializable transactions that span several round trips.

mod additions;
mod commit;
mod tx;

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::time::Instant;

pub(crate) use additions::Acknowledged;
use commit::Verdict;
pub(crate) use tx::Attempt;
use tx::Snapshot;
pub use tx::{AsLeaseId, Tx};

use txn_core::error::{Error, ErrorKind, is_past_deadline};
use txn_core::retry::Attempts;
use txn_core::trace::Span;
use txn_core::turns::{HeldTurns, KeyTurns};

use super::fairness::Fairness;
use crate::context::Context;
use crate::meters;
use crate::send::call::Call;

/// Where the `stm` calls of one store take turns on their keys.
pub(crate) type StmTurns = KeyTurns<Handover>;

/// What a commit leaves for the next call in each of its queues.
#[derive(Default)]
pub(crate) struct Handover {
    /// What it wrote, which the next call then need not read back.
    snapshot: Option<Arc<Snapshot>>,
    fairness: Fairness,
}

/// Where a call stands with the queues of its keys.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// Its keys are not known yet, so its first attempt runs outside any queue.
    Unqueued,
    /// It queues for the keys that it writes. Calls that only share reads run side by side.
    QueuedForWrites,
    /// An attempt was refused, so it also queues for the keys that it reads.
    QueuedForAll,
}

/// Does the work of `Store::stm`.
pub(crate) async fn stm<T, E: From<Error>>(
    context: &Context,
    turns: &StmTurns,
    body: impl AsyncFnOnce(&mut Tx) -> Result<T, E> + Clone,
) -> Result<T, E> {
    run(context, turns, body, |_| true).await?.0
}

/// Runs `body` until an attempt commits, fails, or gives an answer that is not final. Returns
/// that answer, and its attempt.
pub(crate) async fn run<T, E>(
    context: &Context,
    queues: &StmTurns,
    body: impl AsyncFnOnce(&mut Tx) -> Result<T, E> + Clone,
    is_final: fn(&T) -> bool,
) -> Result<(Result<T, E>, Attempt), Error> {
    context.namespace.check()?;
    let (call, namespace) = (Call::start_loop(&context.sender), &context.namespace);
    let span = Span::stm();
    let mut attempts = Attempts::default();
    let (call, budget, counted, recorded) = (&call, &call.budget, &mut attempts, &span);
    let run = async move {
        let mut permits = HeldTurns::new(queues);
        let (mut stage, mut start, mut first_duration) = (Stage::Unqueued, None, None);
        loop {
            counted.begin(budget).await?;
            let began = Instant::now();
            let mut tx = Tx::new(call.clone(), namespace.clone(), start.take());
            let answer = body.clone()(&mut tx).await;
            let attempt = tx.finish();
            // Another process has to read these keys before it can commit. That takes it as long as
            // our first attempt took, which had nothing handed over.
            let reading = *first_duration.get_or_insert(began.elapsed());
            recorded.count("reads", attempt.reads.keys.len());
            recorded.count("writes", attempt.writes.len());
            match &attempt.failure {
                Some(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::Compacted | ErrorKind::FutureRevision
                    ) =>
                {
                    continue;
                }
                Some(error) if answer.is_ok() || is_past_deadline(error) => {
                    return Err(error.clone());
                }
                _ => {}
            }
            // A snapshot taken during the call is a sound basis for an error, or for a read.
            if !answer.as_ref().is_ok_and(is_final)
                || !attempt.has_writes() && attempt.fences.is_empty()
            {
                return Ok((answer, attempt));
            }

            let waited = permits
                .acquire_all(&attempt.contested(stage), budget)
                .await?;
            for state in permits.states() {
                state.fairness.give_way(budget).await;
            }
            let left = permits
                .states()
                .filter_map(|state| state.snapshot.take())
                .max_by_key(|left| left.revision);
            if stage == Stage::Unqueued {
                stage = Stage::QueuedForWrites;
                // A call that was ahead has most likely changed what this attempt read.
                if waited && let Some(ours) = attempt.snapshot {
                    // Its snapshot will do if it is no older than ours. It was then current at some
                    // moment of this call.
                    start = left.filter(|left| left.revision >= ours);
                    continue;
                }
            }

            let sent = Instant::now();
            match attempt.commit(call).await? {
                Verdict::Wrote(snapshot) => {
                    let snapshot = Arc::new(snapshot);
                    for state in permits.states() {
                        state.snapshot = Some(Arc::clone(&snapshot));
                        state.fairness.won(reading + sent.elapsed());
                    }
                    return Ok((answer, attempt));
                }
                Verdict::Held => return Ok((answer, attempt)),
                Verdict::Conflict => {
                    meters::conflict();
                    stage = Stage::QueuedForAll;
                }
            }
            permits.states().for_each(|state| state.fairness.lost());
            permits
                .acquire_all(&attempt.contested(stage), budget)
                .await?;
        }
    };
    let result = span
        .around(run)
        .await
        .map_err(|error| attempts.explain(error));
    span.end(attempts.made(), &result);
    result
}

impl Attempt {
    /// The keys to queue for.
    fn contested(&self, stage: Stage) -> BTreeSet<Vec<u8>> {
        let reads = self
            .reads
            .keys
            .keys()
            .chain(&self.reads.prefixes)
            .filter(|_| stage == Stage::QueuedForAll);
        self.writes.keys().chain(reads).cloned().collect()
    }
}
