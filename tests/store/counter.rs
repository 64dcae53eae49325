//! `Counter`.

use std::sync::{Arc, Mutex};

use support::spy::Spy;
use support::{TestResult, assert_fails, assert_invalid, entry, etcd, lease, race};
use txn_runtime::etcd_client::Client;
use txn_runtime::wire::{Request, Response};
use txn_runtime::{BigEndian, Error, ErrorKind, Key, Kv, Outcome, Store, txn};

use crate::{is_idle, stores};

#[tokio::test(flavor = "multi_thread")]
async fn every_add_returns_a_distinct_value_on_one_store_or_four() -> TestResult {
    let (_etcd, client) = etcd().await;
    for (key, stores) in [("/one", stores(&client, 1)), ("/four", stores(&client, 4))] {
        let tasks = race(64, |task| {
            let counter = stores[task % stores.len()].counter(key);
            async move {
                let mut results = Vec::new();
                for _ in 0..25 {
                    results.push(counter.add(1).await.unwrap());
                }
                results
            }
        });
        let mut results = tasks.await.concat();
        results.sort_unstable();
        assert_eq!(results, (1..=1600).collect::<Vec<_>>());
        assert_eq!(stores[0].counter(key).get().await?, 1600);
        assert!(stores.iter().all(is_idle));
    }
    Ok(())
}

#[tokio::test]
async fn a_repeated_add_is_one_round_trip_and_waiting_adds_share_one() -> TestResult {
    let (_etcd, client) = etcd().await;
    let spy = Spy::on(client.clone());
    let store = Store::from_kv(spy.clone());
    assert_eq!(
        (
            store.counter("/n").get().await?,
            store.counter("/n").add(5).await?
        ),
        (0, 5)
    );
    spy.take();
    assert_eq!(
        (store.counter("/n").add(-2).await?, spy.take().len()),
        (3, 1)
    );

    let counter = store.counter("/n");
    let (a, b, c) = tokio::join!(counter.add(1), counter.add(10), counter.add(100));
    assert_eq!((a?, b?, c?, spy.take().len()), (4, 14, 114, 1));

    txn! { put "/n" = "1000\n" }.commit(&client).await?;
    assert_eq!((counter.add(1).await?, spy.take().len()), (1001, 2));
    Ok(())
}

/// After a restore from backup, a revision comes again with another value.
#[tokio::test]
async fn a_remembered_count_is_not_trusted_for_its_revision_alone() -> TestResult {
    struct Restorable(Arc<Mutex<Client>>);

    impl Kv for Restorable {
        async fn execute(&self, request: Request) -> Result<Response, Error> {
            let client = self.0.lock().unwrap().clone();
            client.execute(request).await
        }
    }

    let ((_first, original), (_second, restored)) = (etcd().await, etcd().await);
    let server = Arc::new(Mutex::new(original.clone()));
    let counter = Store::from_kv(Restorable(Arc::clone(&server))).counter("/n");
    assert_eq!(counter.add(5).await?, 5);
    let remembered = txn! { get "/n" }
        .commit(&original)
        .await?
        .unwrap()
        .mod_revision;
    assert_eq!(
        txn! { put "/n" = 100, revision }.commit(&restored).await?,
        remembered
    );

    *server.lock().unwrap() = restored;
    assert_eq!(counter.add(1).await?, 101);
    Ok(())
}

#[tokio::test]
async fn overflow_fails_that_caller_alone() -> TestResult {
    let (_etcd, client) = etcd().await;
    let counter = Store::new(client.clone()).counter("/n");
    let (a, b, c) = tokio::join!(counter.add(i64::MAX), counter.add(1), counter.add(-1));
    assert_eq!((a?, c?), (i64::MAX, i64::MAX - 1));
    assert_invalid(b, "overflow");

    let before = entry(&client, "/n").await;
    assert_invalid(counter.add(2).await, "overflow");
    assert_eq!(entry(&client, "/n").await, before);
    txn! { put "/n" = 0 }.commit(&client).await?;
    assert_eq!(
        counter.add(2).await?,
        2,
        "a remembered value is no ground for an error"
    );
    Ok(())
}

#[tokio::test]
async fn a_big_endian_counter_is_eight_bytes_and_keeps_its_lease() -> TestResult {
    const SHARED: Key<BigEndian<i64>> = Key::new("/n");
    let (_etcd, client) = etcd().await;
    let (store, id) = (Store::new(client.clone()), lease(&client).await);
    txn! { put SHARED = BigEndian(255) lease id }
        .commit(&store)
        .await?;
    assert_eq!(
        (
            store.counter(SHARED).add(1).await?,
            store.counter(&SHARED).get().await?
        ),
        (256, 256)
    );
    let stored = txn! { get "/n" }.commit(&store).await?.unwrap();
    assert_eq!(
        (stored.value, stored.lease),
        (vec![0, 0, 0, 0, 0, 0, 1, 0], Some(id.into()))
    );
    assert_fails(
        store.counter(Key::<i64>::new("/n")).add(1).await,
        ErrorKind::Decode,
        Outcome::NotExecuted,
        "`i64`",
    );
    Ok(())
}

#[tokio::test]
async fn an_add_that_is_dropped_before_it_is_sent_does_not_count() -> TestResult {
    let (_etcd, client) = etcd().await;
    let counter = Store::new(client).counter("/n");
    tokio::select! { biased; _ = counter.add(100) => panic!("it needs a reply"), () = async {} => {} }
    assert_eq!(counter.add(1).await?, 1);
    Ok(())
}

#[test]
fn a_counter_outlives_the_runtime_that_served_it() -> TestResult {
    let runtime = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
    };
    let counter = Store::new(txn_runtime::testing::MemoryKv::new()).counter("/n");
    runtime()?.block_on(async {
        tokio::select! { biased; _ = counter.add(100) => panic!("it needs its worker"), () = async {} => {} }
    });
    assert_eq!(runtime()?.block_on(counter.add(1))?, 1);
    Ok(())
}
