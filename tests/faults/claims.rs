//! The part of the storm that takes permits and works on a queue.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use support::{count, eventually, within};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use txn_runtime::recipes::{Job, Queue};
use txn_runtime::{Branch, Error, Guard, Outcome, Revision, Session, Store, txn};

/// What the requests for a permit, a push, and a claim or an ack have in them, for aiming faults.
pub(crate) const KEYS: [&str; 3] = [LINE, "/jobs/.queue/job/", "/jobs/.queue/claim/"];

const LINE: &str = "/permits/";
const PERMITS: usize = 2;
const WORKERS_PER_STORE: usize = 2;

/// It outlasts every fault, so no expiry hides a key that was left behind.
const TTL: Duration = Duration::from_secs(120);

/// How long a worker waits for a permit or a job, before it drops the call.
const PATIENCE: Duration = Duration::from_secs(1);

/// What one worker was told.
#[derive(Default)]
struct Log {
    /// For each permit, the revisions of two writes that its fence let through.
    tenures: Vec<RangeInclusive<Revision>>,
    pushes: Vec<(String, Outcome)>,
}

pub(crate) struct Workers {
    tasks: Vec<JoinHandle<Log>>,
    _sessions: Vec<Session>,
}

impl Workers {
    /// They work until `over` is set, and on a slow machine until one of them has used a permit.
    pub(crate) async fn start(stores: &[Store], over: &Arc<AtomicBool>) -> Workers {
        let (mut tasks, mut sessions) = (Vec::new(), Vec::new());
        let has_tenure = Arc::new(AtomicBool::new(false));
        for store in stores {
            let mut session = None;
            eventually("there is a session", async || {
                session = store.session(TTL).await.ok();
                session.is_some()
            })
            .await;
            let (session, queue) = (session.unwrap(), store.queue("/jobs"));
            for _ in 0..WORKERS_PER_STORE {
                let worker = Worker {
                    number: tasks.len(),
                    store: store.clone(),
                    session: session.clone(),
                    queue: queue.clone(),
                    has_tenure: Arc::clone(&has_tenure),
                };
                tasks.push(tokio::spawn(worker.work(Arc::clone(over))));
            }
            sessions.push(session);
        }
        Workers {
            tasks,
            _sessions: sessions,
        }
    }

    /// Checks the permits and the jobs, once the faults have ended.
    pub(crate) async fn check(mut self, reader: &Store) {
        let mut all = Log::default();
        for task in &mut self.tasks {
            let log = within(task).await.unwrap();
            all.tenures.extend(log.tenures);
            all.pushes.extend(log.pushes);
        }
        assert!(!all.tenures.is_empty() && !all.pushes.is_empty());
        for tenure in &all.tenures {
            let holders = all.tenures.iter();
            let holders = holders.filter(|other| other.contains(tenure.start()));
            assert!(holders.count() <= PERMITS, "too many held at {tenure:?}");
        }
        eventually("no permit is left", async || count(reader, LINE).await == 0).await;

        let (queue, session) = (reader.queue("/jobs"), reader.session(TTL).await.unwrap());
        eventually("every job is done", async || {
            while let Ok(Some(job)) = queue.try_claim(&session).await {
                let _ = finish(&job).await;
            }
            count(reader, "/jobs/").await == 0
        })
        .await;
        let done = txn! { keys prefix "/done/" }.commit(reader).await.unwrap();
        let effects: BTreeMap<&str, i64> = done
            .iter()
            .map(|entry| (entry.key_str().unwrap(), entry.version.get()))
            .collect();
        for (key, outcome) in &all.pushes {
            let allowed = match outcome {
                Outcome::Executed => 1..=1,
                Outcome::NotExecuted => 0..=0,
                Outcome::Unknown => 0..=1,
            };
            let times = effects.get(key.as_str()).unwrap_or(&0);
            assert!(allowed.contains(times), "{key}, {outcome:?}: {times} times");
        }
        println!("{} permits, {} jobs", all.tenures.len(), effects.len());
    }
}

/// A job is a key, and its effect is to put that.
async fn finish(job: &Job<String>) -> Result<(), Error> {
    let key = job.value()?;
    job.ack_with(txn! { put key = "" }).await
}

struct Worker {
    number: usize,
    store: Store,
    session: Session,
    queue: Queue<String>,
    /// Whether any worker has logged a tenure.
    has_tenure: Arc<AtomicBool>,
}

impl Worker {
    async fn work(self, over: Arc<AtomicBool>) -> Log {
        let mut log = Log::default();
        let is_done = || over.load(Relaxed) && self.has_tenure.load(Relaxed);
        for nth in (0..1_000_000).take_while(|_| !is_done()) {
            let key = format!("/done/{}.{nth}", self.number);
            let pushed = self.queue.push(&key).await;
            let outcome = pushed.map_or_else(|error| error.outcome(), |()| Outcome::Executed);
            log.pushes.push((key, outcome));

            if let Ok(Ok(job)) = timeout(PATIENCE, self.queue.claim(&self.session)).await {
                let _ = finish(&job).await;
            }
            if let Ok(Ok(permit)) =
                timeout(PATIENCE, self.session.permit("/permits", PERMITS)).await
            {
                let first = self.write_under(&permit).await;
                sleep(Duration::from_millis(50)).await;
                let both = first.zip(self.write_under(&permit).await);
                self.has_tenure.fetch_or(both.is_some(), Relaxed);
                log.tenures.extend(both.map(|(first, last)| first..=last));
            }
            sleep(Duration::from_millis(20)).await;
        }
        log
    }

    async fn write_under(&self, permit: &Guard) -> Option<Revision> {
        let write = txn! { if permit.held() => put "/fenced" = "", revision };
        match write.commit(&self.store).await {
            Ok(Branch::Then(revision)) => Some(revision),
            _ => None,
        }
    }
}
