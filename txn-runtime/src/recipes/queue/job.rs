//! A job that has been claimed.

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::time::Duration;

use txn_core::branch::Branch;
use txn_core::codec::Decode;
use txn_core::error::Error;
use txn_core::printing::Literal;

use super::claim::{Claim, Tenure};
use super::format::{Id, Reason};
use super::progress::Verb;
use super::requests::Ending;
use crate::txn;
use crate::txn::output::{Output, Traced};
use crate::txn::{Cond, Txn};

/// A job that this process has claimed, from [`Queue::claim`](super::Queue::claim).
///
/// Settle it with [`ack`](Self::ack), [`ack_with`](Self::ack_with), [`fail`](Self::fail),
/// [`bury`](Self::bury), [`retry_after`](Self::retry_after) or [`release`](Self::release). If it is
/// dropped first, or its session ends, that counts as a failure.
///
/// ```
/// # use std::time::Duration;
/// # use txn_runtime::{testing::MemoryKv, *};
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), Error> {
/// # let store = Store::new(MemoryKv::new());
/// # let session = store.session(Duration::from_secs(10)).await?;
/// # let queue = store.queue::<u32>("/resize");
/// queue.job(&7).id("image-7").push().await?;
/// queue.claim(&session).await?.release().await?;
/// queue.claim(&session).await?.retry_after(Duration::from_secs(60)).await?;
/// queue.claim(&session).await?.fail("the disk is full").await?;
///
/// let job = queue.claim(&session).await?;
/// assert_eq!((job.id(), job.bytes(), job.attempt()), ("image-7", &b"7"[..], 2));
/// match job.value()? {
///     0 => job.bury("there is no image 0").await?,
///     image => job.ack_with(txn! { put "/images/{image}" = "resized" }).await?,
/// }
/// assert_eq!(queue.len().await?, 0);
/// # Ok(()) }
/// ```
#[must_use = "dropping a job counts as its failure"]
pub struct Job<V = Vec<u8>> {
    pub(super) claim: Box<Claim>,
    id: String,
    value: PhantomData<fn() -> V>,
}

impl<V> Job<V> {
    /// The job's value.
    ///
    /// # Errors
    /// [`Decode`](crate::ErrorKind::Decode) if it is not a `V`. Let the job fail: a newer program may
    /// be able to read it.
    pub fn value(&self) -> Result<V, Error>
    where
        V: Decode,
    {
        self.claim.tenure.job.entry.decode()
    }

    pub(super) fn new(claim: Claim) -> Self {
        Job {
            id: Id::of(&claim.tenure.job.name).to_text(),
            claim: Box::new(claim),
            value: PhantomData,
        }
    }

    /// The id that it was given, or else one that was made for it. [`Job`] has an example.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The job's value as it is stored. [`Job`] has an example.
    pub fn bytes(&self) -> &[u8] {
        &self.claim.tenure.job.entry.value
    }

    /// One more than the number of its failures.
    pub fn attempt(&self) -> u64 {
        self.claim.failures + 1
    }

    /// A condition that holds while this claim does, through every store and client of the cluster.
    pub fn held(&self) -> Cond {
        self.claim.tenure.job.held()
    }

    /// Waits until the claim can no longer be counted on: its session is lost, or the job was
    /// cancelled or deleted.
    ///
    /// Settling the job ends the claim too. So race this against the work, and settle afterwards.
    ///
    /// # Cancel safety
    /// Dropping the future loses nothing, so it can stand in a `select!` loop.
    pub async fn lost(&self) {
        self.claim.lost().await;
    }

    /// Removes the job from its queue.
    ///
    /// It fails, and can be dropped, as [`ack_with`](Self::ack_with) can.
    pub async fn ack(&self) -> Result<(), Error> {
        self.claim.settle(Verb::Ack, Ending::Done).await
    }

    /// Removes the job and runs `txn`, in one atomic step. So work whose effects are in etcd happens
    /// exactly once. `txn` may enqueue a new job with this job's id.
    ///
    /// If `txn` is an `if` and no arm's condition holds, the job stays claimed, unless the final
    /// `else` writes. You can then try again, [`fail`](Self::fail) it, or call [`ack`](Self::ack) to
    /// drop it.
    ///
    /// # Errors
    /// [`Fenced`](crate::ErrorKind::Fenced) if the claim is gone. Its outcome is
    /// [`Unknown`](crate::Outcome::Unknown) if an earlier call may have settled this job.
    ///
    /// # Cancel safety
    /// If the future is dropped, the step may still happen, as a whole.
    pub async fn ack_with<R: Output>(&self, mut txn: Txn<R>) -> Result<R, Error> {
        let Tenure {
            queue,
            job,
            progress,
            ..
        } = &*self.claim.tenure;
        job.free_id_in(&mut txn);
        let (plan, stays_after) = txn.plan.with_writes_on_effect(job.removal().plan);
        let ack = txn! { if job.held() => run Txn::<Traced<R>>::new(plan) };
        let settling = progress.begin(Verb::AckWith);
        match queue.context.commit_once_if_on(ack).await {
            Ok(Branch::Then(traced)) => {
                if stays_after.is_some_and(|conditions| traced.failed_conditions >= conditions) {
                    settling.did_nothing();
                } else {
                    settling.settled(&Ending::Done);
                }
                traced.output
            }
            Ok(Branch::Else(())) => Err(settling.fenced(&job.entry.key)),
            Err(error) => Err(settling.failed(error)),
        }
    }

    /// Counts a failure. The job returns after a backoff, or is dead if that was its last attempt. The
    /// first 1,024 bytes of `reason` are kept with it. [`Job`] has an example.
    ///
    /// It fails, and can be dropped, as [`ack_with`](Self::ack_with) can.
    pub fn fail(&self, reason: impl Display) -> impl Future<Output = Result<(), Error>> + Send {
        let ending = self.claim.failure(Reason::new(reason));
        self.claim.settle(Verb::Fail, ending)
    }

    /// Makes the job dead at once, for a `reason` that trying again would not cure. [`Job`] has an example.
    ///
    /// It fails, and can be dropped, as [`ack_with`](Self::ack_with) can.
    pub fn bury(&self, reason: impl Display) -> impl Future<Output = Result<(), Error>> + Send {
        let (reason, failures) = (Reason::new(reason), self.claim.failures);
        self.claim
            .settle(Verb::Bury, Ending::Dead { reason, failures })
    }

    /// Gives the job back with no failure, to be handed out again after at least `delay`. [`Job`] has an
    /// example.
    ///
    /// It fails, and can be dropped, as [`ack_with`](Self::ack_with) can.
    pub async fn retry_after(&self, delay: Duration) -> Result<(), Error> {
        let ending = Ending::Returned { delay };
        self.claim.settle(Verb::RetryAfter, ending).await
    }

    /// Gives the job back with no failure, for another consumer to take at once. One whose claim is
    /// already gone is no error.
    ///
    /// For a second, this [`Queue`](super::Queue) and its clones hand the job out again only through
    /// [`try_claim`](super::Queue::try_claim), and only if no other is ready.
    ///
    /// # Errors
    /// If etcd cannot be reached by the deadline. The release then goes on in the background.
    ///
    /// # Cancel safety
    /// If the future is dropped, the release goes on in the background.
    pub fn release(mut self) -> impl Future<Output = Result<(), Error>> + Send {
        self.claim.on_drop = Some(Ending::RELEASED);
        async move { self.claim.release().await }
    }
}

impl<V> fmt::Debug for Job<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = Literal(&self.claim.tenure.job.entry.key);
        write!(f, "Job({key}, attempt {})", self.attempt())
    }
}
