//! A user's program, which `scripts/check-packages` builds outside the checkout.

use txn_runtime::testing::TestEtcd;
use txn_runtime::{BoxError, Branch, txn};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let etcd = TestEtcd::start().await?;
    let client = etcd.client().await?;
    let claim = |me: &str| txn! { if "/owner" absent => put "/owner" = me; else => get "/owner" as String };
    assert!(claim("first").commit(&client).await?.succeeded());
    let Branch::Else(Some(holder)) = claim("second").commit(&client).await? else {
        return Err("the second claim won too".into());
    };
    assert_eq!(holder.value, "first");
    println!("{}: ran on etcd", env!("CARGO_PKG_NAME"));
    Ok(())
}
