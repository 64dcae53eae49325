//! The leases that a store grants for `ttl` puts.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::try_join_all;
use support::network::slow;
use support::{TestResult, assert_fails, entry, etcd, value};
use tokio::time::{Instant, sleep, sleep_until};
use txn_runtime::testing::MemoryKv;
use txn_runtime::{ErrorKind, Outcome, Store, txn};

const MINUTE: Duration = Duration::from_secs(60);

#[tokio::test]
async fn up_to_a_hundred_puts_of_one_namespace_share_a_lease() -> TestResult {
    let (_etcd, mut client) = etcd().await;
    let (store, ttl) = (Store::new(client.clone()), 100 * MINUTE);
    let (a, b) = (store.namespace("/a"), store.namespace("/b"));
    try_join_all((0..150).map(|n| txn! { put "/{n}" = n ttl ttl }.commit(&a))).await?;
    txn! { for n in 0..120 { put "/{n}" = n ttl ttl } }
        .commit(&b)
        .await?;

    for (tenant, expected) in [(a, [50, 100]), (b, [20, 100])] {
        let mut leases = BTreeMap::new();
        for entry in txn! { get prefix "/" }.commit(&tenant).await? {
            *leases.entry(entry.lease.unwrap().get()).or_insert(0) += 1;
        }
        let mut sizes: Vec<u32> = leases.values().copied().collect();
        sizes.sort_unstable();
        assert_eq!(sizes, expected);
        for lease in leases.into_keys() {
            let granted = client.lease_time_to_live(lease, None).await?.granted_ttl();
            assert!((6001..=6300).contains(&granted), "{granted}");
        }
    }
    assert_eq!(client.leases().await?.leases().len(), 4);
    Ok(())
}

#[tokio::test]
async fn a_shared_lease_that_was_revoked_is_replaced() -> TestResult {
    let (_etcd, mut client) = etcd().await;
    let store = Store::new(client.clone());
    txn! { put "/a" = 1 ttl 100 * MINUTE }
        .commit(&store)
        .await?;
    client
        .lease_revoke(entry(&store, "/a").await.unwrap().lease.unwrap().get())
        .await?;
    txn! { put "/b" = 1 ttl 100 * MINUTE }
        .commit(&store)
        .await?;
    assert!(entry(&store, "/b").await.unwrap().lease.is_some());
    let own_lease_is_gone = txn! { put "/c" = 1 ttl MINUTE, put "/d" = 1 lease 404 }
        .commit(&store)
        .await;
    assert_fails(
        own_lease_is_gone,
        ErrorKind::LeaseNotFound,
        Outcome::NotExecuted,
        "",
    );
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn each_key_lives_for_its_ttl_and_little_longer() -> TestResult {
    let store = Store::new(MemoryKv::new());
    for (ttl, most) in [(Duration::from_millis(1500), 3), (MINUTE, 63)] {
        let lives = (0..40).map(async |n| {
            sleep(Duration::from_millis(n * 130)).await;
            let sent = Instant::now();
            txn! { put "/{n}" = 1 ttl ttl }.commit(&store).await?;
            store
                .wait(txn! { if "/{n}" absent })
                .await
                .map(|()| sent.elapsed())
        });
        for life in try_join_all(lives).await? {
            assert!(
                ttl <= life && life <= Duration::from_secs(most),
                "{life:?} for {ttl:?}"
            );
        }
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_resend_gets_a_lease_that_is_long_enough_from_then() -> TestResult {
    let kv = MemoryKv::new();
    let (store, ttl) = (Store::new(kv.clone()), Duration::from_secs(20));
    txn! { put "/grants/the/lease" = 1 ttl ttl }
        .commit(&store)
        .await?;
    kv.disconnect();
    let outage = async {
        sleep(Duration::from_secs(10)).await;
        kv.reconnect();
        Instant::now()
    };
    let (put, back) = tokio::join!(txn! { put "/k" = 1 ttl ttl }.commit(&store), outage);
    put?;
    sleep_until(back + ttl).await;
    assert!(value(&store, "/k").await.is_some());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_put_that_is_sent_again_without_its_batch_gets_a_new_lease() -> TestResult {
    let kv = MemoryKv::new();
    let (connection, delays) = slow(&kv, 0);
    let (store, ttl) = (Store::new(connection).with_batching(), MINUTE);
    txn! { put "/grants/the/lease" = 1 ttl ttl }
        .commit(&store)
        .await?;
    delays.next([4000]);
    let (put, neighbour) = tokio::join!(
        txn! { put "/k" = 1 ttl ttl }.commit(&store),
        txn! { put "/other" = 1 lease 404 }.commit(&store)
    );
    put?;
    assert_fails(
        neighbour,
        ErrorKind::LeaseNotFound,
        Outcome::NotExecuted,
        "lease",
    );
    sleep(ttl).await;
    assert!(value(&kv, "/k").await.is_some());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn many_leases_are_granted_side_by_side() -> TestResult {
    let (store, began) = (Store::new(slow(&MemoryKv::new(), 200).0), Instant::now());
    let puts = txn! { for n in 0..1000 { put "/{n}" = n ttl MINUTE / 2 } };
    puts.packed().commit(&store).await?;
    assert!(began.elapsed() < Duration::from_secs(1));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_slow_grant_is_made_up_for_by_a_longer_lease() -> TestResult {
    let (kv, ttl) = (MemoryKv::new(), Duration::from_secs(10));
    let (connection, reply) = (slow(&kv, 1500).0, Duration::from_millis(1500));
    txn! { put "/bare" = 1 ttl ttl }.commit(&connection).await?;
    txn! { put "/k" = 1 ttl ttl }
        .commit(Store::new(connection))
        .await?;
    sleep(ttl - reply).await;
    assert!(value(&kv, "/k").await.is_some());
    Ok(())
}

#[tokio::test]
async fn the_longest_ttl_works() -> TestResult {
    let (_etcd, mut client) = etcd().await;
    let longest = Duration::from_secs(u32::MAX.into());
    txn! { put "/bare" = 1 ttl longest }.commit(&client).await?;
    let store = Store::new(client.clone());
    txn! { put "/shared" = 1 ttl longest }
        .commit(&store)
        .await?;
    for key in ["/bare", "/shared"] {
        let lease = entry(&store, key).await.unwrap().lease.unwrap().get();
        let granted = client.lease_time_to_live(lease, None).await?.granted_ttl();
        let asked = i64::from(u32::MAX);
        assert!(
            (asked..=asked + asked / 20).contains(&granted),
            "{key}: {granted}"
        );
    }
    Ok(())
}
