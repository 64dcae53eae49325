//! `Session`.

use std::pin::pin;
use std::time::Duration;

use support::proxy::Proxy;
use support::{
    TestResult, assert_fails, assert_invalid, count, entry, etcd, eventually, value, waits, within,
};
use txn_runtime::etcd_client::Client;
use txn_runtime::{ErrorKind, Outcome, Store, txn};

use crate::TTL;

#[tokio::test]
async fn a_session_outlives_its_ttl_until_it_is_closed() -> TestResult {
    let (_etcd, client) = etcd().await;
    let store = Store::new(client);
    let session = store.session(Duration::from_millis(1500)).await?;
    txn! { put "/a" = 1 lease session, put "/b" = 1 lease &session }
        .commit(&store)
        .await?;
    assert!(
        tokio::time::timeout(Duration::from_secs(4), session.lost())
            .await
            .is_err()
    );
    assert_eq!(entry(&store, "/a").await.unwrap().lease, Some(session.id()));

    session.close().await?;
    session.close().await?;
    within(session.lost()).await;
    assert_eq!(value(&store, "/b").await, None);
    assert_fails(
        session.lock("/lock").await,
        ErrorKind::LeaseNotFound,
        Outcome::NotExecuted,
        "session has ended",
    );
    Ok(())
}

#[tokio::test]
async fn a_revoked_session_is_lost_at_its_next_renewal() -> TestResult {
    let (_etcd, mut client, proxy, store) = crate::behind_a_proxy().await;
    let session = store
        .with_timeout(Duration::from_secs(60))
        .session(Duration::from_secs(6))
        .await?;
    client.lease_revoke(session.id().get()).await?;
    // This lock's request never arrives, so only the session can end the call. A session that had
    // merely run out of time could not say that the key is not there.
    proxy.inject(support::proxy::Fault::Hold, "/lock/");
    let refused = within(session.lock("/lock")).await;
    assert_fails(
        refused,
        ErrorKind::LeaseNotFound,
        Outcome::NotExecuted,
        "session has ended",
    );
    assert!(session.is_lost());
    Ok(session.close().await?)
}

#[tokio::test]
async fn the_lease_ends_with_the_last_session_or_guard() -> TestResult {
    let (_etcd, mut client) = etcd().await;
    let session = Store::new(client.clone())
        .session(Duration::from_secs(3600))
        .await?;
    let guard = session.lock("/lock").await?;
    drop(session);
    assert!(waits(guard.lost()).await);
    std::thread::spawn(|| drop(guard)).join().unwrap();
    eventually("the lease is revoked", async || {
        client.leases().await.unwrap().leases().is_empty()
    })
    .await;
    Ok(())
}

#[tokio::test]
async fn a_ttl_or_a_name_that_cannot_work_is_refused() -> TestResult {
    let (_etcd, client) = etcd().await;
    let store = Store::new(client);
    assert_invalid(store.session(Duration::ZERO).await, "above zero");
    assert_invalid(store.session(Duration::MAX).await, "at most");
    assert_invalid(store.session(TTL).await?.lock("").await, "name");
    assert_invalid(store.leader("").await, "name");
    Ok(())
}

#[tokio::test]
async fn a_pause_past_the_ttl_shows_before_any_other_task_has_run() -> TestResult {
    let (_etcd, client) = etcd().await;
    let session = Store::new(client.clone())
        .session(Duration::from_secs(2))
        .await?;
    let guard = session.lock("/held").await?;
    let mut acquiring = pin!(session.lock("/next"));
    tokio::select! { biased; _ = &mut acquiring => panic!("it needs a reply"), () = async {} => {} }
    eventually("it has joined the queue", async || {
        count(&client, "/next/").await == 1
    })
    .await;

    std::thread::sleep(Duration::from_secs(2));
    tokio::select! { biased; () = guard.lost() => {}, () = async {} => panic!("the guard seems alive") }
    // etcd may still have the lease, and then the key in the queue leads.
    assert_fails(
        acquiring.await,
        ErrorKind::LeaseNotFound,
        Outcome::Unknown,
        "session has ended",
    );
    Ok(())
}

#[tokio::test]
async fn a_close_that_failed_can_be_tried_again() -> TestResult {
    let (etcd, mut direct) = etcd().await;
    let proxy = Proxy::before(etcd.endpoint()).await;
    let store = Store::new(Client::connect([proxy.endpoint()], None).await?);
    let session = store
        .with_deadline(Duration::from_secs(1))
        .session(100 * TTL)
        .await?;
    proxy.refuse(true);
    // The first try may go out on the connection that has just been cut, so its outcome is open.
    assert_eq!(
        session.close().await.unwrap_err().kind(),
        ErrorKind::Unavailable
    );

    proxy.refuse(false);
    session.close().await?;
    assert!(direct.leases().await?.leases().is_empty());
    Ok(())
}
