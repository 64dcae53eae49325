//! A service's code, and its unit tests on `MemoryKv`: `cargo test --example unit_test`.
//!
//! The tests need no server. They pause Tokio's clock, so a lease expires in no time.

mod common;

use std::time::Duration;

use txn_runtime::{BoxError, Error, Guard, Kv, LeaseId, Store, txn};

const TTL: Duration = Duration::from_secs(10);

/// Registers `me` under `key`, unless another node is there.
async fn register(kv: impl Kv, key: &str, me: &str, lease: LeaseId) -> Result<bool, Error> {
    let arm = txn! { if key absent || key value == me => put key = me lease lease }
        .commit(kv)
        .await?;
    Ok(arm.succeeded())
}

/// Waits until `me` leads. A `Store` can have a real etcd or a `MemoryKv` behind it.
async fn lead(store: &Store, me: &str) -> Result<Guard, Error> {
    store.session(TTL).await?.campaign("/election", me).await
}

/// Publishes a plan, unless `term` is over.
async fn publish(store: &Store, term: &Guard, plan: &str) -> Result<bool, Error> {
    let publish = txn! { if term.held() => put "/plan" = plan };
    Ok(publish.commit(store).await?.succeeded())
}

/// Gives the next order number.
async fn next_order(store: &Store) -> Result<i64, Error> {
    store.counter("/orders").add(1).await
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    common::run(async |store| {
        let session = store.session(TTL).await?;
        println!(
            "registered: {}",
            register(store, "/primary", "node-1", session.id()).await?
        );
        let term = lead(store, "node-1").await?;
        println!("published: {}", publish(store, &term, "plan A").await?);
        println!("order number: {}", next_order(store).await?);
        Ok(term.unlock().await?)
    })
    .await
}

#[tokio::test]
async fn a_name_is_free_again_once_its_lease_ends() -> Result<(), Error> {
    let kv = txn_runtime::testing::MemoryKv::new();
    let (first, second) = (kv.grant_lease(), kv.grant_lease());
    assert!(register(&kv, "/primary", "node-1", first).await?);
    assert!(!register(&kv, "/primary", "node-2", second).await?);

    kv.revoke_lease(first);
    assert!(register(&kv, "/primary", "node-2", second).await?);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_cut_off_is_replaced_and_fenced() -> Result<(), Error> {
    let first_link = txn_runtime::testing::MemoryKv::new();
    let second = Store::new(first_link.connect());
    let first = Store::new(first_link.clone());
    let old_term = lead(&first, "node-1").await?;

    first_link.disconnect();
    let new_term = lead(&second, "node-2").await?;
    assert!(old_term.is_lost());

    first_link.reconnect();
    assert!(publish(&second, &new_term, "plan B").await?);
    assert!(!publish(&first, &old_term, "plan A").await?);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_lost_reply_skips_an_order_number_unless_exactly_once_is_on() -> Result<(), Error> {
    let kv = txn_runtime::testing::MemoryKv::new();
    let store = Store::new(kv.clone());
    kv.lose_next_reply();
    let error = next_order(&store).await.unwrap_err();
    assert_eq!(error.outcome(), txn_runtime::Outcome::Unknown);
    assert_eq!(next_order(&store).await?, 2);

    let store = store.with_exactly_once("/markers/");
    kv.lose_next_reply();
    assert_eq!(next_order(&store).await?, 3);
    assert_eq!(next_order(&store).await?, 4);
    Ok(())
}
