//! The ways in and out: etcd-client's types, the wire types, and printing.

use std::sync::Arc;

use support::{TestResult, assert_fails, assert_invalid, etcd};
use txn_runtime::etcd_client::{self, Compare, CompareOp, TxnOp};
use txn_runtime::wire::{RangeResponse, Response, ResponseOp};
use txn_runtime::{Branch, ErrorKind, Outcome, Txn, cond, txn};

#[test]
fn the_headline_example_is_the_request_that_one_builds_by_hand() {
    let (r, v) = (7, "v");
    let ours =
        txn! { if "/k" absent && "/c" modrev == r => put "/k" = v, delete "/c"; else => get "/k" };
    let by_hand = etcd_client::Txn::new()
        .when([
            Compare::version("/k", CompareOp::Equal, 0),
            Compare::mod_revision("/c", CompareOp::Equal, r),
        ])
        .and_then([TxnOp::put("/k", v, None), TxnOp::delete("/c", None)])
        .or_else([TxnOp::get("/k", None)]);
    assert_eq!(
        format!("{:?}", etcd_client::Txn::try_from(ours).unwrap()),
        format!("{by_hand:?}")
    );
}

#[test]
fn a_plain_txn_is_refused_where_succeeded_would_mislead() {
    fn plain<R>(txn: Txn<R>) -> Result<etcd_client::Txn, txn_runtime::Error> {
        txn.try_into()
    }
    assert_invalid(
        plain(txn! { if "a" absent || "b" absent => put "k" = 1 }),
        "`succeeded()`",
    );
    assert_invalid(
        plain(txn! { if "a" absent && !("b" value == "v") => put "k" = 1 }),
        "`succeeded()`",
    );
    assert_invalid(plain(txn! { if false }), "`succeeded()`");
    assert_invalid(
        plain(txn! { put "k" = 1, { if "a" absent } }),
        "`succeeded()`",
    );
    assert!(
        plain(txn! { if !("a" absent) => put "k" = 1; else if "b" absent => put "k" = 2 }).is_ok()
    );
    assert!(plain(txn! { if true => put "k" = 1 }).is_ok());
}

#[tokio::test]
async fn a_false_flag_fails_the_plain_txn_and_not_its_conversion() -> TestResult {
    let (_etcd, mut client) = etcd().await;
    for (flag, written) in [(false, "no"), (true, "yes")] {
        let write = txn! { if flag && "a" absent => put "k" = "yes"; else => put "k" = "no" };
        assert_eq!(client.txn(write.try_into()?).await?.succeeded(), flag);
        assert!(
            txn! { if "k" value == written }
                .commit(&client)
                .await?
                .succeeded()
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_request_can_be_sent_by_hand_and_decoded() -> TestResult {
    let (_etcd, mut client) = etcd().await;
    let (request, decoder) =
        txn! { if "a" absent || "b" absent => put "k" = 5, count "k" }.into_request()?;
    let reply = client.txn(request.into()).await?;
    assert!(!reply.succeeded());
    assert_eq!(decoder.decode(reply.into())?, Branch::Then(1));
    Ok(())
}

#[tokio::test]
async fn clients_and_pointers_to_them_commit() -> TestResult {
    let (_etcd, mut client) = etcd().await;
    txn! { put "/1" = "" }.commit(&mut client).await?;
    txn! { put "/2" = "" }.commit(&client.kv_client()).await?;
    assert_eq!(
        txn! { count prefix "/" }.commit(&Arc::new(client)).await?,
        2
    );
    Ok(())
}

#[test]
fn a_reply_that_does_not_fit_is_an_error() {
    let (_, decoder) = txn! { if "a" absent => count "k", put "j" = 1; else => get "k" }
        .into_request()
        .unwrap();
    let range = |count| {
        ResponseOp::Range(RangeResponse {
            count,
            ..RangeResponse::default()
        })
    };
    let nested = ResponseOp::Txn(Response::default());
    let replies = [
        (true, vec![]),
        (true, vec![range(1)]),
        (true, vec![range(-1), range(0)]),
        (false, vec![nested]),
        (false, vec![range(0); 2]),
    ];
    for (succeeded, responses) in replies {
        let result = decoder.decode(Response {
            succeeded,
            responses,
            ..Response::default()
        });
        assert_fails(result, ErrorKind::Decode, Outcome::Executed, "does not fit");
    }
}

#[test]
fn printing_uses_the_macros_syntax_and_hides_values() {
    let write = txn! {
        if "/k" absent && ("/c" value == "secret" || !(prefix "/p/" modrev <= 7))
            => put "/k" = "secret" lease 5, delete range "a"..="b" returning count, revision;
        else if b"\xff" exists => keys range ("a"..) limit 2 order by modrev desc where createrev > 3;
        else => get "/k" at 4
    };
    let printed = concat!(
        r#"if "/k" absent && ("/c" value == <6 bytes> || !(prefix "/p/" modrev <= 7)) "#,
        r#"=> put "/k" = <6 bytes> lease 5, delete range "a"..="b" returning count, revision; "#,
        r#"else if b"\xff" exists => keys range ("a"..) limit 2 order by modrev desc where createrev >= 4; "#,
        r#"else => get "/k" at 4"#
    );
    assert_eq!(write.to_string(), printed);
    assert_eq!(
        format!("{write:#}"),
        printed.replace("<6 bytes>", "\"secret\"")
    );
    assert_eq!(format!("{write:?}"), format!("txn! {{ {printed} }}"));
    assert!(!format!("{write:#?} {:#?}", cond! { "/c" value == "secret" }).contains("secret"));
}

#[tokio::test]
async fn a_converted_transaction_can_be_given_the_arms_that_it_lacks() -> TestResult {
    let (_etcd, mut client) = etcd().await;
    let bare = etcd_client::Txn::try_from(txn! { if "/k" absent })?;
    let whole = bare
        .and_then([TxnOp::put("/k", "v", None)])
        .or_else([TxnOp::get("/k", None)]);
    assert!(client.txn(whole).await?.succeeded());

    let one_arm = etcd_client::Txn::try_from(txn! { if "/k" absent => put "/k" = "w" })?;
    let reply = client
        .txn(one_arm.or_else([TxnOp::delete("/k", None)]))
        .await?;
    assert!(!reply.succeeded() && support::value(&client, "/k").await.is_none());
    Ok(())
}

#[test]
fn a_lease_prints_as_etcdctl_takes_it() {
    let lease = txn_runtime::LeaseId::from(0x694d_77aa_9e38_260f);
    assert_eq!(format!("{lease:x}"), "694d77aa9e38260f");
}
