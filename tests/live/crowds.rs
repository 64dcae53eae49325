//! Thousands of waiters on one store. Every other one goes through a namespace.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use support::{TestResult, count, eventually};
use tokio::task::JoinSet;
use tokio::time::sleep;
use txn_runtime::testing::MemoryKv;
use txn_runtime::{Error, Store, txn};

use crate::rig::{MESSAGES, Rig, STREAMS, Scope, TTL};

/// Two checks of the stream are two reads and two probes. A third may straddle the time measured.
const IDLE_MESSAGES: i64 = 6;

/// A store with no proxy before it, and a prefix, for which waiter `n` finds the keys under `/all`.
fn view(rig: &Rig, n: usize) -> (Store, &'static str) {
    match n % 2 {
        0 => (rig.writer.clone(), "/all"),
        _ => (rig.writer.namespace("/all"), ""),
    }
}

/// Waits until `metric` has reached `goal`. It fails only if the metric stops growing.
async fn until_metric_reaches(rig: &Rig, metric: &str, goal: i64) {
    let mut reached = 0;
    while reached < goal {
        let before = reached;
        eventually(&format!("{metric} grows past {before}"), async || {
            sleep(Duration::from_millis(300)).await;
            reached = rig.metric(metric).await;
            reached > before
        })
        .await;
    }
}

async fn messages_in(rig: &Rig, seconds: u64) -> i64 {
    let before = rig.metric(MESSAGES).await;
    sleep(Duration::from_secs(seconds)).await;
    rig.metric(MESSAGES).await - before
}

async fn assert_idle_on_one_stream(rig: &Rig, watches: i64) {
    // On a busy machine, the last waiters may still be arriving after a quiet second.
    eventually("ten seconds pass with only a few messages", async || {
        if messages_in(rig, 1).await > 0 {
            return false;
        }
        let messages = messages_in(rig, 10).await;
        println!("{messages} messages in ten seconds");
        messages <= IDLE_MESSAGES
    })
    .await;
    assert_eq!(rig.metric(STREAMS).await, 1);
    rig.until_watches(watches).await;
}

const ANSWERED_TXNS: &str = r#"grpc_server_handled_total{grpc_code="OK",grpc_method="Txn""#;

/// Joins every task, and counts those that were not aborted.
async fn served(mut tasks: JoinSet<Result<(), Error>>) -> TestResult<usize> {
    let mut served = 0;
    while let Some(ended) = support::within(tasks.join_next()).await {
        if !ended.as_ref().is_err_and(|error| error.is_cancelled()) {
            ended??;
            served += 1;
        }
    }
    Ok(served)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn thousands_of_waits_share_a_stream_and_cost_nothing_while_idle() -> TestResult {
    let rig = Rig::start(Scope::Root).await;
    let mut waits = JoinSet::new();
    let mut handles = Vec::new();
    let crowd = support::load(10_000);
    for n in 0..crowd {
        let (store, all) = view(&rig, n);
        handles.push(waits.spawn(async move {
            let found = store.wait(txn! { if "{all..}/{n}" exists => get "{all..}/{n}" as usize });
            assert_eq!(found.await?.unwrap().value, n);
            Ok(())
        }));
    }
    // Each tests its condition before it watches, and once more after.
    until_metric_reaches(&rig, ANSWERED_TXNS, 2 * crowd as i64).await;
    assert_idle_on_one_stream(&rig, crowd as i64).await;

    let staying = crowd / 10 * 9;
    handles[staying..].iter().for_each(|handle| handle.abort());
    rig.until_watches(staying as i64).await;
    for hundred in 0..staying / 100 {
        let keys = 100 * hundred..100 * (hundred + 1);
        txn! { for n in keys { put "/all/{n}" = n } }
            .commit(&rig.writer)
            .await?;
    }
    assert_eq!(served(waits).await?, staying);
    rig.until_watches(0).await;
    eventually("the stream is closed", async || {
        rig.metric(STREAMS).await == 0
    })
    .await;
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_crowd_of_lock_waiters_shares_a_watch_and_is_served() -> TestResult {
    let rig = Rig::start(Scope::Root).await;
    let sessions = [
        view(&rig, 0).0.session(TTL).await?,
        view(&rig, 1).0.session(TTL).await?,
    ];
    let first = sessions[0].lock("/all/lock").await?;
    let is_held = Arc::new(AtomicBool::new(true));
    let mut waiters = JoinSet::new();
    let crowd = support::load(3_000);
    for n in 0..crowd {
        let (session, all) = (sessions[n % 2].clone(), view(&rig, n).1);
        let is_held = Arc::clone(&is_held);
        waiters.spawn(async move {
            let guard = session.lock(format!("{all}/lock")).await?;
            assert!(!is_held.swap(true, SeqCst), "two hold the lock");
            tokio::task::yield_now().await;
            is_held.store(false, SeqCst);
            guard.unlock().await
        });
    }
    until_metric_reaches(&rig, "etcd_debugging_mvcc_keys_total", crowd as i64 + 1).await;
    assert_idle_on_one_stream(&rig, 1).await;

    is_held.store(false, SeqCst);
    first.unlock().await?;
    assert_eq!(served(waiters).await?, crowd);
    assert_eq!(count(&rig.writer, "/all/lock/").await, 0);
    rig.until_watches(0).await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_crowd_joins_a_line_a_part_at_a_time() -> TestResult {
    let kv = MemoryKv::new();
    let store = Store::new(support::network::slow(&kv, 100).0);
    let (session, mut waiters) = (store.session(TTL).await?, JoinSet::new());
    for session in vec![session.clone(); 1000] {
        waiters.spawn(async move { session.lock("/l").await?.unlock().await });
    }
    sleep(Duration::from_millis(50)).await;
    assert!((100..200).contains(&count(&kv, "/l/").await));
    assert_eq!(served(waiters).await?, 1000);
    Ok(())
}
