//! `stm` attempts with many keys, and the size of each call's future.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use support::{TestResult, assert_invalid};
use txn_redis::{Error, Store, Tx, txn};

use crate::{redis, with_least_rights};

async fn put_keys(store: &Store, count: usize) -> Result<(), Error> {
    let put = store.stm(async |tx| {
        (0..count).for_each(|key| tx.put(format!("k{key}"), key));
        Ok(())
    });
    put.await
}

async fn read_keys(tx: &Tx, count: usize) -> Result<(), Error> {
    for key in 0..count {
        tx.get::<usize>(format!("k{key}")).await?;
    }
    Ok(())
}

#[tokio::test]
async fn many_puts_watch_no_key_and_are_still_all_or_nothing() -> TestResult {
    let (server, _) = redis().await;
    let store = with_least_rights(&server).await.with_timeout(Duration::MAX);
    server.run::<()>("RPUSH k999 x").await;
    assert_invalid(put_keys(&store, 1000).await, "\"k999\" holds a list");
    assert_eq!(server.run::<usize>("DBSIZE").await, 1);

    server.run::<()>("SET k999 old EX 3600").await;
    put_keys(&store, 30_000).await?;
    assert_eq!(server.run::<usize>("DBSIZE").await, 30_000);
    assert!(server.run::<i64>("TTL k999").await > 0);
    // Each `WATCH` walks all the keys that the connection already watches.
    assert_eq!(server.take_calls().await.get("watch"), None);
    assert_invalid(put_keys(&store, 65_537).await, "65536");
    Ok(())
}

#[tokio::test]
async fn reads_cost_the_same_each_up_to_a_limit() -> TestResult {
    let (server, _) = redis().await;
    let store = Store::connect(server.url())
        .await?
        .with_deadline(Duration::MAX);
    store.stm(async |tx| read_keys(tx, 500).await).await?;
    let lookups = server.info("keyspace_misses").await;
    assert!(lookups < 500 * 25, "{lookups} lookups");
    let too_many = store.stm(async |tx| read_keys(tx, 10_001).await);
    assert_invalid(too_many.await, "at most 10000 keys");
    Ok(())
}

#[tokio::test]
async fn a_large_attempt_never_sees_a_mix_of_states() -> TestResult {
    let (server, _) = redis().await;
    for store in [
        Store::connect(server.url()).await?,
        with_least_rights(&server).await,
    ] {
        for expires in [false, true] {
            server.run::<()>("MSET a 1 b 1").await;
            if expires {
                let (now, _): (u64, u64) = server.run("TIME").await;
                for key in ["a", "b"] {
                    server
                        .run::<()>(&format!("EXPIREAT {key} {}", now + 1))
                        .await;
                }
            }
            let made = AtomicUsize::new(0);
            let read = store.stm(async |tx| {
                read_keys(tx, 40).await?;
                let a = tx.get::<u8>("a").await?;
                match (made.fetch_add(1, Relaxed), expires) {
                    (0, false) => server.run::<()>("MSET a 2 b 2").await,
                    (0, true) => tokio::time::sleep(Duration::from_millis(1010)).await,
                    _ => {}
                }
                Ok::<_, Error>((a, tx.get::<u8>("b").await?))
            });
            let after = (!expires).then_some(2);
            assert_eq!(read.await?, (after, after));
        }
    }
    Ok(())
}

/// A debug build copies a future several times at each level that awaits it, so large ones overflow the stack.
#[tokio::test]
async fn no_call_is_a_large_future() -> TestResult {
    let (server, conn) = redis().await;
    let store = Store::connect(server.url()).await?;
    let sizes = [
        size_of_val(&Store::connect(server.url())),
        size_of_val(&txn! { put "k" = 1 }.commit(&conn)),
        size_of_val(&txn! { put "k" = 1 }.commit(&store)),
        size_of_val(&store.update("k", |_: Option<u32>| 1)),
        size_of_val(&store.stm(async |tx| tx.get::<u32>("k").await)),
        size_of_val(&store.lock("k", Duration::from_secs(10))),
    ];
    assert!(sizes.iter().all(|&size| size < 16_384), "{sizes:?}");
    Ok(())
}
