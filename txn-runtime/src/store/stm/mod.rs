//! Serializable transactions that span several round trips.

mod commit;
mod tx;

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::time::Instant;

use commit::Verdict;
pub use tx::Tx;
use tx::{Attempt, Snapshot};

use super::call::Call;
use super::streak::Streak;
use crate::error::{Error, ErrorKind};
use crate::loops::{Lanes, Turns};
use crate::trace::Span;

/// What a commit leaves for the next call in each of its queues.
#[derive(Default)]
pub struct Handover {
    /// What it wrote, which the next call then need not read back.
    snapshot: Option<Arc<Snapshot>>,
    streak: Streak,
}

/// Runs `body` until an attempt commits.
pub async fn run<T, E: From<Error>>(
    call: Call,
    lanes: &Lanes<Handover>,
    body: impl AsyncFnOnce(&mut Tx) -> Result<T, E> + Clone,
) -> Result<T, E> {
    let span = Span::stm();
    let mut attempts = call.attempts();
    let (call, counted, recorded) = (&call, &mut attempts, &span);
    let run = async move {
        let mut turns = Turns::new(lanes);
        let (mut conflicted, mut start, mut reading) = (false, None, None);
        loop {
            counted.begin().await?;
            let began = Instant::now();
            let mut tx = Tx::new(call.clone(), start.take());
            let answer = body.clone()(&mut tx).await;
            let attempt = tx.finish();
            // A rival gets no handover, so it reads for as long as our first attempt did.
            let reading = *reading.get_or_insert(began.elapsed());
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
                Some(error) if answer.is_ok() => return Err(error.clone()),
                _ => {}
            }
            // A snapshot taken during the call is a sound basis for an error, or for a read.
            if answer.is_err() || attempt.writes.is_empty() && attempt.fences.is_empty() {
                return Ok(answer);
            }
            // The keys are known only now. A call that was ahead has most likely changed them.
            let waited = turns.cover(attempt.contested(conflicted), counted).await?;
            for state in turns.states() {
                state.streak.give_way(call.budget.deadline).await;
            }
            let left = turns
                .states()
                .filter_map(|state| state.snapshot.take())
                .max_by_key(|left| left.revision);
            if let Some(ours) = attempt.snapshot
                && waited
                && counted.made() == 1
            {
                // One that is no older than ours was also current at some point during this call.
                start = left.filter(|left| left.revision >= ours);
                continue;
            }
            let sent = Instant::now();
            match attempt.commit(call).await? {
                Verdict::Wrote(snapshot) => {
                    let snapshot = Arc::new(snapshot);
                    for state in turns.states() {
                        state.snapshot = Some(Arc::clone(&snapshot));
                        state.streak.won(reading + sent.elapsed());
                    }
                    return Ok(answer);
                }
                Verdict::Held => return Ok(answer),
                Verdict::Conflict => conflicted = true,
            }
            turns.states().for_each(|state| state.streak.lost());
            turns.cover(attempt.contested(conflicted), counted).await?;
        }
    };
    let result = span.around(run).await;
    span.end(&attempts, &result);
    result?
}

impl Attempt {
    /// The keys to queue for. Calls that only share reads run side by side until one is refused.
    fn contested(&self, conflicted: bool) -> BTreeSet<Vec<u8>> {
        let reads = self
            .reads
            .keys
            .keys()
            .chain(&self.reads.prefixes)
            .filter(|_| conflicted);
        self.writes.keys().chain(reads).cloned().collect()
    }
}
