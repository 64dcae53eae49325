//! Background work, when the runtime that started it is idle, or the `Kv` panics.

use std::time::Duration;

use support::{TestResult, assert_fails, count, etcd, eventually, within};
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;
use txn_runtime::wire::{Request, Response};
use txn_runtime::{Error, ErrorKind, Kv, Outcome, Store};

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

    let counter = Store::new(Broken).counter("/n");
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
