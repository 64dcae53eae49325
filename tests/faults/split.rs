//! A read that etcd refuses, beside a write, must not make the members disagree.

use support::cluster::Cluster;
use support::server::{credentials, secure};
use support::{TestResult, assert_fails, eventually};
use txn_runtime::ErrorKind::{Auth, Compacted, FutureRevision};
use txn_runtime::Outcome::{NotExecuted, Unknown};
use txn_runtime::etcd_client::{Client, ConnectOptions};
use txn_runtime::{Revision, Store, txn};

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
    assert!(client.txn(by_hand).await.is_err());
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
        ($outcome:ident, $words:literal, $($txn:tt)*) => {
            assert_fails(txn! { $($txn)* }.commit(Store::new(app.clone())).await, Auth, $outcome, $words);
            assert_eq!(revisions(&cluster, root.clone()).await?, before, "{}", stringify!($($txn)*));
        };
    }
    refused!(NotExecuted, "", if "/app/z" absent => put "/app/z" = 1; else => get "/other");
    refused!(NotExecuted, "", put "/app/z" = 1, get "/app/z", count "/other");
    // Its first key is denied too, so no member applies it. The error cannot show that.
    refused!(Unknown, "may have applied those writes", put "/app/z" = 1, get prefix "/other/");

    let page = txn! { put "/app/z" = 1, get prefix "/app/" }
        .commit(&app)
        .await?;
    assert_eq!(page.entries.len(), 1);
    Ok(())
}
