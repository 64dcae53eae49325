//! The connections and faults of `MemoryKv`.

use std::time::Duration;

use support::{TestResult, assert_fails, count, entry, value, waits, within};
use tokio::time::{Instant, sleep};
use txn_runtime::ErrorKind::{Compacted, KeyNotFound, Unavailable};
use txn_runtime::Outcome::{NotExecuted, Unknown};
use txn_runtime::testing::MemoryKv;
use txn_runtime::{Store, txn};

use crate::TTL;

#[tokio::test]
async fn a_disconnect_refuses_the_requests_of_one_connection_and_its_clones() -> TestResult {
    let kv = MemoryKv::new();
    let (clone, other) = (kv.clone(), kv.connect());
    let put = txn! { put "/k" = "v" };
    kv.disconnect();
    let refused = put.clone().commit(&clone).await;
    assert_fails(refused, Unavailable, NotExecuted, "disconnected");
    assert_eq!(value(&other, "/k").await, None);
    assert_eq!(value(kv.connect(), "/k").await, None);

    clone.reconnect();
    put.commit(&kv).await?;
    assert_eq!(value(&other, "/k").await.unwrap(), "v");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_disconnect_breaks_watches_which_then_resume_with_no_gap() -> TestResult {
    let kv = MemoryKv::new();
    let ours = kv.connect();
    let mut watch = Store::new(ours.clone()).watch(txn! { get prefix "/p/" });
    let mut theirs = Store::new(kv.clone()).watch(txn! { get prefix "/p/" });
    assert!(watch.recv().await?.reset && theirs.recv().await?.reset);

    ours.disconnect();
    assert_eq!(kv.streams_and_watches(), (1, 1));
    let revision = txn! { put "/p/a" = "v", revision }.commit(&kv).await?;
    assert_eq!(theirs.recv().await?.revision, revision);
    assert!(waits(watch.recv()).await);

    ours.reconnect();
    let changes = within(watch.recv()).await?;
    assert_eq!((changes.revision, changes.reset), (revision, false));
    Ok(())
}

#[tokio::test]
async fn only_the_next_write_of_that_connection_loses_its_reply() -> TestResult {
    let kv = MemoryKv::new();
    let put = txn! { put "/k" = "v" };
    kv.lose_next_reply();
    put.clone().commit(kv.connect()).await?;
    assert_eq!(count(&kv, "/k").await, 1);
    let refused = txn! { put "/missing" keep value }.commit(&kv).await;
    assert_fails(refused, KeyNotFound, NotExecuted, "key not found");

    let lost = put.clone().commit(kv.clone()).await;
    assert_fails(lost, Unavailable, Unknown, "lost the reply");
    put.commit(&kv).await?;
    assert_eq!(entry(&kv, "/k").await.unwrap().version.get(), 3);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn compact_drops_the_history_before_the_current_revision() -> TestResult {
    let kv = MemoryKv::new();
    let old = txn! { put "/a" = "1", put "/b" = "1", revision };
    let old = old.commit(&kv).await?;
    txn! { delete "/b" }.commit(&kv).await?;
    let now = txn! { put "/c" = "1", revision }.commit(&kv).await?;
    kv.compact();
    txn! { delete "/a" }.commit(&kv).await?;

    let gone = txn! { get "/a" at old }.commit(&kv).await;
    assert_fails(gone, Compacted, NotExecuted, "compacted");
    assert_eq!(txn! { count prefix "/" at now }.commit(&kv).await?, 2);
    let mut watch = Store::new(kv).watch(txn! { get prefix "/" }).after(old);
    let changes = within(watch.recv()).await?;
    assert_eq!((changes.reset, changes.events.len()), (true, 1));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_session_expires_by_the_clock_but_a_granted_lease_does_not() -> TestResult {
    let kv = MemoryKv::new();
    let (ours, lease) = (kv.connect(), kv.grant_lease());
    let session = Store::new(ours.clone()).session(TTL).await?;
    txn! { put "/session" = "" lease session, put "/granted" = "" lease lease }
        .commit(&kv)
        .await?;
    sleep(10 * TTL + Duration::from_secs(1)).await;
    assert_eq!(count(&kv, "/").await, 2);

    ours.disconnect();
    let cut = Instant::now();
    within(Store::new(kv.clone()).wait(txn! { if "/session" absent })).await?;
    assert!((TTL * 2 / 3..=TTL).contains(&cut.elapsed()));
    assert!(session.is_lost());
    assert_eq!(count(&kv, "/granted").await, 1);
    Ok(())
}
