//! Each kind of error that one server can cause, with its outcome.

use std::error::Error as _;
use std::time::Duration;

use support::proxy::{Fault, Proxy};
use support::server::Server;
use support::{TestResult, assert_fails, etcd, eventually, value};
use txn_runtime::ErrorKind::*;
use txn_runtime::Outcome::{Executed, NotExecuted, Unknown};
use txn_runtime::etcd_client::{self, Client, ConnectOptions};
use txn_runtime::testing::MemoryKv;
use txn_runtime::wire::{DeleteRangeRequest, PutRequest, Request, RequestOp};
use txn_runtime::{Kv, txn};

/// Each of these also puts a key, which must stay absent.
async fn refusals(kv: impl Kv) {
    macro_rules! refused {
        ($kind:ident, $words:literal, $($ops:tt)*) => {
            assert_fails(txn! { put "/ran" = 1, $($ops)* }.commit(&kv).await, $kind, NotExecuted, $words);
        };
    }
    refused!(LeaseNotFound, "lease not found", put "/k" = 1 lease 404);
    refused!(KeyNotFound, "key not found", put "/k" keep value);
    refused!(KeyNotFound, "key not found", put "/k" = 1 keep lease);
    refused!(FutureRevision, "future revision", get "/k" at 1000);
    refused!(TooManyOps, "129 ops, this request needs etcd's --max-txn-ops", for n in 0..128 { delete "{n}" });
    refused!(TooLarge, "1600007 bytes", put "/k" = vec![0_u8; 1_600_000]);
    refused!(TooLarge, "--max-request-bytes", put "/k" = vec![0_u8; 3 << 20]);

    let put = RequestOp::Put(PutRequest {
        key: b"/ran".to_vec(),
        ..PutRequest::default()
    });
    for other in [
        put.clone(),
        RequestOp::DeleteRange(DeleteRangeRequest::default()),
    ] {
        let by_hand = Request {
            success: vec![put.clone(), other],
            ..Request::default()
        };
        assert_fails(kv.execute(by_hand).await, Invalid, NotExecuted, "key");
    }
    assert_eq!(value(&kv, "/ran").await, None);
}

#[tokio::test]
async fn etcd_and_memory_refuse_alike_and_nothing_runs() {
    let (_etcd, client) = etcd().await;
    refusals(client).await;
    refusals(MemoryKv::new()).await;
}

#[tokio::test]
async fn a_compacted_read_did_not_run_and_keeps_its_source() -> TestResult {
    let (_etcd, mut client) = etcd().await;
    let now = txn! { put "/k" = 1, revision }.commit(&client).await?;
    client.compact(now.get(), None).await?;
    let result = txn! { put "/ran" = 1, get "/k" at 1 }.commit(&client).await;
    assert!(
        result
            .as_ref()
            .unwrap_err()
            .source()
            .unwrap()
            .is::<etcd_client::Error>()
    );
    assert_fails(result, Compacted, NotExecuted, "compacted");
    assert_eq!(value(&client, "/ran").await, None);
    Ok(())
}

#[tokio::test]
async fn a_value_that_does_not_decode_ran() {
    let (_etcd, client) = etcd().await;
    let result = txn! { put "/k" = "secret", get "/k" as u32 }
        .commit(&client)
        .await;
    assert!(!format!("{result:?}").contains("secret"));
    assert_fails(
        result,
        Decode,
        Executed,
        "\"/k\", put at revision 2, as `u32`",
    );
    assert_eq!(value(&client, "/k").await.as_deref(), Some("secret"));
}

#[tokio::test]
async fn a_reply_past_a_kv_clients_limit_ran() {
    let (_etcd, client) = etcd().await;
    let small = client.kv_client().max_decoding_message_size(100);
    assert_fails(
        txn! { put "/k" = "x".repeat(200), get "/k" }
            .commit(&small)
            .await,
        TooLarge,
        Executed,
        "too large",
    );
    assert!(value(&client, "/k").await.is_some());
}

#[tokio::test]
async fn a_reply_that_nests_too_deep_ran() {
    let (_etcd, client) = etcd().await;
    let put = txn! { put "/k" = 1 }.into_request().unwrap().0;
    let deep = (0..60).fold(put, |inner, _| Request {
        success: vec![RequestOp::Txn(inner)],
        ..Request::default()
    });
    assert_fails(
        client.execute(deep).await,
        Other,
        Executed,
        "recursion limit",
    );
    assert!(value(&client, "/k").await.is_some());
}

#[tokio::test]
async fn a_refused_connection_sent_nothing() -> TestResult {
    let (etcd, client) = etcd().await;
    drop(etcd);
    assert_fails(
        txn! { put "/k" = 1 }.commit(&client).await,
        Unavailable,
        NotExecuted,
        "connect",
    );
    Ok(())
}

#[tokio::test]
async fn a_lost_reply_and_a_timeout_are_unknown_and_not_resent() -> TestResult {
    let (etcd, direct) = etcd().await;
    let proxy = Proxy::before(etcd.endpoint()).await;
    proxy.inject(Fault::DropReply, "/lost");
    let client = Client::connect([proxy.endpoint()], None).await?;
    assert_fails(
        txn! { put "/lost" = 1 }.commit(&client).await,
        Unavailable,
        Unknown,
        "",
    );
    assert_eq!(
        txn! { if "/lost" version == 1 }
            .commit(&direct)
            .await?
            .into_result(),
        Ok(())
    );

    proxy.inject(Fault::Hold, "/slow");
    let client = Client::connect(
        [proxy.endpoint()],
        Some(ConnectOptions::new().with_timeout(Duration::from_millis(500))),
    )
    .await?;
    assert_fails(
        txn! { put "/slow" = 1 }.commit(&client).await,
        Timeout,
        Unknown,
        "",
    );
    eventually("the request was caught", async || proxy.is_holding()).await;
    Ok(())
}

#[tokio::test]
async fn a_full_quota_is_unknown() -> TestResult {
    let server = Server::with_flags(&["--quota-backend-bytes=500000"]).await;
    let client = server.client().await;
    assert_fails(
        txn! { put "/k" = vec![0_u8; 1_000_000] }
            .commit(&client)
            .await,
        NoSpace,
        Unknown,
        "space exceeded",
    );
    Ok(())
}

#[tokio::test]
async fn errors_keep_their_meaning_through_grpc_proxy() -> TestResult {
    let server = Server::with_flags(&[]).await;
    let (_proxy, client, _) = server
        .grpc_proxy(&["--max-send-bytes=2500", "--max-recv-bytes=3000"])
        .await;
    assert_fails(
        txn! { put "/k" = 1 lease 404 }.commit(&client).await,
        LeaseNotFound,
        NotExecuted,
        "",
    );
    assert_fails(
        txn! { get "/k" at 1000 }.commit(&client).await,
        FutureRevision,
        NotExecuted,
        "",
    );

    let echo = txn! { put "/k" = "x".repeat(2000), get "/k", get "/k" };
    assert_fails(echo.commit(&client).await, TooLarge, Unknown, "proxy");
    assert!(value(server.client().await, "/k").await.is_some());
    Ok(())
}

#[tokio::test]
async fn too_many_ops_counts_the_witnesses_and_packing_leaves_room_for_them() -> TestResult {
    let (_etcd, client) = etcd().await;
    let past = txn! { for n in 0..126 { put "/k/{n}" = n }, count "/k" at 1 };
    let words = "at least 129, of which 2 keep a refused read from splitting the cluster; or call `packed()`";
    assert_fails(
        past.clone().commit(&client).await,
        TooManyOps,
        NotExecuted,
        words,
    );
    assert_eq!(past.packed().commit(&client).await?, 0);

    for (compares, reads) in [(1, 64), (60, 60), (100, 127), (120, 5), (120, 200)] {
        let uncompared = txn! {
            if for n in 0..compares { "/c/{n}" absent } => put "/k" = 1, for n in 0..reads { count "/a/{n}" };
            else => for n in 0..reads { count "/b/{n}" }
        };
        assert_fails(
            uncompared.clone().commit(&client).await,
            TooManyOps,
            NotExecuted,
            "`packed()`",
        );
        assert!(uncompared.packed().commit(&client).await?.succeeded());
    }
    Ok(())
}

#[tokio::test]
async fn a_write_under_the_corruption_alarm_is_not_executed() -> TestResult {
    use etcd_client::{AlarmAction, AlarmType};
    let (_etcd, mut client) = etcd().await;
    client
        .alarm(AlarmAction::Activate, AlarmType::Corrupt, None)
        .await?;
    let refused = txn! { put "/k" = 1 }.commit(&client).await;
    assert_fails(refused, Other, NotExecuted, "`etcdctl alarm list`");
    client
        .alarm(AlarmAction::Deactivate, AlarmType::Corrupt, None)
        .await?;
    assert_eq!(value(&client, "/k").await, None);
    Ok(())
}

/// As anyhow's `{:#}` prints an error.
fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

#[tokio::test]
async fn a_report_of_all_causes_has_each_once() {
    let (_etcd, client) = etcd().await;
    let no_lease = txn! { put "/k" = 1 lease 404 }
        .commit(&client)
        .await
        .unwrap_err();
    let no_number = txn! { put "/k" = "x", get "/k" as u8 }
        .commit(&client)
        .await
        .unwrap_err();
    let own = txn_runtime::Error::new(Other, NotExecuted, std::io::Error::other("paused"));
    for (error, cause) in [
        (no_lease, "requested lease not found"),
        (no_number, "invalid digit"),
        (own, "paused"),
    ] {
        let report = with_causes(&error);
        assert_eq!(report.matches(cause).count(), 1, "{report}");
    }
}
