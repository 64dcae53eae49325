//! The loop that claims jobs, runs a handler on each, and settles them by its result.

use std::fmt::{self, Display};
use std::future::{Pending, pending};
use std::marker::PhantomData;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::timeout;
use txn_core::error::{Error, ErrorKind, invalid};
use txn_core::retry::pause_after_failure;
use txn_core::task::background::panic_message;
use txn_core::task::sync::Signal;

use super::claim::Claim;
use super::consumer::Consumer;
use super::format::Reason;
use super::job::Job;
use super::progress::Verb;
use super::requests::Ending;
use crate::live::waiter::retry_outages;
use crate::recipes::session::Session;

/// Runs a handler on a queue's jobs, from [`Queue::worker`](super::Queue::worker).
///
/// ```
/// # use std::time::Duration;
/// # use txn_runtime::{testing::MemoryKv, *};
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), Error> {
/// # let store = Store::new(MemoryKv::new());
/// # let queue = store.queue::<u32>("/resize");
/// queue.push(&7).await?;
/// let shutdown = tokio::time::sleep(Duration::from_secs(60));
///
/// let worker = queue.worker().concurrency(8).timeout(Duration::from_secs(30));
/// worker.session_ttl(Duration::from_secs(5)).until(shutdown).run(async |job| {
///     let image = job.value()?;
///     job.ack_with(txn! { put "/images/{image}" = "resized" }).await
/// }).await?;
/// assert_eq!(queue.len().await?, 0);
/// # Ok(()) }
/// ```
#[must_use = "a worker does nothing until you call `run(handler).await`"]
pub struct Worker<V = Vec<u8>, S = Pending<()>> {
    consumer: Result<Consumer, Error>,
    settings: WorkerSettings,
    shutdown: S,
    value: PhantomData<fn() -> V>,
}

#[derive(Clone, Copy, Debug)]
struct WorkerSettings {
    concurrency: usize,
    timeout: Option<Duration>,
    session_ttl: Duration,
}

impl<V> Worker<V> {
    pub(super) fn new(consumer: Result<Consumer, Error>) -> Self {
        Worker {
            consumer,
            settings: WorkerSettings {
                concurrency: 1,
                timeout: None,
                session_ttl: Duration::from_secs(10),
            },
            shutdown: pending(),
            value: PhantomData,
        }
    }
}

impl<V, S: Future> Worker<V, S> {
    /// Sets how many jobs may run at once. The default is 1. [`Worker`] has an example.
    ///
    /// They all run in the task that awaits [`run`](Self::run), so hand work that blocks to
    /// `tokio::task::spawn_blocking`.
    pub fn concurrency(mut self, jobs: usize) -> Self {
        self.settings.concurrency = jobs;
        self
    }

    /// Drops a handler that has run for `limit`, and fails its job. By default there is no limit.
    /// [`Worker`] has an example.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.settings.timeout = Some(limit);
        self
    }

    /// Sets the `ttl` of the worker's session, which is how long its jobs wait if its process dies. The
    /// default is 10 seconds. [`Worker`] has an example.
    pub fn session_ttl(mut self, ttl: Duration) -> Self {
        self.settings.session_ttl = ttl;
        self
    }

    /// When `shutdown` ends, the worker claims no more, lets its running jobs finish, closes its session,
    /// and returns `Ok(())`. [`Worker`] has an example.
    pub fn until<F: Future>(self, shutdown: F) -> Worker<V, F> {
        Worker {
            consumer: self.consumer,
            settings: self.settings,
            shutdown,
            value: PhantomData,
        }
    }

    /// Runs `handler` on each job. The worker makes its own session, replaces a lost one, and waits through
    /// outages. [`Worker`] has an example.
    ///
    /// | If the handler | Its job is |
    /// |---|---|
    /// | settles it, as with [`ack_with`](Job::ack_with) | left as it is |
    /// | returns `Ok` | acknowledged; but failed, if its last `ack_with` left it claimed |
    /// | returns `Err`, panics or times out | failed |
    ///
    /// If the claim is lost, the handler is dropped. One that settles its own job runs to its end.
    ///
    /// # Errors
    /// - [`Invalid`](ErrorKind::Invalid) if the concurrency or the timeout is zero.
    /// - An error of claiming that waiting does not cure, such as [`Auth`](ErrorKind::Auth). The
    ///   running jobs finish first.
    ///
    /// # Cancel safety
    /// Dropping the future drops the handlers, and releases their jobs in the background, with no failure.
    /// That needs the runtime to go on, so to end a process, use [`until`](Self::until).
    pub async fn run<E: Display>(
        self,
        handler: impl AsyncFnOnce(&Job<V>) -> Result<(), E> + Clone,
    ) -> Result<(), Error> {
        let (consumer, settings) = (self.consumer?, self.settings);
        if settings.concurrency == 0 {
            return Err(invalid("a worker's concurrency must be at least 1, not 0"));
        }
        if settings.timeout == Some(Duration::ZERO) {
            return Err(invalid("a worker's timeout must be above zero"));
        }
        let intake = Intake {
            consumer,
            session_ttl: settings.session_ttl,
            free_slots: AtomicUsize::new(0),
            is_stopping: Signal::new(false),
        };
        let mut shutdown = pin!(self.shutdown.map(drop).fuse());
        let (mut running, mut session) = (FuturesUnordered::new(), None);
        let mut slots = settings.concurrency;
        let result = loop {
            let mut next_claims = pin!(intake.next_claims(&mut session));
            let claims = loop {
                let free_slots = slots.saturating_sub(running.len());
                intake.free_slots.store(free_slots, Relaxed);
                tokio::select! {
                    biased;
                    () = &mut shutdown => intake.is_stopping.update(|is_stopping| *is_stopping = true),
                    Some(()) = running.next() => {}
                    claims = &mut next_claims, if free_slots > 0 => break claims,
                }
            };
            let mut claims = match claims {
                Ok(Some(claims)) => claims,
                stopped => break stopped.map(drop),
            };
            // A job that kills its process fails every job beside it, and must not make those dead too.
            // So a suspect runs alone. With one slot, nothing more is claimed until the worker is idle.
            if claims.iter().any(Claim::is_suspect) {
                slots = 1;
                if running.len() + claims.len() > 1 {
                    give_back_suspects(&mut claims, &mut running).await;
                }
            } else if !claims.is_empty() {
                slots = settings.concurrency;
            }
            for claim in claims {
                running.push(serve(Job::new(claim), handler.clone(), settings.timeout));
            }
        };
        while running.next().await.is_some() {}
        if let Some(session) = session {
            // If etcd is out of reach, the lease expires by itself.
            let _ = timeout(intake.request_timeout(), session.close()).await;
        }
        result
    }
}

/// Takes the suspects out of `claims` and releases them, while the `running` jobs go on. It waits for
/// etcd's answer, because any of the other claims may kill the process as soon as it starts.
async fn give_back_suspects(claims: &mut Vec<Claim>, running: &mut FuturesUnordered<impl Future>) {
    let release =
        |mut claim: Claim| async move { claim.finish_while_alive(Ending::RELEASED).await };
    let suspects = claims.extract_if(.., |claim| claim.is_suspect());
    let mut releases = join_all(suspects.map(release));
    loop {
        tokio::select! {
            _ = &mut releases => return,
            Some(_) = running.next() => {}
        }
    }
}

/// The half of a worker that claims.
struct Intake {
    consumer: Consumer,
    session_ttl: Duration,
    free_slots: AtomicUsize,
    is_stopping: Signal<bool>,
}

impl Intake {
    fn request_timeout(&self) -> Duration {
        self.consumer.queue.context.call().budget.timeout
    }

    async fn new_session(&self) -> Result<Session, Error> {
        // It takes no locks, so it need not share the store's copies of their lines.
        Session::start(
            &self.consumer.queue.context,
            Arc::default(),
            self.session_ttl,
        )
        .await
    }

    /// Waits for some claims, no more than there are free slots. `None` once the worker is stopping.
    async fn next_claims(
        &self,
        session: &mut Option<Session>,
    ) -> Result<Option<Vec<Claim>>, Error> {
        loop {
            match self.try_once(session).await {
                Err(error) if error.kind() == ErrorKind::LeaseNotFound => {
                    *session = None;
                    pause_after_failure().await;
                }
                tried => {
                    if let Some(claims) = retry_outages(tried).await? {
                        return Ok(claims);
                    }
                }
            }
        }
    }

    async fn try_once(&self, current: &mut Option<Session>) -> Result<Option<Vec<Claim>>, Error> {
        let prepare = async {
            let session = match current.clone().filter(|session| !session.is_lost()) {
                Some(session) => session,
                None => self.new_session().await?,
            };
            *current = Some(session.clone());
            let picks = self.consumer.pick(|| self.free_slots.load(Relaxed)).await?;
            Ok::<_, Error>((session, picks))
        };
        let (session, picks) = tokio::select! {
            biased;
            () = self.is_stopping.wait_for(|is_stopping| is_stopping.then_some(())) => return Ok(None),
            prepared = prepare => prepared?,
        };
        // A stop does not cut this short. Closing the session would fail the jobs that it has won.
        let take = Box::pin(self.consumer.take(&session, picks));
        let claims = session.while_alive(|| "claim a job".to_owned(), take).await;
        claims.map(Some)
    }
}

/// Runs `handler` on one job, and settles it.
async fn serve<V, E: Display>(
    mut job: Job<V>,
    handler: impl AsyncFnOnce(&Job<V>) -> Result<(), E>,
    limit: Option<Duration>,
) {
    let work = async { handler(&job).await.map_err(Reason::new) };
    let work = timeout(
        limit.unwrap_or(Duration::MAX),
        AssertUnwindSafe(work).catch_unwind(),
    );
    let ended = tokio::select! {
        biased;
        ended = work => ended,
        () = job.claim.taken_away() => return,
    };
    let result = match ended {
        Ok(Ok(result)) => result,
        Ok(Err(panic)) => Err(Reason::new(format_args!(
            "the handler panicked: {}",
            panic_message(&*panic)
        ))),
        Err(_) => Err(Reason::new(format_args!(
            "the handler timed out after {:?}",
            limit.unwrap_or_default()
        ))),
    };
    let ending = match (result, job.claim.tenure.progress.latest()) {
        (Ok(()), None | Some(Verb::Ack)) => Ending::Done,
        (Ok(()), Some(verb)) => job.claim.failure(Reason::new(format_args!(
            "the handler's last `{}` left the job claimed",
            verb.name()
        ))),
        (Err(reason), _) => job.claim.failure(reason),
    };
    job.claim.finish_while_alive(ending).await;
}

impl<V, S> fmt::Debug for Worker<V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker")
            .field("concurrency", &self.settings.concurrency)
            .field("timeout", &self.settings.timeout)
            .finish_non_exhaustive()
    }
}
