//! `guarded_by`.

use support::{TestResult, assert_invalid, etcd, value};
use txn_runtime::Branch::{Else, Then};
use txn_runtime::{cond, txn};

#[tokio::test]
async fn a_fence_is_added_to_a_callers_conditional() -> TestResult {
    let (_etcd, client) = etcd().await;
    let create = txn! { if "/k" absent || "/k" value == "" => put "/k" = "v", count "/k"; else => get "/k" as String };
    let fence = cond! { "/leader" value == "me" };
    assert_eq!(
        create.clone().guarded_by(&fence).commit(&client).await?,
        Else(None)
    );
    txn! { put "/leader" = "me" }.commit(&client).await?;
    assert_eq!(
        create.clone().guarded_by(&fence).commit(&client).await?,
        Then(1)
    );
    assert!(!create.guarded_by(fence).commit(&client).await?.succeeded());
    assert_eq!(value(&client, "/k").await.unwrap(), "v");
    Ok(())
}

#[test]
fn a_guard_is_refused_where_a_write_would_escape_it() {
    let fence = cond! { "/leader" exists };
    assert_invalid(
        txn! { if "/k" absent => (); else if "/j" absent => put "/j" = 1 }
            .guarded_by(&fence)
            .into_request(),
        r#"writes "/j" in its `else`, which also runs when the guard fails"#,
    );
    assert_invalid(
        txn! { put "/j" = 1, { if "/k" absent => put "/k" = 1 } }
            .guarded_by(&fence)
            .into_request(),
        "has ops beside its `if`",
    );
}

#[test]
fn a_guard_that_cannot_be_built_fails_the_transaction() {
    let empty = "";
    assert_invalid(
        txn! { if false }
            .guarded_by(cond! { empty exists })
            .into_request(),
        "a key is empty",
    );
}

#[test]
fn a_guard_is_never_tested_on_stale_state() {
    let read = txn! { if "/k" exists => get "/k" };
    let request = |txn: txn_runtime::Txn<_>| {
        txn.guarded_by(cond! { "/leader" exists })
            .into_request()
            .unwrap()
            .0
    };
    assert_eq!(request(read.clone().serializable()), request(read));
}
