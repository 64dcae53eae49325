//! A job that has been claimed.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Weak;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use txn_core::branch::Branch;
use txn_core::codec::Decode;
use txn_core::error::{Error, ErrorKind, Outcome, SetOutcome, not_executed};
use txn_core::printing::Literal;

use super::Shared;
use crate::recipes::leased_key::LeasedKey;
use crate::txn;
use crate::txn::output::{Entry, Output, Traced};
use crate::txn::{Cond, Txn};
use crate::wire::{DeleteRangeRequest, RequestOp};

/// A job that this process has claimed, from [`Queue::claim`](super::Queue::claim).
///
/// Unless it is acknowledged, it returns to its place in the queue when it is dropped, or when its
/// session ends.
#[must_use = "the job returns to its queue as soon as this is dropped"]
pub struct Job<V = Vec<u8>> {
    claim: Box<LeasedKey>,
    queue: Weak<Shared>,
    /// The job's entry, with its full key.
    stored: Entry,
    attempt: u64,
    /// How many acknowledgements have begun, and are not known to have done nothing.
    acks: AtomicUsize,
    value: PhantomData<fn() -> V>,
}

impl<V: Decode> Job<V> {
    /// The job's value.
    ///
    /// # Errors
    /// [`Decode`](ErrorKind::Decode) if it is not a `V`. Such a job can still be acknowledged.
    pub fn value(&self) -> Result<V, Error> {
        self.stored.decode()
    }
}

impl<V> Job<V> {
    pub(super) fn new(claim: LeasedKey, queue: Weak<Shared>, stored: Entry, attempt: u64) -> Self {
        Job {
            claim: Box::new(claim),
            queue,
            stored,
            attempt,
            acks: AtomicUsize::new(0),
            value: PhantomData,
        }
    }

    /// How often the job has been claimed, this time included.
    pub fn attempt(&self) -> u64 {
        self.attempt
    }

    /// A condition that holds while this claim does, through every store and client of the cluster.
    pub fn held(&self) -> Cond {
        self.claim.held()
    }

    /// Waits until the claim can no longer be counted on, as [`Guard::lost`](crate::Guard::lost) does.
    ///
    /// An acknowledgement ends the claim too, and this may notice before `ack` returns. So race it
    /// against the work, and acknowledge afterwards.
    ///
    /// # Cancel safety
    /// Dropping the future loses nothing, so it can stand in a `select!` loop.
    pub async fn lost(&self) {
        self.claim.lost().await;
    }

    /// Removes the job from its queue.
    ///
    /// It fails, and can be dropped, as [`ack_with`](Self::ack_with) can.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// # let session = store.session(Duration::from_secs(10)).await?;
    /// # let queue = store.queue::<u32>("/resize");
    /// # queue.push(&7).await?;
    /// queue.claim(&session).await?.ack().await?;
    /// assert_eq!(queue.len().await?, 0);
    /// # Ok(()) }
    /// ```
    pub async fn ack(&self) -> Result<(), Error> {
        self.ack_with(txn! { () }).await
    }

    /// Removes the job and runs `txn`, in one atomic step. So work whose effects are in etcd happens
    /// exactly once.
    ///
    /// If `txn` is an `if` and no arm's condition holds, the job stays claimed, unless the final
    /// `else` writes. You can then try again, or call [`ack`](Self::ack) to drop the job.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// # let session = store.session(Duration::from_secs(10)).await?;
    /// # let queue = store.queue::<u32>("/resize");
    /// # queue.push(&7).await?;
    /// let job = queue.claim(&session).await?;
    /// let image = job.value()?;
    /// job.ack_with(txn! { put "/images/{image}" = "resized" }).await?;
    /// assert_eq!(queue.len().await?, 0);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// [`Fenced`](ErrorKind::Fenced) if the claim is gone. Its outcome is
    /// [`Unknown`](Outcome::Unknown) if an earlier acknowledgement of this job may have run.
    ///
    /// # Cancel safety
    /// If the future is dropped, the step may still happen, as a whole.
    pub async fn ack_with<R: Output>(&self, txn: Txn<R>) -> Result<R, Error> {
        let delete = |key: &[u8]| {
            Txn::on_full_keys(Ok(RequestOp::DeleteRange(DeleteRangeRequest {
                key: key.to_vec(),
                ..DeleteRangeRequest::default()
            })))
        };
        let mut removal = delete(&self.stored.key).plan;
        removal.append(delete(&self.claim.key).plan);
        let (plan, stays_after) = txn.plan.with_writes_on_effect(removal);
        let ack = txn! { if self.held() => run Txn::<Traced<R>>::new(plan) };
        self.acks.fetch_add(1, SeqCst);
        match self.claim.context.commit_once_if_on(ack).await {
            Ok(Branch::Then(traced)) => {
                if stays_after.is_some_and(|conditions| traced.failed_conditions >= conditions) {
                    self.acks.fetch_sub(1, SeqCst);
                } else {
                    self.claim.note_gone();
                }
                traced.output
            }
            Ok(Branch::Else(())) => {
                self.claim.note_gone();
                let fenced = not_executed(
                    ErrorKind::Fenced,
                    format!("the claim on the job {} is gone", Literal(&self.stored.key)),
                );
                Err(if self.acks.fetch_sub(1, SeqCst) > 1 {
                    fenced
                        .with_note("an earlier `ack` may have removed it")
                        .into_unknown()
                } else {
                    fenced
                })
            }
            Err(error) => {
                self.acks
                    .fetch_sub(usize::from(error.outcome() == Outcome::NotExecuted), SeqCst);
                Err(error)
            }
        }
    }

    /// Returns the job to its place in the queue. One whose claim is already gone is no error.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// # let session = store.session(Duration::from_secs(10)).await?;
    /// # let queue = store.queue::<u32>("/resize");
    /// # queue.push(&7).await?;
    /// queue.claim(&session).await?.release().await?;
    /// assert!(queue.try_claim(&session).await?.is_some());
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If etcd cannot be reached by the deadline. The release then goes on in the background.
    ///
    /// # Cancel safety
    /// If the future is dropped, the release goes on in the background.
    pub async fn release(self) -> Result<(), Error> {
        let claimed = self.claim.token();
        self.claim.release().await?;
        if let Some(queue) = self.queue.upgrade() {
            queue
                .backlog
                .view()
                .lock()
                .index
                .note_release(&self.stored, claimed);
        }
        Ok(())
    }
}

impl<V> fmt::Debug for Job<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Job({}, attempt {})",
            Literal(&self.stored.key),
            self.attempt
        )
    }
}
