//! The recipes while a real etcd is out of reach.

use std::pin::pin;
use std::time::Duration;

use support::proxy::{Fault, Proxy};
use support::{TestResult, entry, eventually, value, within};
use tokio::sync::Notify;
use txn_runtime::etcd_client::Client;
use txn_runtime::{Store, txn};

use crate::{TTL, World};

async fn through(proxy: &Proxy) -> TestResult<Store> {
    Ok(Store::new(Client::connect([proxy.endpoint()], None).await?))
}

#[tokio::test]
async fn a_registration_returns_after_an_outage_longer_than_its_ttl() -> TestResult {
    let world = World::on_etcd().await;
    let proxy = Proxy::before(world.endpoint()).await;
    let ttl = Duration::from_secs(2);
    let registration = through(&proxy).await?.register("/w", "v", ttl).await?;

    proxy.refuse(true);
    world.until_count("/w", 0).await;
    assert!(!registration.is_live());
    within(registration.lapsed()).await;
    proxy.refuse(false);
    let store = world.store();
    eventually("it is back", async || {
        let found = entry(&store, "/w").await;
        found.is_some_and(|entry| entry.value == "v" && entry.lease.is_some())
    })
    .await;
    Ok(())
}

#[tokio::test]
async fn a_put_that_arrives_after_close_does_not_bring_a_registration_back() -> TestResult {
    let world = World::on_etcd().await;
    let (store, proxy) = (world.store(), Proxy::before(world.endpoint()).await);
    let registration = through(&proxy).await?.register("/w", "late", TTL).await?;

    proxy.inject(Fault::Hold, "late");
    txn! { delete "/w" }.commit(&store).await?;
    eventually("the put is on its way", async || proxy.is_holding()).await;
    registration.close().await?;
    proxy.deliver_held();
    let returns = store.wait(txn! { if "/w" exists });
    assert!(support::waits(returns).await);
    Ok(())
}

#[tokio::test]
async fn a_permit_and_a_claim_whose_replies_are_lost_are_taken_once() -> TestResult {
    let world = World::on_etcd().await;
    let proxy = Proxy::before(world.endpoint()).await;
    let store = through(&proxy).await?;
    let (queue, session) = (store.queue::<u32>("/q"), store.session(TTL).await?);

    proxy.inject(Fault::DropReply, "/s/");
    let _permit = within(session.permit("/s", 1)).await?;
    assert_eq!(support::count(&store, "/s/").await, 1);

    queue.push(&7).await?;
    proxy.inject(Fault::DropReply, "/q/.queue/claim/");
    let job = within(queue.claim(&session)).await?;
    assert_eq!((job.value()?, job.attempt(), proxy.disarm()), (7, 1, 0));
    Ok(())
}

#[tokio::test]
async fn a_restart_keeps_the_data_the_sessions_and_those_who_wait() -> TestResult {
    let (mut etcd, client) = support::etcd().await;
    let (store, endpoint) = (Store::new(client), etcd.endpoint().to_owned());
    let (queue, session) = (store.queue::<u32>("/q"), store.session(TTL).await?);
    let holder = session.campaign("/e", "first").await?;
    txn! { put "/k" = "v" }.commit(&store).await?;
    let mut observer = store.observe("/e");
    within(observer.recv()).await?;
    let mut waiters = Box::pin(async {
        tokio::try_join!(session.campaign("/e", "second"), queue.claim(&session))
    });
    let lined_up = eventually("it is lined up", async || {
        support::count(&store, "/e/").await == 2
    });
    tokio::select! {
        _ = &mut waiters => panic!("nothing is free yet"),
        () = lined_up => {}
    }

    etcd.restart().await?;
    assert_eq!(etcd.endpoint(), endpoint);
    assert_eq!(value(&store, "/k").await.unwrap(), "v");
    holder.unlock().await?;
    queue.push(&7).await?;
    let (leader, job) = within(waiters).await?;
    assert_eq!(job.value()?, 7);
    assert_eq!(within(observer.recv()).await?.unwrap().key, leader.key());
    Ok(())
}

#[tokio::test]
async fn a_worker_goes_on_after_an_outage_longer_than_its_session() -> TestResult {
    let world = World::on_etcd().await;
    let (store, proxy) = (world.store(), Proxy::before(world.endpoint()).await);
    let worker = through(&proxy).await?.queue::<u32>("/q").worker();
    let worker = worker.session_ttl(Duration::from_secs(2));
    let run = worker.until(store.wait(txn! { if "/done" exists }));
    let run = run.run(async |job| {
        if job.attempt() == 1 {
            proxy.refuse(true);
            std::future::pending().await
        }
        job.ack_with(txn! { put "/done" = job.attempt() }).await
    });
    let outage = async {
        store.queue("/q").push(&7).await?;
        world.until_count("/q/.queue/claim/", 1).await;
        world.until_count("/q/.queue/claim/", 0).await;
        proxy.refuse(false);
        Ok(())
    };
    within(async { tokio::try_join!(run, outage) }).await?;
    assert_eq!(entry(&store, "/done").await.unwrap().version.get(), 1);
    Ok(())
}

#[tokio::test]
async fn a_worker_starts_during_an_outage_and_stops_during_another() -> TestResult {
    let world = World::on_etcd().await;
    let proxy = Proxy::before(world.endpoint()).await;
    let store = through(&proxy)
        .await?
        .with_deadline(Duration::from_millis(500));
    world.store().queue("/q").push(&7).await?;
    proxy.refuse(true);
    let outages = async {
        // A call that began with the worker has given up.
        assert!(store.session(TTL).await.unwrap_err().is_transient());
        proxy.refuse(false);
        world.until_count("/q/", 0).await;
        proxy.refuse(true);
    };
    let worker = store.queue::<u32>("/q").worker().until(outages);
    Ok(within(worker.run(async |job| job.value().map(drop))).await?)
}

#[tokio::test]
async fn a_job_on_its_last_attempt_is_given_back_before_another_can_kill_its_worker() -> TestResult
{
    let world = World::on_etcd().await;
    let queue = world.store().queue::<u32>("/q").with_max_attempts(2);
    queue.job(&0).id("innocent").push().await?;
    let first_worker = world.session().await;
    let _job = queue.claim(&first_worker).await?;
    world.revoke(first_worker.id()).await;
    queue.job(&1).id("killer").push().await?;

    let proxy = Proxy::before(world.endpoint()).await;
    let doomed = through(&proxy)
        .await?
        .queue::<u32>("/q")
        .with_max_attempts(2);
    let worker = doomed.worker().concurrency(8).session_ttl(TTL);
    let killed = Notify::new();
    let mut run = pin!(worker.run(async |job| {
        assert_eq!(job.id(), "killer");
        proxy.refuse(true);
        killed.notify_one();
        std::future::pending::<TestResult>().await
    }));
    tokio::select! {
        ended = &mut run => panic!("{ended:?}"),
        () = within(killed.notified()) => {}
    }
    let claims = txn! { keys prefix "/q/.queue/claim/" }
        .commit(world.store())
        .await?;
    world.revoke(claims.entries[0].lease.unwrap()).await;

    let job = within(queue.claim(&world.session().await)).await?;
    assert_eq!((job.id(), job.attempt()), ("innocent", 2));
    Ok(())
}
