//! Code that takes any `Kv`, and its unit test on `MemoryKv`: `cargo test --example unit_test`.

mod common;

use txn_runtime::{BoxError, Error, Kv, LeaseId, txn};

/// Registers `me` under `key`, unless another node is there.
async fn register(kv: impl Kv, key: &str, me: &str, lease: LeaseId) -> Result<bool, Error> {
    let arm = txn! { if key absent || key value == me => put key = me lease lease }
        .commit(kv)
        .await?;
    Ok(arm.succeeded())
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    common::run(async |client, root| {
        let lease = client.lease_client().grant(10, None).await?.id().into();
        println!(
            "registered: {}",
            register(client, &format!("{root}/primary"), "node-1", lease).await?
        );
        Ok(())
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
