//! Runs each Rust block of the manual on a server of its own, with the names that its page assumes.

#![cfg(test)]
#![allow(
    unused_variables,
    unused_imports,
    unused_mut,
    reason = "a block need not use all that is given"
)]

use std::cell::RefCell;
use std::time::Duration;

thread_local! {
    /// The etcd of the program that runs on this thread.
    static ENDPOINT: RefCell<String> = RefCell::default();
}

fn endpoint() -> String {
    ENDPOINT.with_borrow(String::clone)
}

/// Runs a page's `main` on an etcd of its own.
fn run_program(main: fn() -> support::TestResult) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (etcd, _) = runtime.block_on(support::etcd());
    ENDPOINT.set(etcd.endpoint().to_owned());
    main().unwrap();
}

macro_rules! on_etcd {
    ($name:ident, [$client:ident, $store:ident, $url:ident], $block:block) => {
        #[tokio::test]
        async fn $name() -> support::TestResult {
            use txn_runtime::{Branch::*, *};
            let (etcd, mut $client) = support::etcd().await;
            let $url = etcd.endpoint();
            let $store = Store::connect($url).await?;
            $block
            Ok(())
        }
    };
}

macro_rules! on_redis {
    ($name:ident, [$client:ident, $store:ident, $url:ident], $block:block) => {
        #[tokio::test]
        async fn $name() -> support::TestResult {
            use txn_redis::{Branch::*, *};
            let server = support::redis::TestRedis::start().await;
            let $url = server.url();
            $block
            Ok(())
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/blocks.rs"));
