//! Locks and elections.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use support::proxy::Proxy;
use support::{TestResult, assert_fails, count, etcd, eventually, race, value, waits, within};
use tokio::task::JoinHandle;
use txn_runtime::etcd_client::Client;
use txn_runtime::{Error, ErrorKind, Guard, Outcome, Session, Store, txn};

use crate::{TTL, increment};

/// Starts to wait for `/lock`, and returns once that is in the queue.
async fn queue(session: &Session, client: &Client) -> JoinHandle<Result<Guard, Error>> {
    let (before, session) = (count(client, "/lock/").await, session.clone());
    let waiter = tokio::spawn(async move { session.lock("/lock").await });
    eventually("the waiter is queued", async || {
        count(client, "/lock/").await > before
    })
    .await;
    waiter
}

#[tokio::test(flavor = "multi_thread")]
async fn tasks_exclude_each_other_on_one_session_and_across_sessions() -> TestResult {
    let (_etcd, client) = etcd().await;
    let store = Store::new(client.clone());
    let (sessions, tokens) = (
        [store.session(TTL).await?, store.session(TTL).await?],
        Arc::new(Mutex::new(Vec::new())),
    );
    race(24, |task| {
        let (session, store, tokens) = (
            sessions[task % 2].clone(),
            store.clone(),
            Arc::clone(&tokens),
        );
        async move {
            for _ in 0..3 {
                let guard = session.lock("/lock").await.unwrap();
                tokens.lock().unwrap().push(guard.token());
                let seen = txn! { get "/n" as u32 }
                    .commit(&store)
                    .await
                    .unwrap()
                    .map(|entry| entry.value);
                assert!(
                    txn! { if guard.held() => put "/n" = increment(seen) }
                        .commit(&store)
                        .await
                        .unwrap()
                        .succeeded()
                );
                guard.unlock().await.unwrap();
            }
        }
    })
    .await;
    assert_eq!(
        (
            value(&client, "/n").await.as_deref(),
            count(&client, "/lock/").await
        ),
        (Some("72"), 0)
    );
    assert!(tokens.lock().unwrap().is_sorted_by(|a, b| a < b));
    Ok(())
}

#[tokio::test]
async fn a_dropped_guard_and_a_cancelled_wait_release() -> TestResult {
    let (_etcd, client) = etcd().await;
    let session = Store::new(client.clone()).session(TTL).await?;
    let holder = session.lock("/lock").await?;
    let (cancelled, mut last) = (
        queue(&session, &client).await,
        queue(&session, &client).await,
    );
    cancelled.abort();
    eventually("the cancelled wait has left", async || {
        count(&client, "/lock/").await == 2
    })
    .await;
    assert!(waits(&mut last).await);
    drop(holder);
    within(last).await??.unlock().await?;

    // Each round drops a `lock` one poll later, until it no longer has to wait.
    let mut dropped = 0;
    for polls in 1..100 {
        let (mut lock, mut made) = (std::pin::pin!(session.lock("/lock")), 0);
        let ended = std::future::poll_fn(|cx| {
            made += 1;
            match lock.as_mut().poll(cx) {
                std::task::Poll::Pending if made < polls => std::task::Poll::Pending,
                polled => std::task::Poll::Ready(polled.is_ready()),
            }
        });
        if within(ended).await {
            break;
        }
        dropped += 1;
    }
    assert!(dropped > 0);
    within(session.lock("/lock")).await?.unlock().await?;
    eventually("no key is left", async || {
        count(&client, "/lock/").await == 0
    })
    .await;
    Ok(())
}

#[tokio::test]
async fn an_uncontended_lock_is_one_request_and_a_release_wakes_only_the_next() -> TestResult {
    let (etcd, client) = etcd().await;
    let (mut proxies, mut sessions) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        let proxy = Proxy::before(etcd.endpoint()).await;
        sessions.push(
            Store::new(Client::connect([proxy.endpoint()], None).await?)
                .with_timeout(10 * TTL)
                .session(TTL)
                .await?,
        );
        proxies.push(proxy);
    }
    let holder = sessions[0].lock("/lock").await?;
    assert_eq!(proxies[0].take_requests("/lock/"), 1);
    let first = format!("/lock/{:x}-0", sessions[0].id().get());
    assert!(
        txn! { if first createrev == holder.token() && first value == "" }
            .commit(&client)
            .await?
            .succeeded()
    );

    let (next, mut last) = (
        queue(&sessions[1], &client).await,
        queue(&sessions[2], &client).await,
    );
    let mut sent = 0;
    // It joins, watches the line, and lists it. Its stream's own check reads the line too.
    eventually("the last waiter has settled", async || {
        sent += proxies[2].take_requests("/lock/");
        sent >= 4
    })
    .await;
    assert!(waits(&mut last).await);
    proxies[2].take_requests("/lock/");
    holder.unlock().await?;
    let next = within(next).await??;
    assert!(waits(&mut last).await);
    assert_eq!(proxies[2].take_requests("/lock/"), 0);
    next.unlock().await?;
    Ok(within(last).await??.unlock().await?)
}

#[tokio::test]
async fn try_lock_does_not_wait_and_leaves_nothing_behind() -> TestResult {
    let (_etcd, client) = etcd().await;
    let session = Store::new(client.clone()).session(TTL).await?;
    let guard = session.try_lock("/lock").await?.unwrap();
    assert!(session.try_lock("/lock").await?.is_none());
    assert_eq!(count(&client, "/lock/").await, 1);
    let held = guard.held();
    guard.unlock().await?;
    let _again = session.try_lock("/lock").await?.unwrap();
    assert!(!txn! { if held }.commit(&client).await?.succeeded());
    Ok(())
}

#[tokio::test]
async fn deeper_keys_neither_block_nor_hide_the_holder() -> TestResult {
    let (_etcd, client) = etcd().await;
    let store = Store::new(client.clone());
    let session = store.session(TTL).await?;
    let clutter = async |name| {
        txn! { for n in 0..40 { put "/lock/{name}/{n}" = "" } }
            .commit(&client)
            .await
    };
    clutter("older").await?;
    let guard = within(session.campaign("/lock", "me")).await?;
    clutter("newer").await?;
    assert!(session.try_lock("/lock").await?.is_none());
    assert_eq!(store.leader("/lock").await?.unwrap().value, b"me");
    guard.unlock().await?;
    assert_eq!(store.leader("/lock").await?, None);
    Ok(())
}

#[tokio::test]
async fn a_waiter_ignores_the_deadline_but_not_the_loss_of_its_key() -> TestResult {
    let (_etcd, mut client) = etcd().await;
    let store = Store::new(client.clone()).with_deadline(Duration::from_millis(100));
    let (session, doomed) = (store.session(TTL).await?, store.session(TTL).await?);
    let holder = session.lock("/lock").await?;
    let (dead, mut patient) = (
        queue(&doomed, &client).await,
        queue(&session, &client).await,
    );
    client.lease_revoke(doomed.id().get()).await?;
    assert_fails(
        within(dead).await?,
        ErrorKind::LeaseNotFound,
        Outcome::NotExecuted,
        "",
    );
    assert!(waits(&mut patient).await);
    holder.unlock().await?;
    Ok(within(patient).await??.unlock().await?)
}

#[tokio::test]
async fn a_guard_whose_key_is_deleted_is_lost_and_cannot_release_its_successor() -> TestResult {
    let (_etcd, client) = etcd().await;
    let session = Store::new(client.clone()).session(TTL).await?;
    let former = session.lock("/lock").await?;
    let delete = async {
        assert!(waits(former.lost()).await);
        txn! { delete prefix "/lock/" }.commit(&client).await
    };
    tokio::join!(within(former.lost()), delete).1?;
    let successor = session.lock("/lock").await?;
    assert!(!txn! { if former.held() }.commit(&client).await?.succeeded());
    former.unlock().await?;
    assert!(
        txn! { if successor.held() }
            .commit(&client)
            .await?
            .succeeded()
    );
    Ok(())
}

#[tokio::test]
async fn a_waiter_whose_key_goes_with_the_holders_does_not_get_the_lock() -> TestResult {
    let (_etcd, client) = etcd().await;
    let session = Store::new(client.clone()).session(TTL).await?;
    let _holder = session.lock("/lock").await?;
    let waiter = queue(&session, &client).await;
    txn! { delete prefix "/lock/" }.commit(&client).await?;
    assert_fails(
        within(waiter).await?,
        ErrorKind::LeaseNotFound,
        Outcome::NotExecuted,
        "left the queue",
    );
    Ok(())
}

#[tokio::test]
async fn a_hand_over_within_a_store_takes_one_request() -> TestResult {
    const WAITERS: usize = 20;
    let (_etcd, client, proxy, store) = crate::behind_a_proxy().await;
    let session = store
        .with_timeout(Duration::from_secs(600))
        .session(Duration::from_secs(600))
        .await?;
    let mut holder = session.lock("/lock").await?;
    let mut waiters = Vec::new();
    for _ in 0..=WAITERS {
        waiters.push(queue(&session, &client).await);
    }
    let mut waiters = waiters.into_iter();
    holder.unlock().await?;
    holder = within(waiters.next().unwrap()).await??;

    let mut requests = Vec::new();
    for waiter in waiters {
        proxy.take_requests("");
        holder.unlock().await?;
        holder = within(waiter).await??;
        requests.push(proxy.take_requests("/lock/"));
    }
    // A release whose event is slow in coming, as on a busy machine, is followed by one read.
    requests.sort_unstable();
    assert!(
        requests[WAITERS / 4] == 1 && requests[WAITERS - 2] <= 2,
        "{requests:?}"
    );
    Ok(())
}
