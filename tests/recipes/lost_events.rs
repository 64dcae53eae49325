//! Lines whose local copy is wrong, because an event of a real etcd never arrived.

use std::time::Duration;

use support::proxy::Proxy;
use support::server::metric;
use support::{TestResult, assert_fails, count, eventually, waits, within};
use tokio::time::{sleep, timeout};
use txn_runtime::ErrorKind::LeaseNotFound;
use txn_runtime::Outcome::NotExecuted;
use txn_runtime::etcd_client::Client;
use txn_runtime::testing::MemoryKv;
use txn_runtime::{Error, Guard, Session, Store, txn};

use crate::{TTL, World};

#[derive(Clone, Copy, Debug)]
enum Kind {
    Lock,
    Reader,
    Permit,
    Lead,
}

async fn take(session: Session, kind: Kind) -> Result<Guard, Error> {
    match kind {
        Kind::Lock => session.lock("/l").await,
        Kind::Reader => session.lock_shared("/l").await,
        Kind::Permit => session.permit("/l", 1).await,
        Kind::Lead => session.campaign("/l", "me").await,
    }
}

/// A session whose store reaches etcd through a proxy.
async fn proxied(world: &World) -> TestResult<(Proxy, Session)> {
    let proxy = Proxy::before(world.endpoint()).await;
    let store = Store::new(Client::connect([proxy.endpoint()], None).await?);
    Ok((proxy, store.session(TTL).await?))
}

/// Waits until a waiter has watched its line, and has had time to list it.
async fn until_watching(world: &World) {
    let watches = || metric(world.endpoint(), "etcd_debugging_mvcc_watcher_total");
    eventually("the line is watched", async || watches().await > 0).await;
    waits(std::future::pending::<()>()).await;
}

/// The line is: a holder, our first waiter, a rival of whom we never hear, and our last waiter.
async fn line_with_unseen_rival(kind: Kind, first_gives_up: bool) -> TestResult {
    let world = World::on_etcd().await;
    let (proxy, ours) = proxied(&world).await?;
    let holder = world.session().await.lock("/l").await?;
    let first = world.line_up("/l/", take(ours.clone(), kind)).await;
    until_watching(&world).await;

    let theirs = world.session().await;
    proxy.lose_reply_with(&format!("/l/{:x}-", theirs.id().get()));
    let rival = world.line_up("/l/", take(theirs, Kind::Lock)).await;
    eventually("the event is lost", async || proxy.has_lost_reply()).await;
    let mut last = world.line_up("/l/", take(ours, kind)).await;

    if first_gives_up {
        first.abort();
        world.until_count("/l/", 3).await;
        holder.unlock().await?;
    } else {
        holder.unlock().await?;
        within(first).await??.unlock().await?;
    }
    let rival = within(rival).await??;
    assert!(waits(&mut last).await, "two hold it: {kind:?}");

    rival.unlock().await?;
    let last = within(last).await??;
    let held = txn! { if last.held() }.commit(world.store()).await?;
    assert!(held.succeeded());
    Ok(())
}

#[tokio::test]
async fn a_release_does_not_admit_a_waiter_past_a_key_whose_event_was_lost() -> TestResult {
    for kind in [Kind::Lock, Kind::Permit, Kind::Lead] {
        line_with_unseen_rival(kind, false).await?;
    }
    Ok(())
}

#[tokio::test]
async fn an_event_does_not_admit_a_waiter_past_a_key_whose_event_was_lost() -> TestResult {
    for kind in [Kind::Lock, Kind::Reader] {
        line_with_unseen_rival(kind, true).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_run_of_hand_overs_stops_at_an_unseen_rival_and_at_a_waiter_that_is_gone() -> TestResult {
    let world = World::on_etcd().await;
    let (proxy, ours) = proxied(&world).await?;
    let line_up = |session: &Session| world.line_up("/l/", take(session.clone(), Kind::Lock));
    let holder = ours.lock("/l").await?;
    let (first, second) = (line_up(&ours).await, line_up(&ours).await);
    until_watching(&world).await;
    let theirs = world.session().await;
    proxy.lose_reply_with(&format!("/l/{:x}-", theirs.id().get()));
    let rival = line_up(&theirs).await;
    eventually("the put is lost", async || proxy.has_lost_reply()).await;
    let (mut third, fourth, deleted) = (
        line_up(&ours).await,
        line_up(&ours).await,
        line_up(&ours).await,
    );

    holder.unlock().await?;
    within(first).await??.unlock().await?;
    within(second).await??.unlock().await?;
    let rival = within(rival).await??;
    assert!(waits(&mut third).await, "two hold it");
    rival.unlock().await?;
    within(third).await??.unlock().await?;
    let fourth = within(fourth).await??;

    let key = world.store().line("/l").await?.remove(1).key;
    proxy.lose_reply_with(std::str::from_utf8(&key)?);
    txn! { delete key }.commit(world.store()).await?;
    eventually("the delete is lost", async || proxy.has_lost_reply()).await;
    fourth.unlock().await?;
    assert_fails(
        within(deleted).await?,
        LeaseNotFound,
        NotExecuted,
        "left the queue",
    );
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_waiter_wakes_although_a_compaction_has_swallowed_the_release() -> TestResult {
    let kv = MemoryKv::new();
    let ours = kv.connect();
    let holder = Store::new(kv.clone())
        .session(TTL)
        .await?
        .lock("/l")
        .await?;
    let session = Store::new(ours.clone()).session(TTL).await?;
    let mut waiter = tokio::spawn(take(session, Kind::Lock));
    assert!(waits(&mut waiter).await);

    ours.stall_watches();
    holder.unlock().await?;
    txn! { put "/other" = "" }.commit(&kv).await?;
    kv.compact();
    ours.resume_watches();
    Ok(within(waiter).await?.map(drop)?)
}

#[tokio::test(start_paused = true)]
async fn a_waiter_wakes_although_a_restore_has_undone_its_join() -> TestResult {
    let kv = MemoryKv::new();
    let (ours, delays) = support::network::slow(&kv, 1);
    let session = Store::new(ours).session(TTL).await?;
    let _holder = session.lock("/l").await?;
    let mut first = tokio::spawn(take(session.clone(), Kind::Lock));
    assert!(waits(&mut first).await);
    let backup = kv.back_up();

    // The copy of the line is listed anew before this waiter is ready to hear of that.
    delays.next([100, 100]);
    let mut late = Box::pin(take(session, Kind::Lock));
    assert!(timeout(Duration::from_millis(50), &mut late).await.is_err());
    sleep(Duration::from_millis(200)).await;
    assert_eq!(count(&kv, "/l/").await, 3);
    kv.restore(&backup);
    sleep(Duration::from_secs(2)).await;

    let woken = within(late).await;
    assert_fails(woken, LeaseNotFound, NotExecuted, "left the queue");
    Ok(())
}
