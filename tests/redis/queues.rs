//! `stm` calls that wait for each other.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use support::{TestResult, assert_fails, eventually, race};
use tokio::sync::Barrier;
use txn_redis::ErrorKind::{Timeout, Unavailable};
use txn_redis::Outcome::NotExecuted;
use txn_redis::{Error, Store};

use crate::{add_by_stm, behind_a_proxy, increment, redis, value};

/// Adds one to "n" from `calls` tasks at once, and counts the attempts.
async fn burst(store: &Store, calls: usize) -> usize {
    let attempts = Arc::new(AtomicUsize::new(0));
    race(calls, |_| {
        let (store, attempts) = (store.clone(), Arc::clone(&attempts));
        async move {
            let add = store.stm(async |tx| {
                attempts.fetch_add(1, Relaxed);
                tx.get("n").await.map(|old| tx.put("n", increment(old)))
            });
            add.await.unwrap();
        }
    })
    .await;
    attempts.load(Relaxed)
}

#[tokio::test]
async fn a_burst_on_one_key_takes_two_attempts_a_call() -> TestResult {
    let (server, conn) = redis().await;
    let store = Store::connect(server.url())
        .await?
        .with_deadline(Duration::MAX);
    let calls = support::load(10_000);
    let attempts = burst(&store, calls).await;
    assert!(attempts < calls * 21 / 10, "{attempts} attempts");
    assert_eq!(value(&conn, "n").await, Some(calls.to_string()));
    Ok(())
}

#[tokio::test]
async fn a_pause_of_the_server_does_not_break_up_the_queue() -> TestResult {
    let (server, conn) = redis().await;
    let store = Store::connect(server.url())
        .await?
        .with_deadline(Duration::MAX);
    let pause = async {
        eventually("it has begun", async || value(&conn, "n").await.is_some()).await;
        server.run::<()>("CLIENT PAUSE 2200").await;
    };
    let before = server.info("total_connections_received").await;
    let (attempts, ()) = tokio::join!(burst(&store, 1000), pause);
    assert!(attempts < 2500, "{attempts} attempts");
    assert_eq!(value(&conn, "n").await.as_deref(), Some("1000"));
    assert!(server.info("total_connections_received").await - before < 20);
    Ok(())
}

#[tokio::test]
async fn calls_that_each_call_stm_do_not_deadlock() -> TestResult {
    let (server, conn) = redis().await;
    let store = Store::connect(server.url()).await?;
    for (calls, in_a_task) in [(200, false), (8, true)] {
        let all_inside = Arc::new(Barrier::new(8));
        let results = race(calls, |_| {
            let (store, all_inside) = (store.clone(), Arc::clone(&all_inside));
            async move {
                let outer = store.stm(async |_| {
                    all_inside.wait().await;
                    let store = store.clone();
                    let inner = async move { add_by_stm(&store, "n").await };
                    if in_a_task {
                        tokio::spawn(inner).await.unwrap()
                    } else {
                        inner.await
                    }
                });
                outer.await
            }
        });
        results.await.into_iter().collect::<Result<(), _>>()?;
    }
    assert_eq!(value(&conn, "n").await.as_deref(), Some("208"));
    Ok(())
}

#[tokio::test]
async fn closures_that_hang_do_not_block_the_others() -> TestResult {
    let (server, conn) = redis().await;
    let store = Store::connect(server.url()).await?;
    for _ in 0..8 {
        let store = store.clone();
        tokio::spawn(async move {
            store
                .stm(async |_| std::future::pending::<Result<(), Error>>().await)
                .await
        });
    }
    burst(&store, 100).await;
    assert_eq!(value(&conn, "n").await.as_deref(), Some("100"));
    Ok(())
}

#[tokio::test]
async fn an_outage_while_queued_is_reported_as_an_outage() -> TestResult {
    for (is_silent, kind) in [(true, Timeout), (false, Unavailable)] {
        let (server, _) = redis().await;
        let (proxy, store) = behind_a_proxy(&server).await;
        proxy.silence("");
        let _kept = is_silent.then_some(proxy);
        let ahead = Arc::new(AtomicUsize::new(0));
        for _ in 0..8 {
            let (store, ahead) = (store.clone(), Arc::clone(&ahead));
            tokio::spawn(async move {
                ahead.fetch_add(1, Relaxed);
                add_by_stm(&store, "n").await
            });
        }
        eventually("eight calls are ahead", async || ahead.load(Relaxed) == 8).await;
        let hasty = store.with_deadline(Duration::from_millis(500));
        assert_fails(add_by_stm(&hasty, "n").await, kind, NotExecuted, "Redis");
    }
    Ok(())
}

#[tokio::test]
async fn queued_updates_come_through_a_pause_with_few_more_requests() -> TestResult {
    let (server, conn) = redis().await;
    let store = Store::connect(server.url()).await?;
    let updates = race(1000, |_| {
        let store = store.clone();
        async move { store.update("n", increment).await.unwrap() }
    });
    server.run::<()>("CLIENT PAUSE 2200").await;
    updates.await;
    let requests = server.take_calls().await["evalsha"];
    assert!(requests < 1100, "{requests}");
    assert_eq!(value(&conn, "n").await.as_deref(), Some("1000"));
    Ok(())
}
