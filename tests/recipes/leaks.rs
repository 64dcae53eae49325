//! What sessions and their keys must not leave behind: keys, tasks, leases and failed requests.

use std::time::Duration;

use support::proxy::Proxy;
use support::server::{Server, metric};
use support::{TestResult, assert_fails, count, eventually, within};
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};
use txn_runtime::ErrorKind::{LeaseNotFound, NoSpace};
use txn_runtime::Outcome::NotExecuted;
use txn_runtime::etcd_client::Client;
use txn_runtime::testing::MemoryKv;
use txn_runtime::{Store, txn};

use crate::{TTL, World};

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test]
async fn a_released_lock_or_claim_that_a_restore_brings_back_is_removed() -> TestResult {
    let mut server = Server::with_flags(&[]).await;
    let root = Store::new(server.client().await).with_timeout(2 * SECOND);
    let store = root.namespace("/ns");
    let (session, queue) = (store.session(10 * TTL).await?, store.queue::<u32>("/q"));
    let (released, kept) = (session.lock("/l").await?, session.lock("/kept").await?);
    queue.push(&7).await?;
    let job = queue.claim(&session).await?;
    // The user's own key and value, which only look like those of a lock and a claim.
    let name = format!("{:x}-0", session.id().get());
    txn! { put "/mine/{name}" = name lease session }
        .commit(&store)
        .await?;
    server.back_up();
    released.unlock().await?;
    job.ack().await?;

    server.restore().await;
    let other = Store::new(server.client().await).namespace("/ns");
    let theirs = other.session(10 * TTL).await?;
    let _lock = within(theirs.lock("/l")).await?;
    let again = within(other.queue::<u32>("/q").claim(&theirs)).await?;
    assert_eq!(again.value()?, 7);
    let spared = txn! { if kept.held() && "/mine/{name}" exists };
    assert!(spared.commit(&other).await?.succeeded() && !session.is_lost());
    Ok(())
}

#[tokio::test]
async fn a_sweep_spares_the_users_keys_of_a_near_shape() -> TestResult {
    let world = World::on_etcd().await;
    let store = world.store().with_timeout(SECOND);
    let session = store.session(TTL).await?;
    session.lock_shared("/l").await?.unlock().await?;
    let lease = format!("{:x}", session.id().get());
    let near = ["-1", "-+0", "-00", "-0-a", "-"].map(|end| format!("{lease}{end}"));
    txn! { for name in &near { put "/l/{name}" = name lease session } }
        .commit(&store)
        .await?;

    // Once the second of these has gone, a whole sweep has passed over the others.
    for stray in [format!("/l/{lease}-0"), format!("/l/{lease}-0-shared")] {
        txn! { put stray = "" lease session }.commit(&store).await?;
        within(store.wait(txn! { if stray absent })).await?;
    }
    assert_eq!(count(&store, "/l/").await, 5);
    Ok(())
}

#[tokio::test]
async fn etcd_counts_no_renewal_as_a_failed_request() -> TestResult {
    let world = World::on_etcd().await;
    let _session = world.store().session(3 * SECOND).await?;
    let ended = async |code: &str| {
        let labels = format!(r#"grpc_code="{code}",grpc_method="LeaseKeepAlive""#);
        metric(
            world.endpoint(),
            &format!("grpc_server_handled_total{{{labels}"),
        )
        .await
    };
    eventually("three renewals have ended", async || {
        ended("OK").await + ended("Unavailable").await + ended("Canceled").await >= 3
    })
    .await;
    assert_eq!(
        (ended("Unavailable").await, ended("Canceled").await),
        (0, 0)
    );
    Ok(())
}

#[tokio::test]
async fn locks_and_claims_that_a_full_quota_refuses_leave_no_tasks() -> TestResult {
    let server = Server::with_flags(&["--quota-backend-bytes=500000"]).await;
    let store = Store::new(server.client().await);
    let (session, queue) = (store.session(10 * TTL).await?, store.queue::<u32>("/q"));
    queue.push(&7).await?;
    eventually("the quota is full", async || {
        let filler = txn! { put "/filler" = vec![0_u8; 200_000] };
        filler.commit(&store).await.is_err()
    })
    .await;

    for _ in 0..100 {
        assert_eq!(queue.try_claim(&session).await.unwrap_err().kind(), NoSpace);
        assert_eq!(session.lock("/l").await.unwrap_err().kind(), NoSpace);
    }
    eventually("only a few tasks are left", async || {
        Handle::current().metrics().num_alive_tasks() < 20
    })
    .await;
    assert!(!session.is_lost());
    Ok(())
}

#[tokio::test]
async fn calls_with_a_dead_lease_of_the_users_still_share_the_stores_leases() -> TestResult {
    let (_etcd, mut client) = support::etcd().await;
    let store = Store::new(client.clone()).with_exactly_once("/markers/");
    for _ in 0..40 {
        let with_ttl = txn! { put "/a" = 1 ttl 100 * TTL, put "/b" = 1 lease 404 }.commit(&store);
        assert_fails(with_ttl.await, LeaseNotFound, NotExecuted, "lease");
        let with_marker = store.commit_once(txn! { put "/b" = 1 lease 404 });
        assert_fails(with_marker.await, LeaseNotFound, NotExecuted, "lease");
    }
    let leases = client.leases().await?.leases().len();
    assert!(leases <= 4, "{leases} leases");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_dropped_guard_is_released_as_soon_as_an_outage_ends() -> TestResult {
    for (deadline, outage) in [(1, 21), (30, 21), (30, 400)] {
        let kv = MemoryKv::new();
        let ours = kv.connect();
        let store = Store::new(ours.clone()).with_deadline(deadline * SECOND);
        let session = store.session(100 * TTL).await?;
        let guard = session.lock("/l").await?;
        ours.disconnect();
        drop(guard);
        sleep(outage * SECOND).await;
        ours.reconnect();
        sleep(SECOND).await;
        assert_eq!(count(&kv, "/l/").await, 0, "after {outage} s");
    }
    Ok(())
}

#[tokio::test]
async fn the_release_of_a_dropped_guard_does_not_slow_down_during_an_outage() -> TestResult {
    let world = World::on_etcd().await;
    let proxy = Proxy::before(world.endpoint()).await;
    let store = Store::new(Client::connect([proxy.endpoint()], None).await?);
    let session = store
        .with_deadline(Duration::ZERO)
        .session(10 * TTL)
        .await?;
    let guard = session.lock("/l").await?;
    proxy.refuse(true);
    drop(guard);
    // Pauses that doubled from 0.2 s would now be 6.4 s long, and one would just have begun.
    sleep(7 * SECOND).await;
    proxy.refuse(false);
    Ok(timeout(5 * SECOND, world.until_count("/l/", 0)).await?)
}
