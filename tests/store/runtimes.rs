//! Background work, when the runtime that started it is idle, or the `Kv` panics.

use std::time::Duration;

use futures_executor::block_on;
use futures_util::FutureExt;
use futures_util::future::join;
use support::proxy::Fault;
use support::{TestResult, assert_fails, count, etcd, eventually, within};
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;
use txn_runtime::wire::{Request, Response};
use txn_runtime::{Error, ErrorKind, Kv, Outcome, Store, txn};

use crate::TTL;

/// A runtime that runs only while `block_on` does.
fn lazy_runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

#[test]
fn a_session_whose_runtime_is_idle_is_seen_to_be_lost() -> TestResult {
    let (busy, idle) = (Runtime::new()?, lazy_runtime());
    let (_etcd, client) = busy.block_on(etcd());
    let session = idle.block_on(Store::new(client).session(Duration::from_secs(2)))?;
    // `timeout` would look at `lost()` once more when it fires, and so hide that nothing woke it.
    let waiter = busy.spawn(async move { session.lost().await });
    Ok(busy.block_on(async { timeout(TTL / 3, waiter).await })??)
}

#[test]
fn locks_work_while_the_sessions_runtime_is_idle() -> TestResult {
    let (busy, idle) = (Runtime::new()?, lazy_runtime());
    let (_etcd, client) = busy.block_on(etcd());
    let session = idle.block_on(Store::new(client.clone()).session(100 * TTL))?;
    busy.block_on(async {
        timeout(TTL / 3, session.lock("/lock"))
            .await??
            .unlock()
            .await?;
        drop(session.lock("/lock").await?);
        eventually("the dropped guard is released", async || {
            count(&client, "/lock/").await == 0
        })
        .await;
        Ok(within(session.close()).await?)
    })
}

#[test]
fn a_call_that_is_dropped_on_a_runtime_that_goes_idle_leaves_no_key() -> TestResult {
    let busy = Runtime::new()?;
    let (_etcd, direct, proxy, store) = busy.block_on(crate::behind_a_proxy());
    let session = busy.block_on(store.with_timeout(TTL).session(100 * TTL))?;
    let until_keys = async |keys| {
        eventually("the line is as long as it should be", async || {
            count(&direct, "/lock/").await == keys
        })
        .await;
    };

    let idle = lazy_runtime();
    proxy.inject(Fault::Hold, "/lock/");
    idle.block_on(async {
        tokio::select! {
            _ = session.lock("/lock") => panic!("its request is held"),
            () = eventually("it is sent", async || proxy.is_holding()) => {}
        }
    });
    busy.block_on(async {
        crate::deliver_late_copy(&proxy, &direct).await;
        until_keys(0).await;
    });

    let guard = busy.block_on(session.lock("/lock"))?;
    assert!(
        idle.block_on(async { guard.unlock().now_or_never() })
            .is_none()
    );
    busy.block_on(until_keys(0));
    Ok(())
}

#[test]
fn unlocking_and_closing_need_no_runtime_of_the_callers() -> TestResult {
    let runtime = Runtime::new()?;
    let (_etcd, client) = runtime.block_on(etcd());
    let session = runtime.block_on(Store::new(client.clone()).session(100 * TTL))?;
    let guard = runtime.block_on(session.lock("/lock"))?;
    assert!(guard.lost().now_or_never().is_none());
    block_on(guard.unlock())?;
    assert_eq!(runtime.block_on(count(&client, "/lock/")), 0);
    Ok(block_on(join(session.lost(), session.close())).1?)
}

#[test]
fn a_counter_works_while_the_runtime_of_an_earlier_add_is_idle() -> TestResult {
    let (busy, idle) = (Runtime::new()?, lazy_runtime());
    let (_etcd, client) = busy.block_on(etcd());
    let counter = Store::new(client).with_deadline(TTL / 6).counter("/n");
    idle.block_on(async {
        tokio::select! { biased; _ = counter.add(100) => panic!("it needs a reply"), () = async {} => {} }
    });
    assert_eq!(busy.block_on(counter.add(1))?, 1);
    Ok(())
}

#[tokio::test]
async fn a_panic_in_the_kv_is_reported_as_one() {
    struct Broken;

    impl Kv for Broken {
        async fn execute(&self, _: Request) -> Result<Response, Error> {
            std::panic::resume_unwind(Box::new("out of order"))
        }
    }

    let counter = Store::from_kv(Broken).counter("/n");
    for _ in 0..2 {
        let words = "panicked while it served this call: out of order";
        assert_fails(
            counter.add(1).await,
            ErrorKind::Other,
            Outcome::Unknown,
            words,
        );
    }
}

/// A debug build copies a future several times at each level that awaits it, so large ones overflow the stack.
#[tokio::test]
async fn no_call_is_a_large_future() -> TestResult {
    let (etcd, client) = support::etcd().await;
    let (store, ttl) = (Store::new(client), Duration::from_secs(10));
    let (session, queue) = (store.session(ttl).await?, store.queue::<u32>("/jobs"));
    let sizes = [
        size_of_val(&Store::connect(etcd.endpoint())),
        size_of_val(&txn! { put "/k" = 1 }.commit(&store)),
        size_of_val(&store.update("/k", |_: Option<u32>| 1)),
        size_of_val(&store.stm(async |tx| tx.get::<u32>("/k").await)),
        size_of_val(&store.wait(txn! { if "/k" exists })),
        size_of_val(&store.cache(txn! { get prefix "/" })),
        size_of_val(&store.register("/k", 1, ttl)),
        size_of_val(&store.lead("/k", 1, ttl, async |_| Ok::<_, Error>(()))),
        size_of_val(&session.lock("/k")),
        size_of_val(&queue.push(&1)),
        size_of_val(&queue.claim(&session)),
        size_of_val(&queue.worker().run(async |job| job.value().map(drop))),
    ];
    assert!(sizes.iter().all(|&size| size < 16_384), "{sizes:?}");
    Ok(())
}
