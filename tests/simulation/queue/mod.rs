//! Every call of the queue, from several processes, through the same faults as the main simulation.
//!
//! A job's value is a number that no other job has. Its effect is to put `/done/{job}`.

mod actors;
mod check;
mod ledger;

use std::rc::Rc;
use std::time::Duration;

use futures_util::TryStreamExt;
use support::setting;
use tokio::task::JoinSet;
use tokio::time::sleep;
use txn_runtime::recipes::{JobInfo, JobState};
use txn_runtime::testing::MemoryKv;
use txn_runtime::{Error, Store, txn};

use crate::faults;
use crate::history::History;
use crate::process::{NAMESPACE, Process, TTL};
use crate::run::{Options, stop};
use actors::{Actor, MAX_ATTEMPTS};
use ledger::{JobNumber, Ledger};

const STORM: Duration = Duration::from_secs(25);

/// Enough for the latest request to arrive, and for every delay to pass.
const RECOVERY: Duration = Duration::from_secs(10);

#[test]
fn the_queue_keeps_its_promises() {
    let (first, wanted) = (setting("TXN_SEED", 1), setting("TXN_CALLS", 1));
    let mut calls = 0;
    for (count, seed) in (first..).enumerate() {
        if count >= 2 && calls >= wanted {
            break;
        }
        let options = Options {
            batching: seed & 1 > 0,
            exactly_once: seed & 2 > 0,
        };
        calls += crate::seeded(seed, run(options));
        println!("seed {seed}, {options:?}: {calls} calls so far");
    }
}

/// Returns how many calls were made.
async fn run(options: Options) -> u64 {
    let kv = MemoryKv::new();
    let auditor = Store::new(kv.clone()).namespace(NAMESPACE);
    let (history, ledger) = (Rc::new(History::of(&kv)), Rc::new(Ledger::default()));
    let (mut readers, mut producers, mut consumers) =
        (JoinSet::new(), JoinSet::new(), JoinSet::new());
    readers.spawn_local(Rc::clone(&ledger).record(auditor.clone()));
    let mut processes = Vec::new();
    for number in 0..3 {
        let process = Process::start(number, options, &kv, &history).await;
        processes.push(Rc::new(process.unwrap()));
    }
    for process in &processes {
        Actor::new(process, &ledger, &kv).start(&mut producers, &mut consumers);
    }

    ledger.drops_calls.set(true);
    faults::storm(&kv, &processes, STORM).await;
    ledger.drops_calls.set(false);
    stop(producers).await;
    sleep(RECOVERY).await;
    stop(consumers).await;
    sleep(RECOVERY).await;

    let dead = drain(&auditor, &kv).await.unwrap();
    sleep(Duration::from_millis(1)).await;
    stop(readers).await;
    check::everything(&ledger, &dead);
    ledger.calls.get()
}

/// Does the jobs that are left, and gives the dead. The sessions are alive, so a claim that leaked stays.
async fn drain(auditor: &Store, kv: &MemoryKv) -> Result<Vec<JobInfo>, Error> {
    let queue = auditor.queue::<JobNumber>(actors::QUEUE);
    let queue = queue.with_max_attempts(MAX_ATTEMPTS);
    loop {
        let session = auditor.session(TTL).await?;
        let Some(job) = queue.try_claim(&session).await? else {
            break;
        };
        let number = job.value()?;
        if ledger::is_poison(number) {
            kv.revoke_lease(session.id());
        } else {
            job.ack_with(txn! { put "/done/{number}" = 0 }).await?;
        }
    }
    let dead: Vec<JobInfo> = queue.jobs().try_collect().await?;
    assert!(
        dead.iter().all(|job| job.state == JobState::Dead),
        "{dead:?}"
    );
    assert_eq!(queue.stats().await?.dead, dead.len() as u64);
    let keys = support::count(auditor, "/tasks/.queue/").await;
    assert_eq!(keys, dead.len() as u64, "a key has no job");
    Ok(dead)
}
