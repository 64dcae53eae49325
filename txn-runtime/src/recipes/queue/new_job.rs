//! A job that is about to be added, and its options.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use txn_core::error::Error;
use txn_core::plan::Plan;

use super::format::{Id, Layout};
use super::requests;
use super::shared::SharedQueue;
use crate::txn;
use crate::txn::op::Tag;
use crate::txn::{Cond, Txn};

/// A job with options, from [`Queue::job`](super::Queue::job). End it with [`push`](Self::push) or
/// [`enqueue`](Self::enqueue).
///
/// ```
/// # use std::time::Duration;
/// # use txn_runtime::{testing::MemoryKv, *};
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), Error> {
/// # let store = Store::new(MemoryKv::new());
/// # let queue = store.queue::<u32>("/resize");
/// let compact = queue.job(&7).id("compact-7").delay(Duration::from_secs(60)).priority(1);
/// assert!(compact.clone().push().await?);
/// assert!(!compact.clone().push().await?); // That id is waiting already.
///
/// txn! { put "/tables/7" = "new", run compact.enqueue() }.commit(&store).await?;
/// assert_eq!(queue.len().await?, 1);
/// # Ok(()) }
/// ```
#[must_use = "a job is added only by `push().await`, or by committing its `enqueue()`"]
#[derive(Clone)]
pub struct NewJob {
    /// The queue, and the job's value.
    encoded: Result<(Arc<SharedQueue>, Vec<u8>), Error>,
    options: JobOptions,
}

#[derive(Clone, Default)]
struct JobOptions {
    id: Option<String>,
    delay: Duration,
    priority: i8,
}

impl NewJob {
    pub(super) fn new(encoded: Result<(Arc<SharedQueue>, Vec<u8>), Error>) -> NewJob {
        NewJob {
            encoded,
            options: JobOptions::default(),
        }
    }

    /// Gives the job an id, which is any text of 1 to 16,384 bytes. The job is then added only if no job
    /// with that id is waiting or running, and it replaces a dead one. [`NewJob`] has an example.
    pub fn id(mut self, id: impl Display) -> Self {
        self.options.id = Some(id.to_string());
        self
    }

    /// Holds the job back for at least `delay`, from the moment that it is added. [`NewJob`] has an
    /// example.
    pub fn delay(mut self, delay: Duration) -> Self {
        self.options.delay = delay;
        self
    }

    /// Jobs of a higher priority are served first. The default is 0. [`NewJob`] has an example.
    pub fn priority(mut self, priority: i8) -> Self {
        self.options.priority = priority;
        self
    }

    /// Adds the job. `false` if a job with its id is already waiting or running. [`NewJob`] has an example.
    ///
    /// # Errors
    /// - [`TooLarge`](crate::ErrorKind::TooLarge) if the value is within about 5 kB of etcd's limit on
    ///   a request. That room is needed to keep the job if it dies.
    /// - After an [`Unknown`](crate::Outcome::Unknown) the job may have been added. With exactly-once
    ///   on, `push` finds out by itself.
    ///
    /// # Cancel safety
    /// If the future is dropped, the job may still be added.
    pub async fn push(self) -> Result<bool, Error> {
        let (queue, bytes) = self.encoded?;
        let (id_is_free, add) = self.options.add(&queue.layout, bytes)?;
        let push = txn! { if when let Some(is_free) = id_is_free { is_free } => run add };
        Ok(queue.context.commit_once_if_on(push).await?.succeeded())
    }

    /// [`push`](Self::push) as a transaction, to `run` inside one of yours. It must be committed through a
    /// [`Backend`](crate::live::Backend) or a [`Store`](crate::Store) of one. [`NewJob`] has an example.
    ///
    /// With no id, each commit of it adds a new job, and so does each use within one commit. With an
    /// id that is taken, it does nothing. The same id twice in one commit is
    /// [`Invalid`](crate::ErrorKind::Invalid).
    pub fn enqueue(self) -> Txn<()> {
        let add = |(queue, bytes): (Arc<SharedQueue>, _)| self.options.add(&queue.layout, bytes);
        match self.encoded.and_then(add) {
            Ok((Some(id_is_free), add)) => {
                txn! { if id_is_free => run add }.unreported(Tag::JobWithId)
            }
            Ok((None, add)) => add,
            Err(error) => Txn::new(Plan::failed(error)),
        }
    }
}

impl JobOptions {
    /// The condition if the job has an id, and the writes that add it.
    fn add(&self, layout: &Layout, bytes: Vec<u8>) -> Result<(Option<Cond>, Txn<()>), Error> {
        let id = self.id.as_deref().map(Id::new).transpose()?;
        let add = requests::add(layout, id.as_ref(), self.priority, self.delay, bytes)?;
        Ok((id.map(|id| requests::id_is_free(layout, &id)), add))
    }
}

impl fmt::Debug for NewJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NewJob")
            .field("id", &self.options.id)
            .field("delay", &self.options.delay)
            .field("priority", &self.options.priority)
            .finish_non_exhaustive()
    }
}
