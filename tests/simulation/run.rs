//! One run: a calm, a storm, time to recover, a second calm, the checks, and then some restores.

use std::cell::RefCell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use support::count;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use txn_runtime::testing::MemoryKv;
use txn_runtime::{Error, Outcome, Store, txn};

use crate::history::{History, Id};
use crate::process::{NAMESPACE, Process, TTL};
use crate::truth::Truth;
use crate::{check, faults, restores, work};

const PROCESSES: usize = 3;
const CALM: Duration = Duration::from_secs(2);
const STORM: Duration = Duration::from_secs(25);

/// Enough for the latest request to arrive, and for the repeated deletes to remove what it put.
const RECOVERY: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    pub(crate) batching: bool,
    pub(crate) exactly_once: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Summary {
    pub(crate) calls: u64,
    pub(crate) in_doubt: u64,
    /// A hash of when each call began, and how it ended.
    digest: u64,
}

pub(crate) async fn run(options: Options) -> Summary {
    let kv = MemoryKv::new();
    let auditor = Store::new(kv.clone()).namespace(NAMESPACE);
    let (history, truth) = (Rc::new(History::of(&kv)), Rc::<RefCell<Truth>>::default());
    let (mut readers, mut workers) = (JoinSet::new(), JoinSet::new());
    readers.spawn_local(Truth::record(Rc::clone(&truth), auditor.clone()));
    let mut processes = Vec::new();
    for number in 0..PROCESSES {
        let process = Process::start(number, options, &kv, &history).await;
        processes.push(Rc::new(process.unwrap()));
    }
    for process in &processes {
        work::start_readers(process, &mut readers);
        work::start_workers(process, &mut workers);
    }

    let before = calm().await;
    history.drops_calls.set(true);
    faults::storm(&kv, &processes, STORM).await;
    history.drops_calls.set(false);
    sleep(RECOVERY).await;
    let after = calm().await;
    stop(workers).await;
    assert!(history.lapses.get() > 0, "no registration has lapsed");
    sleep(RECOVERY).await;

    drain_queue(&auditor).await.unwrap();
    assert_all_has_settled(&auditor, &processes).await.unwrap();
    stop(readers).await;
    let count = auditor.counter(work::COUNTER).get().await.unwrap();
    check::everything(&history, &truth.borrow(), count);
    check::progress(&history, before.clone(), after);
    restores::every_view_comes_right(&kv, &auditor, &processes)
        .await
        .unwrap();

    drop(processes);
    // Markers last twice the longest deadline, and a little more.
    sleep(2 * RECOVERY).await;
    assert_eq!(support::count(&kv, "/markers/").await, 0);
    assert_eq!(kv.streams_and_watches(), (0, 0));
    summarize(&history, before.start)
}

async fn calm() -> Range<Instant> {
    let start = Instant::now();
    sleep(CALM).await;
    start..Instant::now()
}

/// Ends `tasks`, and passes on the panic of any that has failed.
pub(crate) async fn stop(mut tasks: JoinSet<()>) {
    tasks.abort_all();
    while let Some(ended) = tasks.join_next().await {
        if let Ok(panic) = ended.unwrap_err().try_into_panic() {
            std::panic::resume_unwind(panic);
        }
    }
}

/// Does the jobs that are left. The processes' sessions are alive, so a claim that leaked stays.
async fn drain_queue(auditor: &Store) -> Result<(), Error> {
    let (queue, session) = (auditor.queue::<Id>("/jobs"), auditor.session(TTL).await?);
    for _ in 0..queue.len().await? {
        let job = queue
            .try_claim(&session)
            .await?
            .expect("a claim has leaked");
        job.ack_with(txn! { put "/data/done/0" = job.value()? })
            .await?;
    }
    assert_eq!(count(auditor, "/jobs/").await, 0, "a claim has no job");
    Ok(())
}

async fn assert_all_has_settled(auditor: &Store, processes: &[Rc<Process>]) -> Result<(), Error> {
    assert_eq!(count(auditor, "/lines/").await, 0, "an entry has leaked");
    let _term = auditor
        .session(TTL)
        .await?
        .campaign(work::ELECTION, "auditor")
        .await?;
    sleep(CALM).await;
    let cells = txn! { get prefix "/data/cell/" as Id }
        .commit(auditor)
        .await?;
    for process in processes {
        assert!(
            process
                .cache
                .snapshot()
                .iter()
                .map(Result::unwrap)
                .eq(cells.iter()),
            "a cache is stale"
        );
        assert_eq!(process.leader.borrow().as_deref(), Some(&b"auditor"[..]));
    }
    assert_eq!(
        count(auditor, "/up/").await,
        PROCESSES as u64,
        "a registration is missing"
    );
    for process in processes {
        process.registration.close().await?;
    }
    sleep(CALM).await;
    assert_eq!(count(auditor, "/up/").await, 0, "a registration came back");
    Ok(())
}

fn summarize(history: &History, start: Instant) -> Summary {
    let (calls, mut digest) = (history.calls.borrow(), DefaultHasher::new());
    for call in calls.values() {
        (call.began - start, &call.during, call.outcome).hash(&mut digest);
    }
    let with = |outcome| {
        let failed = calls.values().filter(|call| call.error.is_some());
        failed.filter(|call| call.outcome == outcome).count() as u64
    };
    assert!(
        with(Outcome::Unknown) > 0 && with(Outcome::NotExecuted) > 0,
        "the faults hit nothing"
    );
    Summary {
        calls: calls.len() as u64,
        in_doubt: with(Outcome::Unknown),
        digest: digest.finish(),
    }
}
