//! A store of a `Kv` that has no leases or watches.

use std::time::Duration;

use support::TestResult;
use support::spy::Spy;
use txn_runtime::testing::TestEtcd;
use txn_runtime::{ErrorKind, Outcome, Store, txn};

#[tokio::test]
async fn what_needs_leases_or_watches_is_invalid_and_says_why() -> TestResult {
    let etcd = TestEtcd::start().await?;
    let spy = Spy::on(etcd.client().await?);
    let store = Store::from_kv(spy.clone());
    let (read, ttl) = (txn! { get "/k" as u32 }, Duration::from_secs(5));
    let once = store.clone().with_exactly_once("/markers/");
    let results = [
        store.wait(txn! { if "/k" absent }).await,
        store.stm_until(async |_| Ok(Some(()))).await,
        store.follow(read.clone()).recv().await.map(drop),
        store.watch(read.clone()).recv().await.map(drop),
        store.cache(read).await.map(drop),
        store.observe("/election").recv().await.map(drop),
        store.session(ttl).await.map(drop),
        store.register("/k", 1, ttl).await.map(drop),
        store.queue::<u32>("/jobs").push(&1).await,
        txn! { put "/k" = 1 ttl ttl }.commit(&store).await,
        once.commit_once(txn! { put "/k" = 1 }).await,
    ];
    for result in results {
        let error = result.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid, "{error}");
        assert_eq!(error.outcome(), Outcome::NotExecuted, "{error}");
        assert!(error.to_string().contains("Store::new"), "{error}");
    }
    assert_eq!(spy.take(), []);

    assert_eq!(store.counter("/k").add(2).await?, 2);
    let mut scan = store.scan(txn! { get "/k" as u32 });
    assert_eq!(scan.recv().await?.map(|entry| entry.value), Some(2));
    Ok(())
}
