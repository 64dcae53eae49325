//! Readers that move between tasks and runtimes.

use futures_util::Stream;
use support::{TestResult, etcd, eventually, waits, within};
use tokio::runtime::{Builder, Runtime};
use txn_runtime::live::{Cache, Changes, Follow, Scan, Snapshot, Watch};
use txn_runtime::testing::MemoryKv;
use txn_runtime::{Entry, Error, Store, txn};

use crate::rig::{contents, next, put};

const _: () = {
    const fn is_reader<S: Stream<Item = Result<T, Error>> + Send + Unpin + 'static, T>() {}
    const fn is_shareable<T: Clone + Send + Sync + 'static>() {}

    is_reader::<Watch<u32>, Changes<u32>>();
    is_reader::<Follow<u64>, u64>();
    is_reader::<Scan<u32>, Entry<u32>>();
    is_shareable::<Cache<std::sync::Mutex<u32>>>();
    is_shareable::<Snapshot<std::sync::Mutex<u32>>>();
};

/// A runtime that runs only while `block_on` does.
fn lazy_runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

#[tokio::test]
async fn every_future_can_be_spawned() -> TestResult {
    let store = Store::new(MemoryKv::new());
    let task = tokio::spawn(async move {
        let read = txn! { get "/k" as u32 };
        store.wait(txn! { if "/k" absent => put "/k" = 1 }).await?;
        let mut cache = store.cache(read.clone()).await?;
        let increment = store.stm_until(async |tx| {
            let found = tx.get::<u32>("/k").await?;
            Ok::<_, Error>(found.map(|n| tx.put("/k", n + 1)))
        });
        increment.await?;
        Ok::<_, Error>([
            cache.changed().await?.len(),
            cache.sync().await?.len(),
            store.watch(read.clone()).recv().await?.events.len(),
            store.follow(read.clone()).recv().await?.iter().len(),
            store.scan(read).recv().await?.iter().len(),
        ])
    });
    assert_eq!(within(task).await??, [1; 5]);
    Ok(())
}

#[test]
fn readers_go_on_while_the_runtime_that_started_them_is_idle() -> TestResult {
    let (busy, idle) = (Runtime::new()?, lazy_runtime());
    let (_etcd, client) = busy.block_on(etcd());
    let (store, read) = (
        Store::new(client).namespace("/tenant"),
        txn! { get "/k" as u32 },
    );
    let (mut watch, mut follow) = (store.watch(read.clone()), store.follow(read.clone()));
    let mut cache = idle.block_on(async {
        within(watch.recv()).await?;
        within(follow.recv()).await?;
        // This leaves the watch in the middle of a step, and the follow between two.
        assert!(waits(watch.recv()).await);
        within(store.cache(read)).await
    })?;
    busy.block_on(async {
        let mut wait = Box::pin(store.wait(txn! { if "/k" exists }));
        assert!(waits(&mut wait).await);
        put(&store, "/k", 1).await;
        within(wait).await?;
        assert_eq!(next(&mut watch).await, "/k=1");
        assert_eq!(within(follow.recv()).await?.unwrap().value, 1);
        assert_eq!(contents(&within(cache.changed()).await?), "/k=1");
        Ok(())
    })
}

#[test]
fn a_cache_that_is_only_read_outlives_the_runtime_that_filled_it() -> TestResult {
    let store = Store::new(MemoryKv::new());
    let cache = lazy_runtime().block_on(store.cache(txn! { get "/k" as u32 }))?;
    assert!(cache.snapshot().is_empty());
    lazy_runtime().block_on(async {
        tokio::time::pause();
        put(&store, "/k", 1).await;
        eventually("the cache has the key", async || {
            cache.snapshot().len() == 1
        })
        .await;
    });
    Ok(())
}
