//! `follow`.

use futures_util::StreamExt;
use support::{TestResult, assert_invalid, waits, within};
use txn_runtime::{Branch, ErrorKind, txn};

use crate::rig::{Rig, Scope, despite_outages, is_outage, pair};

in_each_scope!(
    the_output_comes_now_and_after_a_change_of_any_key_it_names,
    quick_changes_end_with_the_last_and_are_never_half_seen,
    a_value_that_does_not_decode_is_reported_once,
    a_change_during_an_outage_counts_even_if_the_reply_does_not_show_it,
    a_transaction_that_writes_is_invalid_on_every_call,
);

async fn the_output_comes_now_and_after_a_change_of_any_key_it_names(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    let read = txn! { if "/on" exists => get "/k" as u32; else => count prefix "/k/" };
    let mut follow = rig.store.follow(read);
    assert_eq!(within(follow.recv()).await?, Branch::Else(0));
    rig.put("/unread", 1).await;
    assert!(waits(follow.recv()).await);

    rig.put("/k/a", 1).await;
    assert_eq!(within(follow.recv()).await?, Branch::Else(1));
    rig.put("/on", 1).await;
    assert_eq!(within(follow.recv()).await?, Branch::Then(None));
    rig.put("/k", 2).await;
    let entry = within(follow.recv()).await?.into_result().unwrap();
    assert_eq!(pair(&entry.unwrap()), "/k=2");

    drop(follow);
    rig.until_watches(0).await;
    Ok(())
}

async fn quick_changes_end_with_the_last_and_are_never_half_seen(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    let mut follow = rig.store.follow(txn! { get "/a" as u32, get "/b" as u32 });
    let reader = tokio::spawn(async move {
        for _ in 0..=60 {
            let (a, b) = follow.next().await.unwrap().unwrap();
            let [a, b] = [a, b].map(|entry| entry.map(|entry| entry.value));
            assert_eq!(a, b);
            if a == Some(60) {
                return;
            }
        }
        panic!("there were more outputs than changes");
    });
    for n in 1..=60_u32 {
        txn! { put "/a" = n, put "/b" = n }
            .commit(&rig.writer)
            .await?;
    }
    Ok(within(reader).await?)
}

async fn a_value_that_does_not_decode_is_reported_once(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    txn! { put "/k" = "text" }.commit(&rig.writer).await?;
    let mut follow = rig.store.follow(txn! { get "/k" as u32 });
    let error = within(follow.next()).await.unwrap().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Decode);
    rig.proxy.cut();
    assert!(waits(follow.next()).await);
    rig.put("/k", 1).await;
    assert_eq!(within(follow.next()).await.unwrap()?.unwrap().value, 1);
    Ok(())
}

async fn a_transaction_that_writes_is_invalid_on_every_call(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    let mut follow = rig
        .store
        .follow(txn! { if "/a" absent => { if "/b" exists => delete "/b" } });
    for _ in 0..2 {
        assert_invalid(follow.recv().await, "only reads");
    }
    assert_invalid(follow.next().await.unwrap(), "only reads");
    assert!(follow.next().await.is_none());
    Ok(())
}

async fn a_change_during_an_outage_counts_even_if_the_reply_does_not_show_it(
    scope: Scope,
) -> TestResult {
    let rig = Rig::start(scope).await;
    let before = rig.put("/k/a", 1).await;
    let mut follow = rig.store.follow(txn! { count prefix b"/k/a", revision });
    assert_eq!(within(follow.recv()).await?, (1, before));
    rig.disconnect().await;
    let after = rig.put("/k/a", 2).await;
    rig.reconnect();
    assert_eq!(within(follow.recv()).await?, (1, after));
    Ok(())
}

/// Only a read that waits for a quorum fails on a member that is cut off.
#[tokio::test]
async fn serializable_is_dropped() -> TestResult {
    let cluster = support::cluster::Cluster::start().await;
    let second = std::time::Duration::from_secs(1);
    let store = txn_runtime::Store::new(cluster.members[0].client().await);
    let store = store.with_timeout(10 * second).with_deadline(second);
    let read = txn! { count "/k" }.serializable();
    let mut opens_the_stream = store.follow(read.clone());
    despite_outages!(opens_the_stream.recv());
    cluster.isolate(0);
    assert_eq!(read.clone().commit(&store).await?, 0);
    assert!(is_outage(
        &within(store.follow(read).recv()).await.unwrap_err()
    ));
    Ok(())
}
