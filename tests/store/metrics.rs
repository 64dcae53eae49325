//! The `metrics` feature. Each test has one thread, and a recorder for that thread.

use std::collections::BTreeMap;
use std::time::Duration;

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use support::proxy::Fault;
use support::{TestResult, etcd, eventually, within};
use txn_runtime::{Error, Store, txn};

use crate::{TTL, behind_a_proxy};

/// What each series has gained since the last look, by its name and labels. Of a histogram, that is its samples.
fn gained(recorder: &DebuggingRecorder) -> BTreeMap<String, u64> {
    let mut series = BTreeMap::new();
    for (key, _, help, value) in recorder.snapshotter().snapshot().into_vec() {
        assert!(help.is_some(), "{key:?} has no help text");
        let count = match value {
            DebugValue::Counter(count) => count,
            DebugValue::Histogram(samples) => samples.len() as u64,
            other => panic!("{other:?}"),
        };
        let mut words = vec![key.key().name()];
        words.extend(key.key().labels().map(|label| label.value()));
        assert!(
            include_str!("../../docs/operations.md").contains(words[0]),
            "{words:?} is not in the manual"
        );
        if count > 0 {
            series.insert(words.join(" "), count);
        }
    }
    series
}

#[track_caller]
fn assert_gained(recorder: &DebuggingRecorder, expected: &[(&str, u64)]) {
    let expected = expected
        .iter()
        .map(|(series, count)| (series.to_string(), *count));
    assert_eq!(gained(recorder), expected.collect());
}

#[tokio::test]
async fn requests_are_counted_by_outcome_and_so_are_resends() -> TestResult {
    let recorder = DebuggingRecorder::new();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let (_etcd, _, proxy, store) = behind_a_proxy().await;
    txn! { put "/k" = 1 }.commit(&store).await?;
    txn! { put "/k" = 1 lease 404 }
        .commit(&store)
        .await
        .unwrap_err();
    proxy.inject(Fault::DropReply, "/k");
    txn! { count "/k" }.commit(&store).await?;
    assert_gained(
        &recorder,
        &[
            ("txn_requests_total txn ok", 2),
            ("txn_requests_total txn not_executed", 1),
            ("txn_requests_total txn unknown", 1),
            ("txn_request_duration_seconds txn", 4),
            ("txn_resends_total", 1),
        ],
    );

    proxy.inject(Fault::Hold, "/k");
    let impatient = store.clone().with_timeout(Duration::from_millis(50));
    txn! { put "/k" = 2 }.commit(impatient).await.unwrap_err();
    let batching = store.with_batching();
    tokio::try_join!(
        txn! { put "/a" = 1 }.commit(&batching),
        txn! { put "/b" = 1 }.commit(&batching)
    )?;
    assert_gained(
        &recorder,
        &[
            ("txn_requests_total txn unknown", 1),
            ("txn_requests_total txn ok", 1),
            ("txn_request_duration_seconds txn", 2),
        ],
    );
    Ok(())
}

#[tokio::test]
async fn conflicts_reopened_streams_and_lost_sessions_are_counted() -> TestResult {
    let recorder = DebuggingRecorder::new();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let (_etcd, mut client, proxy, store) = behind_a_proxy().await;
    let overtaken_once = store.stm(async |tx| {
        if tx.get::<u32>("/k").await?.is_none() {
            txn! { put "/k" = 1 }.commit(&client).await?;
        }
        tx.put("/k", 2);
        Ok::<_, Error>(())
    });
    overtaken_once.await?;
    assert_eq!(gained(&recorder)["txn_conflicts_total"], 1);

    let mut follow = store.follow(txn! { count "/watched" });
    follow.recv().await?;
    store.session(TTL).await?.close().await?;
    let session = store.session(Duration::from_secs(3)).await?;
    client.lease_revoke(session.id().get()).await?;
    within(session.lost()).await;
    let mut losses = 0;
    eventually("the loss and a broken stream are counted", async || {
        proxy.cut();
        let series = gained(&recorder);
        let lost = series
            .iter()
            .filter(|(name, _)| name.starts_with("txn_sessions_lost_total"));
        losses += lost.map(|(_, count)| count).sum::<u64>();
        losses > 0 && series.contains_key("txn_watch_reopens_total")
    })
    .await;
    assert_eq!(losses, 1);
    Ok(())
}

#[tokio::test]
async fn an_update_counts_only_the_attempts_that_lost() -> TestResult {
    let recorder = DebuggingRecorder::new();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let (_etcd, client) = etcd().await;
    let stores = [(); 2].map(|()| Store::new(client.clone()));
    let attempts = std::sync::atomic::AtomicU64::new(0);
    let increment = |old: Option<u32>| {
        attempts.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        old.unwrap_or(0) + 1
    };
    for _ in 0..5 {
        tokio::try_join!(
            stores[0].update("/k", increment),
            stores[1].update("/k", increment)
        )?;
    }
    let conflicts = gained(&recorder).remove("txn_conflicts_total");
    assert_eq!(conflicts.unwrap_or(0), attempts.into_inner() - 10);
    Ok(())
}

#[tokio::test]
async fn jobs_are_counted_by_result() -> TestResult {
    let recorder = DebuggingRecorder::new();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let (_etcd, client) = etcd().await;
    let store = Store::new(client);
    let (queue, session) = (store.queue::<u32>("/jobs"), store.session(TTL).await?);
    let hour = Duration::from_secs(3600);
    let queue = queue.with_backoff(hour, hour);
    let next = async || {
        queue.push(&1).await?;
        queue.claim(&session).await
    };
    next().await?.ack().await?;
    next().await?.ack_with(txn! { put "/done" = 1 }).await?;
    next()
        .await?
        .fail("a reason that no label may hold")
        .await?;
    drop(next().await?);
    next().await?.bury("another").await?;
    next().await?.retry_after(hour).await?;
    let cancelled = next().await?;
    queue.cancel(cancelled.id()).await?;
    cancelled.ack().await.unwrap_err();

    let mut series = gained(&recorder);
    series.retain(|name, _| name.starts_with("txn_jobs_total"));
    let expected = [
        ("dead", 1),
        ("done", 2),
        ("failed", 2),
        ("lost", 1),
        ("returned", 1),
    ];
    assert_eq!(
        series,
        expected
            .map(|(result, count)| (format!("txn_jobs_total {result}"), count))
            .into()
    );
    Ok(())
}
