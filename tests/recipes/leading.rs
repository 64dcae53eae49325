//! `Store::lead`, and `Store::line`.

use std::future::pending;
use std::time::Duration;

use support::proxy::Proxy;
use support::{TestResult, assert_invalid, count, waits, within};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use txn_runtime::etcd_client::Client;
use txn_runtime::testing::MemoryKv;
use txn_runtime::{BoxError, Error, Revision, Store, txn};

use crate::{TTL, World};

on_both_back_ends!(
    lead_gives_the_result_of_its_body_and_leaves_nothing,
    a_deposed_leader_is_stopped_and_stands_again,
    a_body_that_a_fence_stops_is_run_again,
    what_waiting_cannot_cure_ends_lead,
    a_line_is_listed_in_order_without_deeper_names,
);

/// One run of a body: its token, and a channel that closes when it is dropped.
type Term = (Revision, oneshot::Receiver<()>);

/// Leads `/e` for ever, in a task, and reports each term.
fn stand(store: Store, ttl: Duration) -> (JoinHandle<Result<(), Error>>, UnboundedReceiver<Term>) {
    let (report, terms) = unbounded_channel();
    let task = tokio::spawn(async move {
        let lead = store.lead("/e", "me", ttl, async |guard| {
            let (_running, stopped) = oneshot::channel();
            report.send((guard.token(), stopped)).unwrap();
            pending().await
        });
        lead.await
    });
    (task, terms)
}

async fn lead_gives_the_result_of_its_body_and_leaves_nothing(world: World) -> TestResult {
    let store = world.store().namespace("/ns");
    let led = store.lead("/e", "me", TTL, async |_| store.leader("/e").await);
    let leader = led.await?.unwrap();
    assert_eq!(leader.value, b"me");
    assert_eq!(count(&store, "/e/").await, 0);
    let with_its_lease = txn! { put "/k" = "" lease leader.lease.unwrap() };
    let refused = with_its_lease.commit(&store).await.unwrap_err();
    assert_eq!(refused.kind(), txn_runtime::ErrorKind::LeaseNotFound);

    let failed = store.lead("/e", "me", TTL, async |_| {
        Err::<(), BoxError>("our own".into())
    });
    assert_eq!(failed.await.unwrap_err().to_string(), "our own");
    assert_eq!(count(&store, "/e/").await, 0);
    Ok(())
}

async fn a_deposed_leader_is_stopped_and_stands_again(world: World) -> TestResult {
    let (store, session) = (world.store(), world.session().await);
    let (task, mut terms) = stand(world.store(), TTL);
    let (first, stopped) = terms.recv().await.unwrap();
    let campaign = async move { session.campaign("/e", "rival").await };
    let rival = world.line_up("/e/", campaign).await;

    world
        .revoke(store.leader("/e").await?.unwrap().lease.unwrap())
        .await;
    assert!(stopped.await.is_err());
    let rival = rival.await??;
    // It also stands again if it loses its session while it waits.
    world.until_count("/e/", 2).await;
    world
        .revoke(store.line("/e").await?[1].lease.unwrap())
        .await;
    world.until_count("/e/", 2).await;
    assert!(waits(terms.recv()).await);

    rival.unlock().await?;
    assert!(terms.recv().await.unwrap().0 > first);
    task.abort();
    world.until_count("/e/", 0).await;
    Ok(())
}

async fn a_body_that_a_fence_stops_is_run_again(world: World) -> TestResult {
    let store = world.store();
    let led = store.lead("/e", "me", TTL, async |guard| {
        let term = store.counter("/terms").add(1).await?;
        if term == 1 {
            txn! { delete guard.key() }.commit(&store).await?;
        }
        guard.proclaim("ready").await.map(|()| term)
    });
    assert_eq!(led.await?, 2);
    let led = store.lead("/e", "me", TTL, async |guard| {
        let term = store.counter("/terms").add(1).await?;
        let depose = txn! { if "/terms" value == "3" => delete guard.key() };
        if depose.commit(&store).await?.succeeded() {
            return Err("the guard has yet to hear of this".into());
        }
        Ok::<_, BoxError>(term)
    });
    assert_eq!(led.await?, 4);
    Ok(())
}

async fn what_waiting_cannot_cure_ends_lead(world: World) -> TestResult {
    let store = world.store();
    let lead = async |name, ttl| {
        store
            .lead(name, "me", ttl, async |_| Ok::<_, Error>(()))
            .await
    };
    assert_invalid(lead("", TTL).await, "empty");
    assert_invalid(lead("/e", Duration::ZERO).await, "ttl");
    Ok(())
}

async fn a_line_is_listed_in_order_without_deeper_names(world: World) -> TestResult {
    let store = world.store().namespace("/ns");
    assert!(store.line("/e").await?.is_empty());
    let (older, newer) = (store.session(TTL).await?, store.session(TTL).await?);
    let _deeper = older.lock("/e/deeper").await?;
    // The first in line has the greater key.
    let first = newer.campaign("/e", "first").await?;
    let campaign = async move { older.campaign("/e", "second").await };
    let _second = world.line_up("/ns/e/", campaign).await;

    let line = store.line("/e").await?;
    let values: Vec<_> = line.iter().map(|entry| &entry.value[..]).collect();
    assert_eq!(values, [&b"first"[..], b"second"]);
    assert_eq!(
        (&line[0].key[..], line[0].create_revision),
        (first.key(), first.token())
    );
    assert_invalid(store.line("").await, "empty");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn lead_waits_through_outages_that_are_longer_than_the_deadline() {
    let kv = MemoryKv::new();
    kv.disconnect();
    let (_task, mut terms) = stand(Store::new(kv.clone()), TTL);
    for _ in 0..2 {
        tokio::time::sleep(10 * TTL).await;
        assert!(terms.is_empty());
        kv.reconnect();
        let (_, stopped) = within(terms.recv()).await.unwrap();
        kv.disconnect();
        assert!(within(stopped).await.is_err());
    }
}

#[tokio::test]
async fn a_leader_that_is_cut_off_from_etcd_stops_and_leads_again() -> TestResult {
    let world = World::on_etcd().await;
    let proxy = Proxy::before(world.endpoint()).await;
    let store = Store::new(Client::connect([proxy.endpoint()], None).await?);
    let ttl = Duration::from_secs(2);
    let (_task, mut terms) = stand(store.with_deadline(ttl), ttl);
    let (first, stopped) = within(terms.recv()).await.unwrap();

    proxy.refuse(true);
    assert!(within(stopped).await.is_err());
    world.until_count("/e/", 0).await;
    proxy.refuse(false);
    assert!(within(terms.recv()).await.unwrap().0 > first);
    Ok(())
}
