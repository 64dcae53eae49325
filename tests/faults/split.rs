//! A read that etcd refuses, beside a write, must not make the members disagree.

use std::time::Duration;

use support::cluster::Cluster;
use support::server::{credentials, secure};
use support::{TestResult, assert_fails, eventually};
use txn_runtime::ErrorKind::{Auth, Compacted, FutureRevision, TooManyOps};
use txn_runtime::Outcome::NotExecuted;
use txn_runtime::etcd_client::{Client, ConnectOptions, Permission};
use txn_runtime::wire::{PutRequest, RangeRequest, Request, RequestOp};
use txn_runtime::{Kv, Revision, Store, txn};

/// Each member's own revision, once it has applied all that came before.
async fn revisions(
    cluster: &Cluster,
    options: Option<ConnectOptions>,
) -> TestResult<Vec<Revision>> {
    let mut revisions = Vec::new();
    for member in &cluster.members {
        let mut client = None;
        eventually("the member knows the user", async || {
            client = Client::connect([&member.direct], options.clone())
                .await
                .ok();
            client.is_some()
        })
        .await;
        revisions.push(
            txn! { count "/app/k", revision }
                .commit(client.unwrap())
                .await?
                .1,
        );
    }
    Ok(revisions)
}

#[tokio::test(flavor = "multi_thread")]
async fn every_member_refuses_a_write_beside_a_read_at_a_bad_revision() -> TestResult {
    let cluster = Cluster::start().await;
    let mut client = cluster.members[0].client().await;
    txn! { put "/a" = 1 }.commit(&client).await?;
    let now = txn! { put "/a" = 2, revision }.commit(&client).await?;
    client.compact(now.get(), None).await?;

    macro_rules! refused {
        ($kind:ident, $($txn:tt)*) => {
            assert_fails(txn! { $($txn)* }.commit(&client).await, $kind, NotExecuted, "");
            assert_eq!(revisions(&cluster, None).await?, [now; 3], "{}", stringify!($($txn)*));
        };
    }
    refused!(Compacted, put "/x" = 1, get "/a" at 2);
    refused!(FutureRevision, put "/x" = 1, get "/a" at now, count prefix "/" at 1000);
    refused!(Compacted, if "/a" absent => (); else => delete "/a", get "/a" at now, keys prefix "/" at 1);
    refused!(Compacted, get "/a" at 2, { if "/a" exists => put "/x" = 1 });

    let by_hand = txn! { put "/x" = 1, get "/a" at 2 }.try_into()?;
    let refusal = client.txn(by_hand).await.unwrap_err();
    assert!(refusal.to_string().contains("compacted"), "{refusal}");
    assert_eq!(revisions(&cluster, None).await?, [now; 3]);

    let old = txn! { put "/a" = 3, get "/a" as u8 at now }
        .commit(&client)
        .await?;
    assert_eq!(old.unwrap().value, 2);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn every_member_refuses_a_write_beside_a_read_that_is_denied() -> TestResult {
    let cluster = Cluster::start().await;
    secure(cluster.members[0].client().await).await?;
    let root = Some(credentials("root"));
    let before = revisions(&cluster, root.clone()).await?;
    let app = Client::connect([&cluster.members[0].direct], Some(credentials("app"))).await?;

    macro_rules! refused {
        ($($txn:tt)*) => {
            assert_fails(txn! { $($txn)* }.commit(Store::new(app.clone())).await, Auth, NotExecuted, "permission");
            assert_eq!(revisions(&cluster, root.clone()).await?, before, "{}", stringify!($($txn)*));
        };
    }
    refused!(if "/app/z" absent => put "/app/z" = 1; else => get "/other");
    refused!(put "/app/z" = 1, get "/app/z", count "/other");
    refused!(put "/app/z" = 1, get prefix "/other/");

    let page = txn! { put "/app/z" = 1, get prefix "/app/" }
        .commit(&app)
        .await?;
    assert_eq!(page.entries.len(), 1);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_op_budget_does_not_split_the_cluster() -> TestResult {
    let cluster = Cluster::start().await;
    let client = cluster.members[0].client().await;
    let store = Store::new(client.clone()).with_exactly_once("/once/");
    let before = revisions(&cluster, None).await?;
    for puts in 124..=127 {
        let full = txn! { for n in 0..puts { put "/k/{n}" = n }, get "/a" at 1000 };
        let batching = store.clone().with_batching();
        let plain = [
            full.clone().commit(&client).await,
            full.clone().commit(batching).await,
            store.commit_once(full.clone()).await,
        ];
        assert_eq!(revisions(&cluster, None).await?, before, "{puts} puts");
        for (refused, marker) in plain.into_iter().zip([0, 0, 1]) {
            match puts + marker + 3 {
                ..=128 => assert_fails(refused, FutureRevision, NotExecuted, ""),
                needed => assert_fails(
                    refused,
                    TooManyOps,
                    NotExecuted,
                    &format!("at least {needed}"),
                ),
            }
        }
        let packed = full.packed();
        assert_fails(
            packed.clone().commit(&client).await,
            FutureRevision,
            NotExecuted,
            "",
        );
        assert_fails(
            store.commit_once(packed).await,
            FutureRevision,
            NotExecuted,
            "",
        );
        assert_eq!(revisions(&cluster, None).await?, before, "{puts} packed");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_that_was_made_by_hand_does_not_split_the_cluster() -> TestResult {
    let cluster = Cluster::start().await;
    let client = cluster.members[0].client().await;
    let before = revisions(&cluster, None).await?;
    let put = PutRequest {
        key: b"/x".to_vec(),
        ..PutRequest::default()
    };
    let read = RangeRequest {
        key: b"/a".to_vec(),
        revision: 1000,
        ..RangeRequest::default()
    };
    let request = Request {
        success: vec![RequestOp::Put(put), RequestOp::Range(read)],
        ..Request::default()
    };
    let refused = client.execute(request).await;
    assert_eq!(revisions(&cluster, None).await?, before);
    assert_fails(refused, FutureRevision, NotExecuted, "");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn every_member_refuses_a_span_of_which_only_the_start_may_be_read() -> TestResult {
    let cluster = Cluster::start().await;
    let mut admin = cluster.members[0].client().await;
    secure(admin.clone()).await?;
    let root = Some(credentials("root"));
    admin = Client::connect([&cluster.members[0].direct], root.clone()).await?;
    admin
        .role_grant_permission("app", Permission::read_write("/p/").with_range_end("/p/z"))
        .await?;
    let before = revisions(&cluster, root.clone()).await?;
    let mut app = Client::connect([&cluster.members[0].direct], Some(credentials("app"))).await?;
    let store = Store::new(app.clone()).with_exactly_once("/app/once/");

    macro_rules! refused {
        ($($txn:tt)*) => {
            let txn = txn! { $($txn)* };
            let ends = [txn.clone().commit(&app).await, store.commit_once(txn.clone()).await];
            let refusal = app.txn(txn.try_into()?).await.unwrap_err();
            assert!(refusal.to_string().contains("permission denied"), "{refusal}");
            assert_eq!(revisions(&cluster, root.clone()).await?, before, "{}", stringify!($($txn)*));
            for end in ends {
                assert_fails(end, Auth, NotExecuted, "permission");
            }
        };
    }
    refused!(put "/app/z" = 1, get prefix "/p/");
    refused!(if "/app/z" absent => put "/app/z" = 1, count prefix "/p/");
    refused!(if "/app/z" absent => put "/app/z" = 1; else => keys prefix "/p/");
    refused!(if "/app/z" exists => delete "/app/z", get prefix "/p/"; else => put "/app/z" = 1);
    refused!(if "/app/z" absent => for n in 0..120 { put "/app/{n}" = n }, get prefix "/p/");
    // What guards the span must not hide the rest from an old server's check of permissions.
    refused!(if "/other" absent => put "/app/z" = 1, get prefix "/app/");
    refused!(if "/app/z" absent => put "/other" = 1, get prefix "/app/");
    refused!(if "/app/z" absent => get prefix "/app/"; else => delete prefix "/other/");
    refused!(if "/app/z" absent => put "/app/z" = 1, get prefix "/app/", get "/other");

    let session = store.session(Duration::from_secs(60)).await?;
    let lock = session.lock("/p").await;
    assert_eq!(revisions(&cluster, root).await?, before);
    assert_fails(lock, Auth, NotExecuted, "permission");
    Ok(())
}
