//! What a guard can do once it is held.

use std::future::pending;
use std::time::Duration;

use support::{TestResult, assert_fails, count, eventually, value, waits};
use tokio::sync::oneshot;
use tokio::time::sleep;
use txn_runtime::ErrorKind::Fenced;
use txn_runtime::Outcome::{NotExecuted, Unknown};
use txn_runtime::testing::MemoryKv;
use txn_runtime::{BoxError, Error, Store, txn};

use crate::{TTL, World};

on_both_back_ends!(
    a_key_has_no_namespace_and_a_fence_works_in_every_one,
    a_guard_whose_key_is_deleted_stays_lost,
    a_guard_is_lost_as_soon_as_its_session_is_closed,
    proclaim_keeps_the_place_the_lease_and_the_kind,
    proclaim_is_fenced_once_the_key_is_gone,
    scope_has_unlocked_when_it_returns_a_value_or_an_error,
    scope_drops_its_body_when_the_lock_is_lost,
    scope_does_not_start_its_body_on_a_lost_guard,
    a_wait_is_fenced_once_it_needs_a_guard_that_is_lost,
);

async fn a_key_has_no_namespace_and_a_fence_works_in_every_one(world: World) -> TestResult {
    let root = world.store();
    let (ours, theirs) = (root.namespace("/a"), root.namespace("/b"));
    let guard = ours.session(TTL).await?.lock("/l").await?;
    let key = String::from_utf8(guard.key().to_vec())?;
    assert!(key.starts_with("/l/"), "{key}");
    assert_eq!(count(&root, &format!("/a{key}")).await, 1);

    let write = txn! { if guard.held() => put "/k" = "v" };
    for store in [&root, &ours, &theirs] {
        assert!(write.clone().commit(store).await?.succeeded());
    }
    guard.unlock().await?;
    for store in [&root, &ours, &theirs] {
        assert!(!write.clone().commit(store).await?.succeeded());
    }
    Ok(())
}

async fn a_guard_whose_key_is_deleted_stays_lost(world: World) -> TestResult {
    let (store, session) = (world.store(), world.session().await);
    let guard = session.lock("/l").await?;
    txn! { delete guard.key() }.commit(&store).await?;
    eventually("the guard knows", async || guard.is_lost()).await;

    txn! { put guard.key() = "" }.commit(&store).await?;
    guard.lost().await;
    assert!(guard.is_lost() && !session.is_lost());
    Ok(())
}

async fn a_guard_is_lost_as_soon_as_its_session_is_closed(world: World) -> TestResult {
    let session = world.session().await;
    let guard = session.lock("/l").await?;
    assert!(!guard.is_lost() && !session.is_lost());
    session.close().await?;
    assert!(guard.is_lost() && session.is_lost());
    assert_fails(guard.proclaim("v").await, Fenced, NotExecuted, "lost");
    Ok(())
}

async fn proclaim_keeps_the_place_the_lease_and_the_kind(world: World) -> TestResult {
    let (store, session) = (world.store(), world.session().await);
    let reader = session.lock_shared("/l").await?;
    let _second = session.lock_shared("/l").await?;
    assert!(!reader.is_lost());
    reader.proclaim("news").await?;

    let first = store.leader("/l").await?.unwrap();
    assert_eq!((&*first.key, &*first.value), (reader.key(), &b"news"[..]));
    assert_eq!(first.create_revision, reader.token());
    assert_eq!(first.lease, Some(session.id()));
    assert!(session.try_lock_shared("/l").await?.is_some());
    assert!(waits(reader.lost()).await);
    Ok(())
}

async fn proclaim_is_fenced_once_the_key_is_gone(world: World) -> TestResult {
    let store = world.store();
    let leader = world.session().await.campaign("/e", "old").await?;
    txn! { delete leader.key() }.commit(&store).await?;
    assert_fails(leader.proclaim("new").await, Fenced, NotExecuted, "lost");
    assert!(leader.is_lost());
    assert_eq!(count(&store, "/e/").await, 0);
    Ok(())
}

async fn scope_has_unlocked_when_it_returns_a_value_or_an_error(world: World) -> TestResult {
    let (store, session) = (world.store(), world.session().await);
    let guard = session.lock("/l").await?;
    let wrote = guard.scope(async |guard| {
        txn! { if guard.held() => put "/k" = "v" }
            .commit(&store)
            .await
    });
    assert!(wrote.await?.succeeded());
    assert_eq!(count(&store, "/l/").await, 0);

    let guard = session.lock("/l").await?;
    let failed = guard.scope(async |_| Err::<(), BoxError>("our own".into()));
    assert_eq!(failed.await.unwrap_err().to_string(), "our own");
    assert_eq!(count(&store, "/l/").await, 0);
    Ok(())
}

async fn scope_drops_its_body_when_the_lock_is_lost(world: World) -> TestResult {
    let session = world.session().await;
    let guard = session.lock("/l").await?;
    let (start, started) = oneshot::channel();
    let (alive, dropped) = oneshot::channel::<()>();
    let scope = tokio::spawn(guard.scope(async move |_| {
        let _alive = alive;
        start.send(()).unwrap();
        pending::<Result<(), Error>>().await
    }));
    started.await?;
    world.revoke(session.id()).await;
    assert_fails(scope.await?, Fenced, Unknown, "lost");
    assert!(dropped.await.is_err());
    Ok(())
}

async fn scope_does_not_start_its_body_on_a_lost_guard(world: World) -> TestResult {
    let (store, session) = (world.store(), world.session().await);
    let guard = session.lock("/l").await?;
    session.close().await?;
    let scope = guard.scope(async |_| txn! { put "/k" = "v" }.commit(&store).await);
    assert_fails(scope.await, Fenced, NotExecuted, "lost");
    assert_eq!(value(&store, "/k").await, None);
    Ok(())
}

async fn a_wait_is_fenced_once_it_needs_a_guard_that_is_lost(world: World) -> TestResult {
    let (store, session) = (world.store().namespace("/ns"), world.session().await);
    let (lost, kept) = (session.lock("/a").await?, session.lock("/b").await?);
    let needs_it = txn! { if lost.held() && "/go" exists => put "/k" = "v" };
    let mut waiting = Box::pin(store.wait(needs_it.clone()));
    assert!(waits(&mut waiting).await);
    world
        .store()
        .wait(txn! { if lost.held() => delete lost.key() })
        .await?;
    assert_fails(waiting.await, Fenced, NotExecuted, "held()");
    assert_fails(store.wait(needs_it).await, Fenced, NotExecuted, "held()");
    let negated_twice = store.wait(txn! { if !(!(lost.held()) || "/go" absent) });
    assert_fails(negated_twice.await, Fenced, NotExecuted, "held()");

    // These can still come true.
    let either = store.wait(txn! { if (lost.held() || kept.held()) && "/go" exists });
    let instead = store.wait(txn! { if lost.held() || "/go" exists });
    let once_lost = store.wait(txn! { if !(lost.held()) && "/go" exists });
    let mut all = Box::pin(async { tokio::try_join!(either, instead, once_lost) });
    assert!(waits(&mut all).await);
    txn! { put "/go" = "" }.commit(&store).await?;
    all.await?;
    assert_eq!(value(&store, "/k").await, None);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn scope_returns_its_result_if_the_unlock_fails_and_unlocks_later() -> TestResult {
    let kv = MemoryKv::new();
    let ours = kv.connect();
    let store = Store::new(ours.clone()).with_deadline(Duration::from_secs(1));
    let session = store.session(TTL).await?;
    let scope = session.lock("/l").await?.scope(async |_| {
        ours.disconnect();
        Ok::<_, Error>(7)
    });
    assert_eq!(scope.await?, 7);
    assert_eq!(count(&kv, "/l/").await, 1);

    ours.reconnect();
    eventually("it unlocks", async || count(&kv, "/l/").await == 0).await;
    assert!(!session.is_lost());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_guard_in_a_select_loop_has_one_watch_for_as_long_as_it_lasts() -> TestResult {
    let kv = MemoryKv::new();
    let session = Store::new(kv.clone()).session(TTL).await?;
    let guard = session.lock("/l").await?;
    sleep(Duration::from_secs(1)).await;
    assert_eq!(kv.streams_and_watches(), (0, 0));

    for _ in 0..100 {
        tokio::select! {
            () = guard.lost() => panic!("it is held"),
            () = sleep(Duration::from_millis(10)) => {}
        }
        // No `lost()` is under way now.
        sleep(Duration::from_millis(10)).await;
        assert_eq!(kv.streams_and_watches(), (1, 1));
    }
    drop(guard);
    sleep(Duration::from_millis(10)).await;
    assert_eq!(kv.streams_and_watches().1, 0);
    Ok(())
}

/// Most of this test is that it compiles: `tokio::spawn` needs each future to be `Send`.
#[tokio::test(start_paused = true)]
async fn every_recipe_runs_in_a_spawned_task() -> TestResult {
    let store = Store::new(MemoryKv::new());
    let task = tokio::spawn(async move {
        let session = store.session(TTL).await?;
        session.lock_shared("/l").await?.unlock().await?;
        drop(session.try_lock_shared("/l").await?);
        drop(session.permit("/s", 1).await?);
        drop(session.try_permit("/t", 1).await?);
        let registration = store.register("/r", "first", TTL).await?;
        registration.set("second").await?;
        registration.close().await?;

        let queue = store.queue::<String>("/q");
        let leader = session.campaign("/e", "me").await?;
        let led = leader.scope(async |leader| {
            leader.proclaim("still me").await?;
            store.observe("/e").recv().await?;
            queue.push(&"job".to_owned()).await?;
            queue.claim(&session).await?.release().await?;
            let job = queue.try_claim(&session).await?.unwrap();
            job.ack_with(txn! { put "/done" = job.value()? }).await?;
            job.lost().await;
            assert_fails(job.ack().await, Fenced, Unknown, "an earlier `ack`");
            queue.len().await
        });
        led.await
    });
    assert_eq!(task.await??, 0);
    Ok(())
}
