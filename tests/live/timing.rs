//! What is promised about time. It runs on `MemoryKv`, whose clock is paused.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use support::network::slow;
use support::{TestResult, waits, within};
use tokio::time::{Instant, sleep, timeout};
use txn_runtime::testing::{MemoryKv, Trip};
use txn_runtime::{Store, txn};

use crate::rig::{is_outage, next, put};

const SECOND: Duration = Duration::from_secs(1);

/// The defaults of a store.
const TIMEOUT: Duration = Duration::from_secs(5);
const DEADLINE: Duration = Duration::from_secs(30);

/// A connection on which each message takes 10 ms each way.
#[derive(Default)]
struct Network {
    messages: AtomicUsize,
    /// Whether the next reply never arrives. On a watch stream, no later one does either.
    goes_silent: AtomicBool,
}

fn store_on_network(kv: &MemoryKv) -> (Store, Arc<Network>) {
    let network = Arc::<Network>::default();
    let shared = Arc::clone(&network);
    let connection = kv.connect_through(move || {
        shared.messages.fetch_add(1, SeqCst);
        let delay = Some(Duration::from_millis(10));
        Trip {
            there: delay,
            back: delay.filter(|_| !shared.goes_silent.swap(false, SeqCst)),
        }
    });
    (Store::new(connection), network)
}

#[tokio::test(start_paused = true)]
async fn a_silent_stream_is_given_up_within_three_timeouts() {
    for phase in 0..10 {
        let kv = MemoryKv::new();
        let (store, network) = store_on_network(&kv);
        let mut watch = store.watch(txn! { get "/k" as u32 });
        assert_eq!(next(&mut watch).await, "reset");
        sleep(phase * TIMEOUT / 10 + SECOND / 5).await;
        network.goes_silent.store(true, SeqCst);
        let written = Instant::now();
        put(&kv, "/k", 1).await;
        assert_eq!(next(&mut watch).await, "/k=1");
        assert!((TIMEOUT / 2..3 * TIMEOUT).contains(&written.elapsed()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_that_joins_a_watch_gets_its_own_shorter_timeout() -> TestResult {
    let kv = MemoryKv::new();
    let (store, network) = store_on_network(&kv);
    let mut patient = store.follow(txn! { count "/k" });
    within(patient.recv()).await?;
    let mut hasty = store.with_timeout(SECOND / 2).follow(txn! { count "/k" });
    within(hasty.recv()).await?;
    sleep(SECOND / 5).await;
    network.goes_silent.store(true, SeqCst);
    put(&kv, "/k", 1).await;
    assert_eq!(timeout(3 * SECOND / 2, hasty.recv()).await??, 1);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_timeout_that_is_too_short_does_no_harm_once_its_reader_is_gone() {
    let kv = MemoryKv::new();
    let (store, _) = store_on_network(&kv);
    let mut watch = store.watch(txn! { get "/k" as u32 });
    assert_eq!(next(&mut watch).await, "reset");
    let hasty = store.with_timeout(Duration::from_millis(1));
    let _ = timeout(SECOND, hasty.watch(txn! { get "/other" }).recv()).await;
    put(&kv, "/k", 1).await;
    assert_eq!(next(&mut watch).await, "/k=1");
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_reported_at_the_deadline() -> TestResult {
    let kv = MemoryKv::new();
    let mut watch = Store::new(kv.clone()).watch(txn! { get "/k" });
    watch.recv().await?;
    kv.disconnect();
    for _ in 0..2 {
        let start = Instant::now();
        assert!(is_outage(&within(watch.recv()).await.unwrap_err()));
        assert!((DEADLINE..DEADLINE + SECOND).contains(&start.elapsed()));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn changed_reports_an_outage_that_was_found_between_two_calls() -> TestResult {
    let kv = MemoryKv::new();
    let mut cache = Store::new(kv.clone()).cache(txn! { get "/k" }).await?;
    kv.disconnect();
    assert!(waits(cache.changed()).await);
    sleep(DEADLINE + SECOND).await;
    assert!(is_outage(
        &cache.changed().now_or_never().unwrap().unwrap_err()
    ));
    assert!(waits(cache.changed()).await);

    sleep(DEADLINE).await;
    kv.reconnect();
    sleep(TIMEOUT).await;
    assert!(
        waits(cache.changed()).await,
        "an outage that is over was reported"
    );
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_wait_outlasts_the_deadline_and_does_not_poll() -> TestResult {
    let kv = MemoryKv::new();
    let (store, network) = store_on_network(&kv);
    let mut wait = Box::pin(store.wait(txn! { if "/k" exists }));
    assert!(waits(&mut wait).await);
    network.messages.store(0, SeqCst);
    assert!(timeout(100 * TIMEOUT, &mut wait).await.is_err());
    assert!(network.messages.load(SeqCst) <= 2 * 100);

    put(&kv, "/k", 1).await;
    timeout(SECOND / 10, wait).await??;
    sleep(2 * TIMEOUT).await;
    assert_eq!(kv.streams_and_watches(), (0, 0));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn limits_of_zero_or_of_for_ever_work() -> TestResult {
    for (timeout, deadline) in [(TIMEOUT, Duration::ZERO), (Duration::MAX, Duration::MAX)] {
        let kv = MemoryKv::new();
        let store = store_on_network(&kv)
            .0
            .with_timeout(timeout)
            .with_deadline(deadline);
        let cache = within(store.cache(txn! { get "/k" as u32 })).await?;
        let mut wait = Box::pin(store.wait(txn! { if "/k" exists => put "/k" = 2 }));
        assert!(waits(&mut wait).await);
        put(&kv, "/k", 1).await;
        within(wait).await?;
        assert_eq!(within(cache.sync()).await?.get("/k")?.unwrap().value, 2);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_waiter_with_a_short_timeout_silences_nobody() -> TestResult {
    let kv = MemoryKv::new();
    let store = Store::new(slow(&kv, 30).0);
    let mut watch = store.watch(txn! { get "/k" as u32 });
    assert_eq!(next(&mut watch).await, "reset");
    let hasty = store.with_timeout(Duration::from_millis(35));
    let wait = tokio::spawn(async move { hasty.wait(txn! { if "/k" exists }).await });
    sleep(DEADLINE).await;
    put(&kv, "/k", 1).await;
    assert_eq!(timeout(SECOND, next(&mut watch)).await?, "/k=1");
    Ok(timeout(SECOND, wait).await???)
}

#[tokio::test(start_paused = true)]
async fn a_timeout_of_little_more_than_a_round_trip_is_enough() -> TestResult {
    let kv = MemoryKv::new();
    let store = Store::new(slow(&kv, 30).0).with_timeout(Duration::from_millis(50));
    let wait = tokio::spawn(async move { store.wait(txn! { if "/k" exists }).await });
    sleep(SECOND).await;
    put(&kv, "/k", 1).await;
    Ok(timeout(SECOND, wait).await???)
}

#[tokio::test(start_paused = true)]
async fn one_sync_wakes_another_that_it_has_overtaken() -> TestResult {
    let kv = MemoryKv::new();
    let (connection, delays) = slow(&kv, 0);
    let cache = Store::new(connection)
        .cache(txn! { get prefix "/k/" as u32 })
        .await?;
    delays.next([2000]);
    put(&kv, "/k/a", 1).await;
    sleep(SECOND / 10).await;
    let behind = cache.clone();
    let first = tokio::spawn(async move { behind.sync().await });
    sleep(SECOND / 10).await;
    txn! { delete "/k/a" }.commit(&kv).await?;
    assert!(cache.sync().await?.is_empty());
    assert!(timeout(TIMEOUT, first).await???.is_empty());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn waits_that_nobody_polls_hold_up_no_other_reader() -> TestResult {
    let kv = MemoryKv::new();
    put(&kv, "/k", 1).await;
    let (store, _) = store_on_network(&kv);
    let mut waits: FuturesUnordered<_> = (0..300)
        .map(|n| store.wait(txn! { if "/k" exists => put "/done/{n}" = 1 }))
        .collect();
    within(waits.next()).await.unwrap()?;
    let mut follow = store.follow(txn! { count "/k" });
    assert_eq!(timeout(SECOND, follow.recv()).await??, 1);
    Ok(())
}

/// How many messages each of `count` waits takes, when they all want one key and hold it for a while.
async fn messages_for_each_competing_wait(count: usize) -> f64 {
    let kv = MemoryKv::new();
    let (store, network) = store_on_network(&kv);
    support::race(count, |n| {
        let store = store.clone();
        async move {
            let take = txn! { if "/baton" absent => put "/baton" = n };
            store.wait(take).await.unwrap();
            sleep(SECOND / 10).await;
            let hand_on = txn! { if "/baton" value == n => delete "/baton" };
            assert!(hand_on.commit(&store).await.unwrap().succeeded());
        }
    })
    .await;
    network.messages.load(SeqCst) as f64 / count as f64
}

#[tokio::test(start_paused = true)]
async fn a_competing_wait_costs_no_more_in_a_crowd() {
    let few = messages_for_each_competing_wait(10).await;
    let many = messages_for_each_competing_wait(100).await;
    println!("{few} messages each among 10, and {many} among 100");
    assert!(many <= 1.2 * few && many < 10.0);
}

#[tokio::test(start_paused = true)]
async fn a_competing_wait_that_nobody_polls_keeps_no_other_from_winning() -> TestResult {
    let kv = MemoryKv::new();
    put(&kv, "/baton", 0).await;
    let (store, _) = store_on_network(&kv);
    let take = txn! { if "/baton" absent => put "/baton" = 1 };
    let mut forgotten = Box::pin(store.wait(take.clone()));
    assert!((&mut forgotten).now_or_never().is_none());
    let mut polled = Box::pin(store.wait(take));
    assert!(waits(&mut polled).await);
    txn! { delete "/baton" }.commit(&kv).await?;
    Ok(timeout(SECOND, polled).await??)
}
