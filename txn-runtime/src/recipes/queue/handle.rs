//! `Queue`, the handle through which jobs are added, claimed and looked after.

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use txn_core::codec::{self, Decode, Encode};
use txn_core::error::{Error, invalid};
use txn_core::key::{AsKey, filled};
use txn_core::printing::Literal;

use super::claim::Claim;
use super::consumer::Consumer;
use super::format::{INFIX, Id, Kind, Layout};
use super::job::Job;
use super::listing::{Jobs, QueueStats};
use super::new_job::NewJob;
use super::requests;
use super::retries::Retries;
use super::shared::SharedQueue;
use super::worker::Worker;
use crate::context::Context;
use crate::recipes::session::Session;
use crate::txn;
use crate::txn::Txn;

/// Jobs that are delivered at least once, from [`Store::queue`](crate::Store::queue).
///
/// Clones share one local copy of the jobs' keys. So make a queue once, and clone it for each consumer.
///
/// ```
/// # use std::time::Duration;
/// # use txn_runtime::{testing::MemoryKv, *};
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), Error> {
/// # let store = Store::new(MemoryKv::new());
/// # let session = store.session(Duration::from_secs(10)).await?;
/// let second = Duration::from_secs(1);
/// let queue = store.queue::<u32>("/resize").with_max_attempts(2).with_backoff(second, 30 * second);
/// queue.job(&7).id("image-7").push().await?;
/// for _ in 0..2 {
///     queue.claim(&session).await?.fail("the disk is full").await?;
/// }
/// assert_eq!((queue.len().await?, queue.stats().await?.dead), (0, 1));
///
/// let mut jobs = queue.jobs();
/// while let Some(job) = jobs.recv().await? {
///     assert_eq!(job.reason.as_deref(), Some("the disk is full"));
///     assert!(queue.revive(&job.id).await?);
/// }
/// assert!(queue.cancel("image-7").await?);
///
/// // The job is added if, and only if, the image is.
/// let upload = txn! { if "/images/8" absent => put "/images/8" = "new", run queue.enqueue(&8) };
/// assert!(upload.commit(&store).await?.succeeded());
/// while let Some(job) = queue.try_claim(&session).await? {
///     job.ack().await?;
/// }
/// # Ok(()) }
/// ```
pub struct Queue<V = Vec<u8>> {
    consumer: Result<Consumer, Error>,
    value: PhantomData<fn() -> V>,
}

// The bounds are on the methods, since only then does rustc show the advice of `Encode` and `Decode`.
impl<V> Queue<V> {
    /// Starts a job that has options: an id, a delay or a priority. See [`NewJob`].
    pub fn job(&self, value: &V) -> NewJob
    where
        V: Encode,
    {
        NewJob::new(self.shared().and_then(|queue| {
            let bytes = codec::encode(&queue.layout.prefix(Kind::Job), value)?;
            Ok((Arc::clone(queue), bytes))
        }))
    }

    /// Adds a job with no options. It fails, and can be dropped, as [`NewJob::push`] can.
    pub fn push(&self, value: &V) -> impl Future<Output = Result<(), Error>> + Send + use<V>
    where
        V: Encode,
    {
        let job = self.job(value);
        async move { job.push().await.map(drop) }
    }

    /// [`push`](Self::push) as a transaction, to `run` inside one of yours. See [`NewJob::enqueue`].
    pub fn enqueue(&self, value: &V) -> Txn<()>
    where
        V: Encode,
    {
        self.job(value).enqueue()
    }

    /// A worker, which claims jobs and runs a handler on each. See [`Worker`].
    pub fn worker(&self) -> Worker<V>
    where
        V: Decode,
    {
        Worker::new(self.consumer.clone())
    }

    /// Waits for a ready job, and claims it for `session`. The store's deadline does not apply while
    /// it waits.
    ///
    /// # Errors
    /// [`LeaseNotFound`](crate::ErrorKind::LeaseNotFound) if the session ends first.
    ///
    /// # Cancel safety
    /// If the future is dropped, a job that it has claimed is given back in the background, with no failure.
    pub async fn claim(&self, session: &Session) -> Result<Job<V>, Error>
    where
        V: Decode,
    {
        let claim = Box::pin(self.consumer()?.claim(session));
        let claim = session.while_alive(|| "claim a job".to_owned(), claim);
        claim.await.map(delivered)
    }

    /// Claims a ready job, if there is one. It sees all that was committed before the call.
    ///
    /// It fails, and can be dropped, as [`claim`](Self::claim) can. It also fails if etcd is out of
    /// reach for the store's deadline.
    pub async fn try_claim(&self, session: &Session) -> Result<Option<Job<V>>, Error>
    where
        V: Decode,
    {
        let claim = Box::pin(self.consumer()?.try_claim(session));
        let claim = session.while_alive(|| "claim a job".to_owned(), claim);
        Ok(claim.await?.map(delivered))
    }
}

/// From now on, dropping the job is a failure.
fn delivered<V>(mut claim: Claim) -> Job<V> {
    claim.on_drop = None;
    Job::new(claim)
}

impl<V> Queue<V> {
    pub(crate) fn new(context: &Context, name: impl AsKey) -> Self {
        let prefix =
            context
                .namespace
                .full_name(&filled(&name).for_recipe(), "the name of a queue", INFIX);
        let consumer = |prefix| Consumer {
            queue: Arc::new(SharedQueue::new(context.clone(), Layout::under(prefix))),
            retries: Retries::default(),
        };
        Queue {
            consumer: prefix.map(consumer),
            value: PhantomData,
        }
    }

    /// Sets after how many failures a job that this queue claims is dead. The default is 25. With 0, every
    /// call is [`Invalid`](crate::ErrorKind::Invalid). [`Queue`] has an example.
    #[must_use]
    pub fn with_max_attempts(self, max_attempts: u64) -> Self {
        self.with_retries(|retries| match max_attempts {
            0 => Err(invalid(
                "`with_max_attempts` needs at least 1 attempt, not 0",
            )),
            _ => Ok(Retries {
                max_attempts,
                ..retries
            }),
        })
    }

    /// Sets how long a job waits after it has failed in this queue's hands: `first`, and then twice as long
    /// each time, up to `longest`. Jitter adds up to a quarter. The defaults are 2 seconds and 10 minutes.
    /// [`Queue`] has an example.
    ///
    /// If `first` is above `longest`, every call is [`Invalid`](crate::ErrorKind::Invalid).
    #[must_use]
    pub fn with_backoff(self, first: Duration, longest: Duration) -> Self {
        self.with_retries(|retries| {
            if first > longest {
                return Err(invalid(format!(
                    "`with_backoff` takes the first backoff and then the longest, but {first:?} is above {longest:?}"
                )));
            }
            Ok(Retries {
                first,
                longest,
                ..retries
            })
        })
    }

    fn with_retries(mut self, change: impl FnOnce(Retries) -> Result<Retries, Error>) -> Self {
        self.consumer = self.consumer.and_then(|mut consumer| {
            consumer.retries = change(consumer.retries)?;
            Ok(consumer)
        });
        self
    }

    /// How many jobs are ready, delayed or claimed.
    #[expect(
        clippy::len_without_is_empty,
        reason = "it would only be a second name for one request"
    )]
    pub async fn len(&self) -> Result<u64, Error> {
        let queue = self.shared()?;
        let count = txn! { count prefix queue.layout.prefix(Kind::Job) };
        queue.context.call().read(count).await
    }

    /// How many jobs are in each state. [`Queue`] has an example.
    pub async fn stats(&self) -> Result<QueueStats, Error> {
        QueueStats::of(self.shared()?).await
    }

    /// Lists every job, in pages, as [`Store::scan`](crate::Store::scan) does. The dead come last.
    /// [`Queue`] has an example.
    pub fn jobs(&self) -> Jobs {
        Jobs::of(self.shared().cloned())
    }

    /// Removes the job `id`, in any state, and says whether there was one. If it is running, its claim is
    /// lost. [`Queue`] has an example.
    ///
    /// # Cancel safety
    /// If the future is dropped, the job may still be removed.
    pub fn cancel(&self, id: impl Display) -> impl Future<Output = Result<bool, Error>> + Send {
        let id = Id::new(&id.to_string());
        async move {
            let queue = self.shared()?;
            let cancel = requests::cancel(&queue.layout, &id?);
            Ok(!queue.context.commit_once_if_on(cancel).await?.succeeded())
        }
    }

    /// Makes the dead job `id` ready, with no failures, and says whether there was one. [`Queue`] has an
    /// example.
    ///
    /// # Cancel safety
    /// If the future is dropped, the job may still be revived.
    pub fn revive(&self, id: impl Display) -> impl Future<Output = Result<bool, Error>> + Send {
        let id = Id::new(&id.to_string());
        async move {
            let SharedQueue {
                context, layout, ..
            } = &**self.shared()?;
            let dead = layout.span(Kind::Dead, &id?);
            let found = context
                .call()
                .read(txn! { get range dead.start..dead.end })
                .await?;
            let Some(dead) = found.entries.first() else {
                return Ok(false);
            };
            let revive = requests::revive(layout, dead)?;
            Ok(context.commit_once_if_on(revive).await?.succeeded())
        }
    }

    fn consumer(&self) -> Result<&Consumer, Error> {
        self.consumer.as_ref().map_err(Error::clone)
    }

    fn shared(&self) -> Result<&Arc<SharedQueue>, Error> {
        Ok(&self.consumer()?.queue)
    }
}

impl<V> Clone for Queue<V> {
    fn clone(&self) -> Self {
        Queue {
            consumer: self.consumer.clone(),
            value: PhantomData,
        }
    }
}

impl<V> fmt::Debug for Queue<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let jobs = self.shared().map(|queue| queue.layout.prefix(Kind::Job));
        write!(f, "Queue({})", Literal(&jobs.unwrap_or_default()))
    }
}
