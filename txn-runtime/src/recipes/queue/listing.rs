//! What a queue holds: its counts, and its jobs one by one.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use txn_core::error::Error;
use txn_core::key::range::Keys;
use txn_core::task::sync::locked;

use super::format::{DELAYED, DeadJob, Id, Kind, Reason};
use super::shared::SharedQueue;
use crate::live::listing::Listed;
use crate::live::pages::Pages;
use crate::txn;
use crate::wire::KeyValue;

/// How many jobs are in each state, from [`Queue::stats`](super::Queue::stats).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueStats {
    /// Those that wait for a consumer.
    pub ready: u64,
    /// Those that wait for a delay or a backoff to pass.
    pub delayed: u64,
    /// Those that a consumer has.
    pub claimed: u64,
    /// Those that are kept, but not handed out.
    pub dead: u64,
}

impl QueueStats {
    pub(super) async fn of(queue: &SharedQueue) -> Result<QueueStats, Error> {
        let all = |kind| queue.layout.prefix(kind);
        let counts = txn! {
            count prefix all(Kind::Job), count prefix all(Kind::Claim),
            count prefix all(Kind::Delay), count prefix all(Kind::Dead)
        };
        let (jobs, claim_keys, delay_keys, dead) = queue.context.call().read(counts).await?;
        // A job key that was deleted by hand leaves its other keys for a while.
        let unready = claim_keys.min(jobs);
        let delayed = delay_keys.min(unready);
        Ok(QueueStats {
            ready: jobs - unready,
            delayed,
            claimed: unready - delayed,
            dead,
        })
    }
}

/// Where a job stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum JobState {
    /// It waits for a consumer.
    Ready,
    /// It waits for a delay or a backoff to pass.
    Delayed,
    /// A consumer has it.
    Claimed,
    /// It is kept, but not handed out.
    Dead,
}

/// One job of a listing, from [`Queue::jobs`](super::Queue::jobs).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct JobInfo {
    /// The id that it was given, or else one that was made for it.
    pub id: String,
    /// Where it stands.
    pub state: JobState,
    /// How often it has failed.
    pub failures: u64,
    /// Why it last failed, or why it was buried.
    pub reason: Option<String>,
    /// Its value as it is stored.
    pub bytes: Vec<u8>,
}

/// The jobs of a queue, all from one revision, from [`Queue::jobs`](super::Queue::jobs). It is also a
/// `Stream` of them.
#[must_use = "a listing does nothing until you call `recv()`"]
pub struct Jobs {
    /// The mutex only makes it `Sync`, as a `Scan` is.
    steps: Mutex<BoxStream<'static, Result<JobInfo, Failure>>>,
    /// The error that has ended it.
    ended_by: Option<Error>,
}

enum Failure {
    /// The next step may succeed.
    Passing(Error),
    Lasting(Error),
}

impl Jobs {
    pub(super) fn of(queue: Result<Arc<SharedQueue>, Error>) -> Jobs {
        let step = async |mut reader: Reader| Some((reader.next().await.transpose()?, reader));
        let steps = match queue {
            Ok(queue) => stream::unfold(Reader::new(queue), step).fuse().boxed(),
            Err(error) => stream::iter([Err(Failure::Lasting(error))]).boxed(),
        };
        Jobs {
            steps: Mutex::new(steps),
            ended_by: None,
        }
    }

    /// The next job, or `None` at the end. [`Queue`](super::Queue) has an example.
    ///
    /// # Errors
    /// - [`Compacted`](crate::ErrorKind::Compacted) if etcd has dropped the listing's revision. Start a
    ///   new one.
    /// - If etcd has been out of reach for the store's deadline. Call it again to carry on.
    ///
    /// # Cancel safety
    /// Dropping the future loses nothing, so it can stand in a `select!` loop.
    pub async fn recv(&mut self) -> Result<Option<JobInfo>, Error> {
        match &self.ended_by {
            Some(error) => Err(error.clone()),
            None => self.next().await.transpose(),
        }
    }
}

impl Stream for Jobs {
    type Item = Result<JobInfo, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.ended_by.is_some() {
            return Poll::Ready(None);
        }
        let step = locked(&self.steps).poll_next_unpin(cx);
        step.map_err(|failure| match failure {
            Failure::Passing(error) => error,
            Failure::Lasting(error) => self.ended_by.insert(error).clone(),
        })
    }
}

impl fmt::Debug for Jobs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jobs").finish_non_exhaustive()
    }
}

/// The keys of one kind, read in pages. Every kind is in the order of the jobs' names.
struct Column {
    prefix: Vec<u8>,
    /// `None` until it is first read.
    pages: Option<Pages>,
    page: VecDeque<KeyValue>,
}

/// What the columns of one listing share.
struct Source {
    queue: Arc<SharedQueue>,
    /// The first page fixes it.
    revision: Option<i64>,
}

impl Column {
    fn name<'a>(&self, entry: &'a KeyValue) -> &'a [u8] {
        entry.key.strip_prefix(&self.prefix[..]).unwrap_or_default()
    }

    async fn first(&mut self, source: &mut Source) -> Result<Option<&KeyValue>, Error> {
        let pages = self.pages.get_or_insert_with(|| {
            let listed = Listed::span(Keys::under(&self.prefix), false);
            Pages::new(listed, source.revision)
        });
        while self.page.is_empty() && !pages.is_done() {
            self.page = pages.next(&source.queue.context.call()).await?.into();
            source.revision = pages.revision;
        }
        Ok(self.page.front())
    }

    /// The entry of the job `name`. It passes over those before it.
    async fn find(&mut self, name: &[u8], source: &mut Source) -> Result<Option<&KeyValue>, Error> {
        let key = [&self.prefix, name].concat();
        while self
            .first(source)
            .await?
            .is_some_and(|entry| entry.key < key)
        {
            self.page.pop_front();
        }
        Ok(self.page.front().filter(|entry| entry.key == key))
    }
}

struct Reader {
    source: Source,
    jobs: Column,
    claims: Column,
    failed: Column,
    returned: Column,
    dead: Column,
}

impl Reader {
    fn new(queue: Arc<SharedQueue>) -> Reader {
        let column = |kind| Column {
            prefix: queue.layout.prefix(kind),
            pages: None,
            page: VecDeque::new(),
        };
        Reader {
            jobs: column(Kind::Job),
            claims: column(Kind::Claim),
            failed: column(Kind::Failed),
            returned: column(Kind::Returned),
            dead: column(Kind::Dead),
            source: Source {
                queue,
                revision: None,
            },
        }
    }

    /// After an error, the next call takes the same step again.
    async fn next(&mut self) -> Result<Option<JobInfo>, Failure> {
        let of_read = |error: Error| match error.is_transient() {
            true => Failure::Passing(error),
            false => Failure::Lasting(error),
        };
        if let Some(living) = self.next_living().await.map_err(of_read)? {
            return Ok(Some(living));
        }
        self.dead.first(&mut self.source).await.map_err(of_read)?;
        let Some(entry) = self.dead.page.pop_front() else {
            return Ok(None);
        };
        let dead = DeadJob::decode(&entry.key, &entry.value).map_err(Failure::Passing)?;
        Ok(Some(JobInfo {
            id: Id::of(self.dead.name(&entry)).to_text(),
            state: JobState::Dead,
            failures: dead.failures,
            reason: Some(dead.reason.into_text()),
            bytes: dead.bytes.to_vec(),
        }))
    }

    async fn next_living(&mut self) -> Result<Option<JobInfo>, Error> {
        let source = &mut self.source;
        self.jobs.first(source).await?;
        let Some(job) = self.jobs.page.front() else {
            return Ok(None);
        };
        let name = self.jobs.name(job);
        let state = match self.claims.find(name, source).await? {
            None => JobState::Ready,
            Some(claim) if claim.value == DELAYED => JobState::Delayed,
            Some(_) => JobState::Claimed,
        };
        let failed = self.failed.find(name, source).await?;
        let returned = self.returned.find(name, source).await?;
        let mut failures = failed.map_or(0, |failed| failed.version.unsigned_abs());
        let mut reason = failed.map(|failed| Reason::stored(&failed.value));
        // The next claim will count a session that has ended. Until then, it shows as a claim with no history.
        let mut history = failed.into_iter().chain(returned);
        let is_accounted_for = history.any(|entry| entry.mod_revision > job.mod_revision);
        if state == JobState::Ready && job.version > 1 && !is_accounted_for {
            failures += 1;
            reason = Some(Reason::session_ended());
        }
        let id = Id::of(name).to_text();
        Ok(self.jobs.page.pop_front().map(|job| JobInfo {
            id,
            state,
            failures,
            reason: reason.map(Reason::into_text),
            bytes: job.value,
        }))
    }
}
