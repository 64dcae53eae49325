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

use super::Store;
use super::call::Call;
use super::streak::Streak;
use crate::common::error::{Error, ErrorKind, is_past_deadline};
use crate::common::queues::KeyPermits;
use crate::common::retry::Attempts;
use crate::common::trace::Span;

/// What a commit leaves for the next call in each of its queues.
#[derive(Default)]
pub(crate) struct Handover {
    /// What it wrote, which the next call then need not read back.
    snapshot: Option<Arc<Snapshot>>,
    streak: Streak,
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

impl<K> Store<K> {
    /// Runs `body` on a snapshot, and commits its writes if nothing that it read has changed.
    /// Otherwise `body` runs again, so it should have no effects of its own.
    ///
    /// If `body` returns an error, nothing is written.
    ///
    /// ```
    /// # use txn_runtime::{Error, Store, testing::MemoryKv, txn};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// txn! { put "/alice" = 100 }.commit(&store).await?;
    /// let left = store.stm(async |tx| {
    ///     let alice: i64 = tx.get("/alice").await?.unwrap_or(0);
    ///     let bob: i64 = tx.get("/bob").await?.unwrap_or(0);
    ///     tx.put("/alice", alice - 30);
    ///     tx.put("/bob", bob + 30);
    ///     Ok::<_, Error>(alice - 30)
    /// }).await?;
    /// assert_eq!(left, 70);
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    /// Dropping the future drops `body`. A commit that was under way may still happen, as a whole.
    pub async fn stm<T, E: From<Error>>(
        &self,
        body: impl AsyncFnOnce(&mut Tx) -> Result<T, E> + Clone,
    ) -> Result<T, E> {
        run(self, body, |_| true).await?.0
    }
}

/// Runs `body` until an attempt commits, fails, or gives an answer that is not final. Returns
/// that answer, and its attempt.
pub(crate) async fn run<K, T, E>(
    store: &Store<K>,
    body: impl AsyncFnOnce(&mut Tx) -> Result<T, E> + Clone,
    is_final: fn(&T) -> bool,
) -> Result<(Result<T, E>, Attempt), Error> {
    store.namespace.check()?;
    let (call, queues, namespace) = (
        Call::start_loop(&store.core),
        &store.core.shared.stms,
        &store.namespace,
    );
    let span = Span::stm();
    let mut attempts = Attempts::default();
    let (call, budget, counted, recorded) = (&call, &call.budget, &mut attempts, &span);
    let run = async move {
        let mut permits = KeyPermits::new(queues);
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
                state.streak.give_way(budget).await;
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
                        state.streak.won(reading + sent.elapsed());
                    }
                    return Ok((answer, attempt));
                }
                Verdict::Held => return Ok((answer, attempt)),
                Verdict::Conflict => stage = Stage::QueuedForAll,
            }
            permits.states().for_each(|state| state.streak.lost());
            permits
                .acquire_all(&attempt.contested(stage), budget)
                .await?;
        }
    };
    let result = span
        .around(run)
        .await
        .map_err(|error| attempts.explain(error));
    span.end(&attempts, &result);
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
