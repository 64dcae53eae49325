//! Keys that are put back.

use std::time::Duration;

use support::{TestResult, assert_fails, assert_invalid, entry, eventually, value, waits};
use tokio::time::sleep;
use txn_runtime::ErrorKind::{Fenced, Timeout, TooLarge, Unavailable};
use txn_runtime::Outcome::{NotExecuted, Unknown};
use txn_runtime::testing::MemoryKv;
use txn_runtime::{Cond, Store, txn};

use crate::{TTL, World};

on_both_back_ends!(
    a_registration_returns_with_its_latest_value_when_its_key_or_lease_goes,
    a_registration_never_returns_after_it_is_closed_or_dropped,
    only_the_first_put_overwrites_and_close_spares_anothers_key,
    a_registration_without_a_key_or_a_ttl_is_invalid,
    each_kind_of_break_is_a_lapse_and_ends_held_for_good,
    a_new_value_is_no_lapse,
    a_value_that_etcd_refuses_is_not_the_one_that_is_put_back,
);

/// Time for a registration to do what it should not.
const A_WHILE: Duration = Duration::from_millis(300);

async fn a_registration_returns_with_its_latest_value_when_its_key_or_lease_goes(
    world: World,
) -> TestResult {
    let store = world.store();
    let registration = store.namespace("/ns").register("/w", "a", TTL).await?;
    assert_eq!(value(&store, "/ns/w").await.unwrap(), "a");
    registration.set("b").await?;
    let first = entry(&store, "/ns/w").await.unwrap();
    assert_eq!(first.value, "b");

    txn! { delete "/ns/w" }.commit(&store).await?;
    world.until_count("/ns/w", 1).await;
    let second = entry(&store, "/ns/w").await.unwrap();
    assert_eq!((&*second.value, second.lease), ("b", first.lease));

    world.revoke(first.lease.unwrap()).await;
    world.until_count("/ns/w", 1).await;
    let third = entry(&store, "/ns/w").await.unwrap();
    assert_eq!(third.value, "b");
    assert!(third.lease.is_some() && third.lease != first.lease);
    Ok(())
}

async fn a_registration_never_returns_after_it_is_closed_or_dropped(world: World) -> TestResult {
    let store = world.store();
    let mut closed = Vec::new();
    // Each is closed at another point of putting its key back.
    for round in 0..12 {
        let key = format!("/w/{round}");
        let registration = store.register(&key, "v", TTL).await?;
        match round % 2 {
            0 => drop(txn! { delete key }.commit(&store).await?),
            _ => {
                let lease = entry(&store, &key).await.unwrap().lease;
                world.revoke(lease.unwrap()).await;
            }
        }
        sleep(Duration::from_millis(round / 2)).await;
        registration.close().await?;
        assert_eq!(value(&store, &key).await, None);
        closed.push(registration);
    }
    assert_fails(closed[0].set("x").await, Fenced, NotExecuted, "closed");
    closed[0].close().await?;

    drop(store.register("/w/dropped", "v", TTL).await?);
    world.until_count("/w/", 0).await;
    sleep(A_WHILE).await;
    assert_eq!(support::count(&store, "/w/").await, 0);
    Ok(())
}

async fn only_the_first_put_overwrites_and_close_spares_anothers_key(world: World) -> TestResult {
    let store = world.store();
    let old = world.store().register("/w", "old", TTL).await?;
    let new = world.store().register("/w", "new", TTL).await?;
    let taken = entry(&store, "/w").await.unwrap();
    assert_fails(old.set("older").await, Fenced, Unknown, "somebody else");
    sleep(A_WHILE).await;
    assert_eq!(entry(&store, "/w").await.unwrap(), taken);
    assert_eq!(taken.value, "new");

    new.close().await?;
    world.until_count("/w", 1).await;
    assert_eq!(value(&store, "/w").await.unwrap(), "older");

    txn! { put "/w" = "by hand" }.commit(&store).await?;
    old.close().await?;
    assert_eq!(value(&store, "/w").await.unwrap(), "by hand");
    Ok(())
}

async fn each_kind_of_break_is_a_lapse_and_ends_held_for_good(world: World) -> TestResult {
    let (root, store) = (world.store(), world.store().namespace("/ns"));
    let holds = async |held: &Cond| txn! { if held }.commit(&root).await.unwrap().succeeded();
    txn! { put "/w" = "an older process's" }
        .commit(&store)
        .await?;
    let me = store.register("/w", "v", TTL).await?;
    for cause in ["deleted", "revoked", "taken", "closed"] {
        let (held, lapsed) = (me.held(), me.lapsed());
        assert!(me.is_live() && holds(&held).await, "before it is {cause}");
        match cause {
            "deleted" => drop(txn! { delete "/w" }.commit(&store).await?),
            "revoked" => {
                world
                    .revoke(entry(&store, "/w").await.unwrap().lease.unwrap())
                    .await
            }
            "taken" => {
                let other = store.register("/w", "theirs", TTL).await?;
                me.lapsed().await;
                assert!(!me.is_live() && !holds(&me.held()).await);
                other.close().await?;
            }
            _ => me.close().await?,
        }
        if cause != "closed" {
            eventually("it is back", async || holds(&me.held()).await).await;
        }
        lapsed.await;
        let waited = store.wait(txn! { if held && "/w" exists }).await;
        assert_fails(waited, Fenced, NotExecuted, "held()");
    }
    assert!(!me.is_live() && !holds(&me.held()).await);
    Ok(())
}

async fn a_new_value_is_no_lapse(world: World) -> TestResult {
    let store = world.store();
    let me = store.register("/w", "a", TTL).await?;
    let (held, lapsed) = (me.held(), me.lapsed());
    tokio::try_join!(me.set("b"), me.set("c"), me.set("d"))?;
    assert!(waits(lapsed).await && me.is_live());
    let unbroken = txn! { if held && "/w" value == "d" };
    assert!(unbroken.commit(&store).await?.succeeded());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_registration_that_is_cut_off_lapses_before_its_key_goes() -> TestResult {
    let kv = MemoryKv::new();
    let ours = kv.connect();
    let me = Store::new(ours.clone()).register("/w", "v", TTL).await?;
    let mut lapsed = std::pin::pin!(me.lapsed());
    ours.disconnect();
    sleep(TTL / 2).await;
    ours.reconnect();
    assert!(tokio::time::timeout(2 * TTL, &mut lapsed).await.is_err());

    ours.disconnect();
    let others = Store::new(kv);
    tokio::select! {
        biased;
        () = lapsed => assert!(!me.is_live()),
        _ = others.wait(txn! { if "/w" absent }) => panic!("the others knew first"),
    }
    ours.reconnect();
    eventually("it is live again", async || me.is_live()).await;
    Ok(())
}

async fn a_registration_without_a_key_or_a_ttl_is_invalid(world: World) -> TestResult {
    let store = world.store();
    assert_invalid(store.register("", "v", TTL).await, "empty");
    assert_invalid(store.register("/w", "v", Duration::ZERO).await, "ttl");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_set_that_fails_in_an_outage_is_unknown_and_takes_effect_later() -> TestResult {
    let kv = MemoryKv::new();
    let ours = kv.connect();
    let store = Store::new(ours.clone()).with_deadline(Duration::from_secs(1));
    let registration = store.register("/w", "a", TTL).await?;
    ours.disconnect();
    let failed = registration.set("b").await;
    assert_fails(failed, Unavailable, Unknown, "disconnected");

    ours.reconnect();
    eventually("it is set", async || {
        value(&kv, "/w").await.as_deref() == Some("b")
    })
    .await;
    Ok(())
}

async fn a_value_that_etcd_refuses_is_not_the_one_that_is_put_back(world: World) -> TestResult {
    let store = world.store();
    let registration = store.register("/w", "a", TTL).await?;
    assert_fails(
        registration.set(vec![0_u8; 1_600_000]).await,
        TooLarge,
        NotExecuted,
        "",
    );
    txn! { delete "/w" }.commit(&store).await?;
    world.until_count("/w", 1).await;
    assert_eq!(value(&store, "/w").await.unwrap(), "a");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_set_that_fails_while_the_watch_is_well_takes_effect_later() -> TestResult {
    let kv = MemoryKv::new();
    let (ours, delays) = support::network::slow(&kv, 0);
    let store = Store::new(ours).with_deadline(Duration::from_secs(1));
    let registration = store.register("/w", "a", TTL).await?;
    sleep(A_WHILE).await;
    delays.next([2000]);
    assert_fails(registration.set("b").await, Timeout, Unknown, "");
    sleep(A_WHILE).await;
    assert_eq!(value(&kv, "/w").await.unwrap(), "b");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_value_that_is_too_large_does_not_undo_the_set_before_it() -> TestResult {
    let kv = MemoryKv::new();
    let (ours, delays) = support::network::slow(&kv, 0);
    let registration = Store::new(ours).register("/w", "a", TTL).await?;
    sleep(A_WHILE).await;
    // The first `set` has written, and is still waiting for its reply.
    delays.next([0, 1000]);
    let huge = async {
        sleep(Duration::from_millis(100)).await;
        registration.set(vec![0_u8; 1_600_000]).await
    };
    let (small, huge) = tokio::join!(registration.set("b"), huge);
    small?;
    assert_fails(huge, TooLarge, NotExecuted, "");
    sleep(A_WHILE).await;
    assert_eq!(value(&kv, "/w").await.unwrap(), "b");
    Ok(())
}

#[tokio::test]
async fn a_loop_around_lapsed_lets_the_key_come_back() -> TestResult {
    let (_etcd, client) = support::etcd().await;
    let store = Store::new(client);
    let registration = store.register("/w", "a", TTL).await?;
    let lapsed = registration.lapsed();
    txn! { delete "/w" }.commit(&store).await?;
    lapsed.await;
    // The keeper shares this thread, so it runs only if `lapsed` yields.
    let began = std::time::Instant::now();
    while !registration.is_live() {
        assert!(began.elapsed() < TTL, "the keeper is starved");
        registration.lapsed().await;
    }
    Ok(())
}
