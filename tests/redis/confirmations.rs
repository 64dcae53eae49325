//! Waiting for the replicas of a primary behind a plain URL.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt, TryStreamExt};
use support::proxy::Fault;
use support::redis::{Role, TestRedis};
use support::redis_sentinel::{replica_of, with_replicas};
use support::{TestResult, assert_fails, eventually, race, waits, within};
use txn_redis::ErrorKind::{Auth, Invalid, Timeout, Unavailable};
use txn_redis::Outcome::{NotExecuted, Unknown};
use txn_redis::{Store, txn};

use crate::{add_by_stm, behind_a_proxy, increment, redis, with_least_rights};

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn every_kind_of_write_waits_for_every_replica_and_nothing_else_does() -> TestResult {
    let (primary, replicas) = with_replicas(2).await;
    let store = with_least_rights(&primary).await.with_timeout(HOUR);
    let held = store.lock("held", HOUR).await?;
    replicas[1].freeze();

    let nested = txn! { get "k", { if "k" exists => get "k"; else => put "nested" = 1 } };
    let fenced = async |tx: &mut txn_redis::Tx| {
        tx.require(txn_redis::cond! { "k" absent });
        tx.put("fenced", 1);
        Ok::<_, txn_redis::Error>(())
    };
    let mut writes = FuturesUnordered::<LocalBoxFuture<_>>::new();
    writes.push(Box::pin(txn! { put "commit" = 1 }.commit(&store)));
    writes.push(Box::pin(async { nested.commit(&store).await.map(drop) }));
    writes.push(Box::pin(async {
        store.update("update", increment).await.map(drop)
    }));
    writes.push(Box::pin(add_by_stm(&store, "stm")));
    writes.push(Box::pin(store.stm(fenced)));
    writes.push(Box::pin(async { store.lock("lock", HOUR).await.map(drop) }));
    writes.push(Box::pin(held.unlock()));
    eventually("all have run, and none has ended", async || {
        assert!(waits(writes.next()).await);
        primary
            .run::<u8>("EXISTS commit nested update stm fenced lock")
            .await
            == 6
    })
    .await;

    assert_eq!(txn! { get "commit" as u8 }.commit(&store).await?, Some(1));
    let unmet = txn! { if "commit" absent => put "commit" = 2 };
    assert!(!unmet.commit(&store).await?.succeeded());
    assert!(store.try_lock("lock", HOUR).await?.is_none());
    txn! { put "hasty" = 1 }
        .commit(&store.clone().without_replica_wait())
        .await?;

    replicas[1].thaw();
    within(writes.try_collect::<()>()).await?;
    assert_eq!(
        replicas[1]
            .run::<u8>("EXISTS commit nested update stm fenced")
            .await,
        5
    );
    Ok(())
}

#[tokio::test]
async fn what_no_replica_confirms_is_unknown_and_is_no_lock() -> TestResult {
    let (primary, replicas) = with_replicas(1).await;
    let store = Store::connect(primary.url()).await?.with_timeout(HOUR);
    let guard = store.lock("held", 2 * SECOND).await?;
    replicas[0].freeze();
    let hasty = store.with_deadline(2 * SECOND);
    let (update, lock) = tokio::join!(hasty.update("n", increment), hasty.try_lock("lock", HOUR));
    assert_fails(update, Timeout, Unknown, "a failover could lose it");
    assert_fails(lock, Timeout, Unknown, "a failover could lose it");
    assert_eq!(primary.run::<u8>("GET n").await, 1);
    within(guard.lost()).await;
    eventually("both are released", async || {
        primary.run::<u8>("EXISTS held lock").await == 0
    })
    .await;
    Ok(())
}

#[tokio::test]
async fn a_silent_replica_is_left_out_after_one_timeout_until_it_catches_up() -> TestResult {
    let (primary, mut replicas) = with_replicas(1).await;
    let store = Store::connect(primary.url())
        .await?
        .with_timeout(2 * SECOND);
    let patient = store.clone().with_timeout(HOUR).with_deadline(HOUR);
    replicas[0].freeze();
    let mut first = pin!(store.update("n", increment));
    assert!(waits(&mut first).await);
    assert_eq!(first.await?, 1);
    // Another connection knows it too.
    within(add_by_stm(&patient, "n")).await?;

    replicas[0].thaw();
    eventually("it is waited for again", async || {
        primary.take_calls().await;
        patient.update("n", increment).await.unwrap();
        primary.take_calls().await.contains_key("wait")
    })
    .await;
    replicas[0].freeze();
    let mut last = pin!(patient.update("n", increment));
    assert!(waits(&mut last).await);
    replicas[0].stop();
    within(last).await?;
    Ok(())
}

#[tokio::test]
async fn with_no_replica_there_is_no_wait_and_a_new_one_is_noticed() -> TestResult {
    let (primary, _) = with_replicas(0).await;
    let store = Store::connect(primary.url()).await?;
    primary.take_calls().await;
    for n in 0..20 {
        txn! { put "k" = n }.commit(&store).await?;
    }
    let calls = primary.take_calls().await;
    assert_eq!(
        Vec::from_iter(calls.keys()),
        ["eval", "evalsha", "set", "strlen"]
    );

    let replica = replica_of(&primary).await;
    tokio::time::sleep(SECOND).await;
    replica.freeze();
    assert!(waits(txn! { put "k" = 0 }.commit(&store)).await);
    Ok(())
}

#[tokio::test]
async fn concurrent_writes_share_a_wait() -> TestResult {
    let (primary, _replicas) = with_replicas(1).await;
    let store = Store::connect(primary.url()).await?;
    txn! { put "k" = 0 }.commit(&store).await?;
    primary.take_calls().await;
    race(64, |task| {
        let store = store.clone();
        async move {
            for n in 0..10 {
                txn! { put "k:{task}" = n }.commit(&store).await.unwrap();
            }
        }
    })
    .await;
    let waits = primary.take_calls().await["wait"];
    assert!(waits < 160, "{waits} waits for 640 writes");
    Ok(())
}

#[tokio::test]
async fn a_user_or_a_server_that_cannot_wait_fails_before_any_write() -> TestResult {
    let no_wait = TestRedis::member(Role::Data, "rename-command WAIT ''").await;
    let (_its_replica, (primary, _replicas)) = tokio::join!(replica_of(&no_wait), with_replicas(1));
    let mut cases = vec![(&no_wait, no_wait.url(), Invalid)];
    for command in ["wait", "info"] {
        primary
            .run::<()>(&format!(
                "ACL SETUSER {command} on >password ~* +@all -{command}"
            ))
            .await;
        cases.push((
            &primary,
            primary
                .url()
                .replace("//", &format!("//{command}:password@")),
            Auth,
        ));
    }
    for (server, url, kind) in cases {
        let (store, way_out) = (Store::connect(url).await?, "without_replica_wait");
        assert_fails(
            txn! { put "n" = 1 }.commit(&store).await,
            kind,
            NotExecuted,
            way_out,
        );
        assert_fails(
            store.update("n", increment).await,
            kind,
            NotExecuted,
            way_out,
        );
        assert_fails(add_by_stm(&store, "n").await, kind, NotExecuted, way_out);
        assert_fails(store.lock("lock", HOUR).await, kind, NotExecuted, way_out);
        assert_eq!(txn! { get "n" as u8 }.commit(&store).await?, None);
        assert_eq!(server.run::<u8>("DBSIZE").await, 0);
        assert_eq!(
            store.without_replica_wait().update("n", increment).await?,
            1
        );
        server.run::<()>("DEL n").await;
    }
    Ok(())
}

#[tokio::test]
async fn a_primary_that_is_demoted_while_a_write_waits_does_not_confirm_it() -> TestResult {
    let (primary, replicas) = with_replicas(1).await;
    let store = Store::connect(primary.url()).await?.with_timeout(HOUR);
    replicas[0].freeze();
    let demote = async {
        eventually("it has run", async || primary.run("EXISTS n").await).await;
        let follow = format!("REPLICAOF {} {}", replicas[0].host, replicas[0].port);
        primary.run::<()>(&follow).await;
    };
    let (update, ()) = tokio::join!(store.update("n", increment), demote);
    assert_fails(update, Unavailable, Unknown, "a failover could lose it");
    Ok(())
}

#[tokio::test]
async fn a_commit_on_a_store_resends_only_reads_and_what_never_left() -> TestResult {
    let (server, _) = redis().await;
    let (proxy, store) = behind_a_proxy(&server).await;
    txn! { put "n" = 1 }.commit(&store).await?;
    server.take_calls().await;
    proxy.inject(Fault::DropReply, "77701");
    assert_fails(
        txn! { put "n" = 77_701 }.commit(&store).await,
        Unavailable,
        Unknown,
        "",
    );
    proxy.inject(Fault::DropReply, "unread");
    assert_eq!(txn! { get "unread" }.commit(&store).await?, None);
    proxy.inject(Fault::DropReply, "replication");
    txn! { put "n" = 2 }.commit(&store).await?;
    assert_eq!((proxy.disarm(), server.take_calls().await["set"]), (0, 2));
    Ok(())
}
