//! The `ttl` clause.

use std::time::Duration;

use support::spy::Spy;
use support::{TestResult, assert_invalid, count, entry, etcd, eventually};
use tokio::time::Instant;
use txn_runtime::{etcd_client, txn};

#[tokio::test]
async fn a_key_lives_for_its_ttl_and_then_expires() -> TestResult {
    let (_etcd, client) = etcd().await;
    let (ttl, start) = (Duration::from_millis(2100), Instant::now());
    txn! { put "/brief" = 1 ttl ttl, put "/lasting" = 1 }
        .commit(&client)
        .await?;
    eventually("the key expires", async || {
        count(&client, "/brief").await == 0
    })
    .await;
    assert!(start.elapsed() >= ttl, "{:?}", start.elapsed());
    assert_eq!(count(&client, "/lasting").await, 1);
    Ok(())
}

#[tokio::test]
async fn nested_and_packed_puts_get_their_leases() -> TestResult {
    let (_etcd, client) = etcd().await;
    let ttl = Duration::from_secs(600);
    let puts = txn! {
        for n in 0..200 { put "/k/{n}" = n ttl ttl },
        { if "/a" exists || "/b" absent => put "/k/nested" = 1 ttl &ttl returning prev }
    };
    assert!(puts.packed().commit(&client).await?.succeeded());
    let page = txn! { get prefix "/k/" }.commit(&client).await?;
    assert_eq!(
        page.iter().filter(|entry| entry.lease.is_some()).count(),
        201
    );
    txn! { put "/k/0" = 2 }.commit(&client).await?;
    assert_eq!(entry(&client, "/k/0").await.unwrap().lease, None);
    Ok(())
}

#[tokio::test]
async fn a_ttl_is_refused_where_nobody_can_grant_its_lease() {
    let (_etcd, client) = etcd().await;
    let ttl = Duration::from_secs(30);
    for claim in [
        txn! { if "/k" absent => put "/k" = 1 ttl ttl },
        txn! { if "/k" exists => (); else => put "/k" = 1 ttl ttl },
    ] {
        assert_invalid(claim.clone().into_request(), "needs a lease");
        assert_invalid(etcd_client::Txn::try_from(claim.clone()), "needs a lease");
        assert_invalid(claim.commit(Spy::on(&client)).await, "needs a lease");
    }
}

#[tokio::test]
async fn a_ttl_of_zero_is_refused() {
    let (_etcd, client) = etcd().await;
    let zero = Duration::ZERO;
    assert_invalid(
        txn! { put "/k" = 1 ttl zero }.commit(&client).await,
        "must be above zero",
    );
}
