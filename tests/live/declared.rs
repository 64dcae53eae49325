//! The listings of `keys!`, in each view.

use futures_util::TryStreamExt;
use support::{TestResult, within};
use txn_runtime::live::{Cache, Event, Snapshot};
use txn_runtime::testing::MemoryKv;
use txn_runtime::{Entry, ErrorKind, Store, keys, txn};

keys! {
    enum Topology {
        Tablet { cell: String, uid: u32 } = "/tablet/{cell}-{uid:010}" => u32;
        Lag { cell: String, uid: u32 } = "/tablet/{cell}-{uid:010}/lag" => String;
    }
}

/// Runs `test` on etcd and in memory, at the root and in a namespace. The cell `us` has one tablet.
async fn on_every_store(test: impl AsyncFn(Store) -> TestResult) -> TestResult {
    let (_etcd, client) = support::etcd().await;
    for root in [Store::new(client), Store::new(MemoryKv::new())] {
        for store in [root.namespace("/app"), root] {
            put_others(&store).await?;
            txn! { put Tablet::new("us", 1) = 10 }
                .commit(&store)
                .await?;
            within(test(store)).await?;
        }
    }
    Ok(())
}

/// Puts keys that are under the prefix of the cell `us`, and are none of its tablets.
async fn put_others(store: &Store) -> TestResult {
    let others = txn! {
        put Tablet::new("us-east", 1) = 99,
        put Lag::new("us", 1) = "no number",
        put "/tablet/us-" = "another program's placeholder",
        put "/tablet/us-1" = "no number",
    };
    Ok(others.commit(store).await?)
}

#[tokio::test]
async fn a_scan_skips_other_keys_over_any_number_of_pages() -> TestResult {
    on_every_store(async |store| {
        for hundred in 0..12 {
            let lags = txn! { for n in 0..100 { put Lag::new("us", 100 * hundred + n) = "" } };
            lags.commit(&store).await?;
        }
        txn! { put Tablet::new("us", 5000) = 20 }
            .commit(&store)
            .await?;
        let scan = store.scan(txn! { get prefix Tablet::by_cell("us") });
        let entries: Vec<Entry<u32, Tablet>> = scan.try_collect().await?;
        let found = Vec::from_iter(entries.iter().map(|entry| (entry.key.uid, entry.value)));
        assert_eq!(found, [(1, 10), (5000, 20)]);

        let mut keys = store.scan(txn! { keys prefix Tablet::by_cell("us-east") });
        assert_eq!(keys.recv().await?.unwrap().key, Tablet::new("us-east", 1));
        assert!(keys.recv().await?.is_none());
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_watch_gives_only_the_revisions_that_change_its_keys() -> TestResult {
    on_every_store(async |store| {
        let mut watch = store.watch(txn! { get prefix Tablet::by_cell("us") });
        let first = watch.recv().await?;
        assert!(matches!(&first.events[..], [Event::Put(entry)] if entry.key.uid == 1), "{first:?}");

        put_others(&store).await?;
        let change = txn! {
            delete Lag::new("us", 1), delete Tablet::new("us", 1), put "/tablet/us-0000000002" = "no number", revision
        };
        let revision = change.commit(&store).await?;
        let changes = watch.recv().await?;
        let [Event::Delete(deleted), Event::Undecodable(entry, error)] = &changes.events[..] else {
            panic!("{changes:?}");
        };
        assert_eq!((changes.revision, deleted.uid, entry.key.uid), (revision, 1, 2));
        assert!(error.to_string().contains("/tablet/us-0000000002"), "{error}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_cache_holds_only_its_keys_and_changes_only_with_them() -> TestResult {
    on_every_store(async |store| {
        let mut cache: Cache<u32, Tablet> = store.cache(txn! { get prefix Tablet::by_cell("us") }).await?;
        put_others(&store).await?;
        let snapshot: Snapshot<u32, Tablet> = cache.sync().await?;
        assert_eq!((snapshot.len(), snapshot.undecodable().count()), (1, 0));
        assert_eq!(snapshot.get(Tablet::new("us", 1))?.unwrap().value, 10);

        txn! { put "/tablet/us-0000000002" = "no number" }.commit(&store).await?;
        let snapshot = cache.changed().await?;
        let spoilt = snapshot.get(Tablet::new("us", 2)).unwrap_err();
        assert_eq!((snapshot.len(), spoilt.kind()), (2, ErrorKind::Decode));

        let listings = txn! { keys prefix Tablet::all(), get prefix Lag::by_cell("us"), keys prefix Tablet::by_cell("us") };
        let (tablets, lags, in_us) = store.cache_all(listings).await?.snapshot();
        assert_eq!((tablets.len(), lags.len(), in_us.len()), (3, 1, 2));
        assert_eq!(tablets.prefix(Tablet::by_cell("us")).count(), 2);
        assert_eq!(tablets.prefix(Tablet::by_cell("us").subtree()).count(), 3);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn follow_and_wait_give_only_the_listings_keys() -> TestResult {
    on_every_store(async |store| {
        let mut follow = store.follow(txn! { get prefix Tablet::by_cell("us") });
        assert_eq!(follow.recv().await?.len(), 1);
        txn! { put Tablet::new("us", 2) = 20 }
            .commit(&store)
            .await?;
        assert_eq!(follow.recv().await?.entries[1].key, Tablet::new("us", 2));

        let ready = txn! { if Tablet::new("us", 2) exists => get prefix Tablet::by_cell("us") };
        assert_eq!(store.wait(ready).await?.len(), 2);
        Ok(())
    })
    .await
}
