//! What each process does to the queue.

use std::rc::Rc;
use std::time::Duration;

use futures_util::TryStreamExt;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use txn_runtime::recipes::{Job, JobInfo, NewJob, Queue};
use txn_runtime::testing::MemoryKv;
use txn_runtime::{Branch, Error, Outcome, Tx, txn};

use super::ledger::{Cancel, Delivery, JobNumber, Ledger, Push, is_poison};
use crate::network::millis;
use crate::process::{NAMESPACE, Process, TTL};

pub(super) const QUEUE: &str = "/tasks";
pub(super) const MAX_ATTEMPTS: u64 = 3;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(super) struct Actor {
    process: Rc<Process>,
    ledger: Rc<Ledger>,
    /// A connection with no faults.
    kv: MemoryKv,
    queue: Queue<JobNumber>,
}

/// One of the few ids that the jobs compete for.
fn some_id() -> String {
    format!("id-{}", fastrand::u8(..6))
}

impl Actor {
    pub(super) fn new(process: &Rc<Process>, ledger: &Rc<Ledger>, kv: &MemoryKv) -> Actor {
        let queue = process.store.queue(QUEUE).with_max_attempts(MAX_ATTEMPTS);
        Actor {
            process: Rc::clone(process),
            ledger: Rc::clone(ledger),
            kv: kv.clone(),
            queue: queue.with_backoff(FIRST_BACKOFF, Duration::from_secs(1)),
        }
    }

    pub(super) fn start(&self, producers: &mut JoinSet<()>, consumers: &mut JoinSet<()>) {
        self.repeat(producers, Actor::push);
        self.repeat(producers, Actor::look_after);
        self.repeat(consumers, Actor::consume);
        self.repeat(consumers, Actor::work);
    }

    fn repeat(&self, tasks: &mut JoinSet<()>, step: impl AsyncFn(&Actor) + 'static) {
        let actor = self.clone();
        tasks.spawn_local(self.process.network.clone().unless_paused(async move {
            loop {
                sleep(millis(1..=150)).await;
                step(&actor).await;
            }
        }));
    }

    /// A job with random options. It is on record as in doubt.
    fn new_job(&self, id: Option<String>) -> (JobNumber, NewJob) {
        let mut pushes = self.ledger.pushes.borrow_mut();
        let number = pushes.len() as JobNumber + 1;
        let delay = millis(0..=3000) * u32::from(fastrand::u8(..4) == 0);
        let job = self
            .queue
            .job(&number)
            .delay(delay)
            .priority(fastrand::i8(-1..=1));
        let id = id.filter(|_| !is_poison(number));
        let job = id.iter().fold(job, NewJob::id);
        let push = Push {
            outcome: Outcome::Unknown,
            not_before: Instant::now() + delay,
            id,
        };
        pushes.insert(number, push);
        (number, job)
    }

    fn note_push(&self, number: JobNumber, outcome: Outcome) {
        let mut pushes = self.ledger.pushes.borrow_mut();
        pushes.get_mut(&number).unwrap().outcome = outcome;
    }

    async fn push(&self) {
        let (ledger, store) = (&self.ledger, &self.process.store);
        let id = (fastrand::u8(..3) == 0).then(some_id);
        let (number, job) = self.new_job(id.clone());
        let added = match (id, fastrand::u8(..3)) {
            (None, 0) => ledger
                .call("enqueue", job.enqueue().commit(store))
                .await
                .map(|()| true),
            (None, 1) => {
                let enqueue = store.stm(async |tx| {
                    tx.run(job.clone().enqueue());
                    count_in(tx, "/pushed").await
                });
                ledger.call("tx.run", enqueue).await.map(|()| true)
            }
            _ => ledger.call("push", job.push()).await,
        };
        self.note_push(number, outcome_of(added));
    }

    async fn look_after(&self) {
        let (ledger, queue, id) = (&self.ledger, &self.queue, some_id());
        match fastrand::u8(..8) {
            0 => {
                let began = Instant::now();
                let (index, ended) = (ledger.cancels.borrow().len(), None);
                let cancel = ledger.call("cancel", queue.cancel(&id));
                let id = id.clone();
                ledger
                    .cancels
                    .borrow_mut()
                    .push(Cancel { id, began, ended });
                match outcome_of(cancel.await) {
                    Outcome::Executed => {
                        ledger.cancels.borrow_mut()[index].ended = Some(Instant::now())
                    }
                    Outcome::NotExecuted => ledger.cancels.borrow_mut()[index].id.clear(),
                    Outcome::Unknown => {}
                }
            }
            1 => {
                // A compaction may overtake it.
                let listed: Result<Vec<JobInfo>, _> = queue.jobs().try_collect().await;
                ledger.note_answer("jobs", listed.is_ok());
                let mut ids =
                    Vec::from_iter(listed.unwrap_or_default().into_iter().map(|job| job.id));
                ids.sort_unstable();
                assert!(ids.windows(2).all(|pair| pair[0] != pair[1]), "{ids:?}");
            }
            2 => drop(ledger.call("stats", queue.stats()).await),
            3 => drop(ledger.call("len", queue.len()).await),
            _ => drop(ledger.call("revive", queue.revive(&id)).await),
        }
    }

    async fn consume(&self) {
        let (ledger, queue) = (&self.ledger, &self.queue);
        let Ok(session) = self.process.live_session().await else {
            return;
        };
        let claimed = match fastrand::u8(..4) {
            0 => ledger.call("try_claim", queue.try_claim(&session)).await,
            _ => ledger.call("claim", queue.claim(&session)).await.map(Some),
        };
        if let Ok(Some(job)) = claimed
            && self.handle(&job).await.is_err()
            && fastrand::bool()
        {
            let _ = ledger.call("release", job.release()).await;
        }
    }

    /// Runs a worker for a while, and then stops it or drops it.
    async fn work(&self) {
        let worker = self.queue.worker().concurrency(3).session_ttl(TTL);
        let worker = worker.timeout(Duration::from_secs(1));
        let run = worker.until(sleep(millis(0..=6000)));
        let run = run.run(async |job| self.handle(job).await);
        if let Ok(stopped) = timeout(millis(0..=12_000), run).await {
            stopped.unwrap();
            self.ledger.note_answer("run", true);
        }
    }

    /// Does one of the things that a handler may. It is `Ok` if a worker may acknowledge the job.
    async fn handle(&self, job: &Job<JobNumber>) -> Result<(), &'static str> {
        let (ledger, number) = (&self.ledger, job.value().unwrap());
        let delivery = ledger.deliveries.borrow().len() + 1;
        let record = Delivery {
            job: number,
            time: Instant::now(),
            attempt: job.attempt(),
            held: None,
            ack: Outcome::NotExecuted,
            may_be_dropped: false,
            not_before: None,
        };
        ledger.deliveries.borrow_mut().insert(delivery, record);
        if is_poison(number) {
            self.kill_session_of(job).await;
            return Err("it is poison");
        }
        self.prove_held(job, delivery).await;
        sleep(millis(0..=30)).await;
        self.prove_held(job, delivery).await;

        let (began, delay) = (Instant::now(), millis(0..=1500));
        let given_back =
            |until| ledger.note(delivery, |delivery| delivery.not_before = Some(until));
        match fastrand::u8(..16) {
            0 => return Err("it has given up"),
            1 => ledger.note(delivery, |delivery| delivery.may_be_dropped = true),
            2 | 3 => {
                let failed = ledger.call("fail", job.fail("it has failed")).await;
                // A dead job may be revived at any time.
                if failed.is_ok() && job.attempt() < MAX_ATTEMPTS {
                    given_back(began + FIRST_BACKOFF);
                }
            }
            4 => drop(ledger.call("bury", job.bury("it is hopeless")).await),
            5 | 6 => {
                if ledger
                    .call("retry_after", job.retry_after(delay))
                    .await
                    .is_ok()
                {
                    given_back(began + delay);
                }
            }
            7 => {
                let unmet = txn! { if "/never" exists => put "/done/{number}" = delivery };
                let _ = ledger.call("unmet ack_with", job.ack_with(unmet)).await;
            }
            8 => {
                ledger.note(delivery, |delivery| delivery.may_be_dropped = true);
                if ledger.call("ack", job.ack()).await == Err(Outcome::NotExecuted) {
                    ledger.note(delivery, |delivery| delivery.may_be_dropped = false);
                    return Err("its `ack` has failed");
                }
            }
            _ => self.acknowledge(job, delivery).await,
        }
        Ok(())
    }

    /// Acknowledges `job` with its effect, and sometimes with a new job of the same id.
    async fn acknowledge(&self, job: &Job<JobNumber>, delivery: usize) {
        let (ledger, number) = (&self.ledger, job.value().unwrap());
        let next = (fastrand::u8(..4) == 0).then(|| self.new_job(Some(job.id().to_owned())));
        let enqueue = next
            .as_ref()
            .map_or(txn! { () }, |(_, next)| next.clone().enqueue());
        ledger.note(delivery, |delivery| delivery.ack = Outcome::Unknown);
        let effect = txn! { put "/done/{number}" = delivery, run enqueue };
        let acked = if fastrand::bool() {
            ledger.call("ack_with", job.ack_with(effect)).await
        } else {
            let in_stm = self.process.store.stm(async |tx| {
                tx.run(effect.clone());
                tx.ack(job);
                count_in(tx, "/acked").await
            });
            ledger.call("tx.ack", in_stm).await
        };
        let outcome = outcome_of(acked.map(|()| true));
        ledger.note(delivery, |delivery| delivery.ack = outcome);
        if let Some((next, _)) = next {
            self.note_push(next, outcome);
        }
    }

    async fn prove_held(&self, job: &Job<JobNumber>, delivery: usize) {
        let touch = txn! { if job.held() => put "/touched" = "", revision };
        let touched = self.ledger.call("held", touch.commit(&self.process.store));
        if let Ok(Branch::Then(revision)) = touched.await {
            self.ledger.note(delivery, |delivery| {
                let first = delivery
                    .held
                    .as_ref()
                    .map_or(revision.get(), |held| *held.start());
                delivery.held = Some(first..=revision.get());
            });
        }
    }

    async fn kill_session_of(&self, job: &Job<JobNumber>) {
        let name = format!("{NAMESPACE}{QUEUE}/.queue/claim/{}", job.id());
        let claims = txn! { if job.held() => keys prefix name.as_bytes() };
        if let Branch::Then(claims) = claims.commit(&self.kv).await.unwrap() {
            self.kv.revoke_lease(claims.entries[0].lease.unwrap());
        }
        job.lost().await;
    }
}

/// Adds one to a key that all processes write, so that attempts conflict.
async fn count_in(tx: &mut Tx, key: &str) -> Result<(), Error> {
    let count: u64 = tx.get(key).await?.unwrap_or(0);
    tx.put(key, count + 1);
    Ok(())
}

/// Whether a call has written.
fn outcome_of(result: Result<bool, Outcome>) -> Outcome {
    match result {
        Ok(true) => Outcome::Executed,
        Ok(false) => Outcome::NotExecuted,
        Err(outcome) => outcome,
    }
}
