//! `commit_once`.

use support::proxy::Fault::{DropReply, Hold};
use support::server::{Server, secure};
use support::{TestResult, assert_fails, assert_invalid, count, entry, etcd, value};
use txn_runtime::Branch::{Else, Then};
use txn_runtime::{ErrorKind, Outcome, Store, txn};

use crate::{behind_a_proxy, deliver_late_copy};

#[tokio::test]
async fn a_create_is_never_told_that_its_own_row_is_taken() -> TestResult {
    let (_etcd, direct, proxy, store) = behind_a_proxy().await;
    let store = store.with_exactly_once("/once/").namespace("/tenant");
    for (row, fault) in [("/lost", DropReply), ("/late", Hold)] {
        proxy.inject(fault, row);
        let created = store
            .commit_once(txn! { if row absent => put row = "mine", revision; else => get row })
            .await?;
        let stored = entry(&direct, &format!("/tenant{row}")).await.unwrap();
        assert_eq!(
            (created, stored.version.get(), proxy.disarm()),
            (Then(stored.mod_revision), 1, 0)
        );
    }
    txn! { delete "/late" }.commit(&store).await?;
    deliver_late_copy(&proxy, &direct).await;
    assert_eq!(value(&store, "/late").await, None);

    proxy.inject(DropReply, "/lost");
    let taken = store
        .commit_once(
            txn! { if "/lost" absent => put "/lost" = "again"; else => get "/lost" as String },
        )
        .await?;
    assert_eq!(taken.into_result().unwrap_err().unwrap().key, b"/lost");
    assert_eq!(
        (count(&direct, "/tenant/once/").await, proxy.disarm()),
        (0, 0)
    );
    Ok(())
}

#[tokio::test]
async fn the_arm_that_ran_is_known_after_a_lost_reply() -> TestResult {
    let (_etcd, direct, proxy, store) = behind_a_proxy().await;
    let store = store.with_exactly_once("/once/");
    let chain = txn! {
        if "/a" value == "x" || "/b" value == "x" => put "/ran" = 1;
        else if "/c" exists => put "/ran" = 2, { if "/d" absent };
        else => put "/ran" = 3
    };
    let cases = [
        ("/e", Else(Else(())), "3"),
        ("/c", Else(Then(Then(()))), "2"),
        ("/d", Else(Then(Else(()))), "2"),
        ("/b", Then(()), "1"),
    ];
    for (round, (key, arm, ran)) in (0..).zip(cases) {
        txn! { put key = "x" }.commit(&direct).await?;
        assert_eq!(store.commit_once(chain.clone()).await?, arm);
        proxy.inject(DropReply, "/ran");
        assert_eq!(store.commit_once(chain.clone()).await?, arm);
        let stored = entry(&direct, "/ran").await.unwrap();
        assert_eq!(
            (&stored.value[..], stored.version.get(), proxy.disarm()),
            (ran, 2 * round + 2, 0)
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_late_copy_does_not_run_an_else_arm_that_writes() -> TestResult {
    let (_etcd, direct, proxy, store) = behind_a_proxy().await;
    let store = store.with_exactly_once("/once/");
    proxy.inject(Hold, "/first");
    let either = txn! { if "/first" absent => put "/first" = 1; else => put "/second" = 1 };
    assert_eq!(store.commit_once(either).await?, Then(()));
    deliver_late_copy(&proxy, &direct).await;
    assert_eq!(value(&direct, "/second").await, None);
    Ok(())
}

#[tokio::test]
async fn an_output_that_was_lost_with_the_reply_is_an_executed_error() -> TestResult {
    let (_etcd, direct, proxy, store) = behind_a_proxy().await;
    let store = store.with_exactly_once("/once/");
    proxy.inject(DropReply, "/swapped");
    let swapped = store
        .commit_once(txn! { put "/swapped" = 1 returning prev })
        .await;
    assert_fails(
        swapped,
        ErrorKind::Unavailable,
        Outcome::Executed,
        "ran at revision",
    );
    proxy.inject(DropReply, "/swapped");
    let two_ifs =
        txn! { { if "/a" absent => put "/swapped" = 2 }, { if "/b" exists => delete "/b" } };
    assert_fails(
        store.commit_once(two_ifs).await,
        ErrorKind::Unavailable,
        Outcome::Executed,
        "ran at revision",
    );
    assert_eq!(entry(&direct, "/swapped").await.unwrap().version.get(), 2);
    Ok(())
}

#[tokio::test]
async fn a_read_gets_no_marker_and_what_cannot_be_marked_is_refused() -> TestResult {
    let (_etcd, client) = etcd().await;
    let plain = Store::new(client.clone());
    assert_invalid(
        plain.commit_once(txn! { put "/k" = 1 }).await,
        "with_exactly_once",
    );
    let store = plain.with_exactly_once("/app/once/");
    assert_eq!(store.commit_once(txn! { count "/k" }).await?, 0);
    assert_eq!(
        store
            .commit_once(txn! { if "/k" exists => delete "/k" })
            .await?,
        Else(())
    );
    assert_invalid(
        store.commit_once(txn! { delete prefix "/app/" }).await,
        "markers",
    );
    assert_fails(
        store.commit_once(txn! { put "/k" = 1 lease 404 }).await,
        ErrorKind::LeaseNotFound,
        Outcome::NotExecuted,
        "",
    );
    assert_eq!(count(&client, "/").await, 0);
    store
        .commit_once(txn! { delete prefix "/app/data/" })
        .await?;
    assert_eq!(count(&client, "/app/once/").await, 1);
    Ok(())
}

#[tokio::test]
async fn a_marker_skips_no_permission_check() -> TestResult {
    let server = Server::with_flags(&[]).await;
    secure(server.client().await).await?;
    let store = Store::new(server.log_in("app").await).with_exactly_once("/app/once/");
    let write = store
        .commit_once(txn! { if "/app/k" absent => put "/other" = 1 })
        .await;
    assert_fails(write, ErrorKind::Auth, Outcome::NotExecuted, "permission");
    let read = store
        .commit_once(txn! { put "/app/k" = 1, get "/other" })
        .await;
    assert_fails(read, ErrorKind::Auth, Outcome::NotExecuted, "permission");
    assert_eq!(count(server.log_in("root").await, "/").await, 0);
    Ok(())
}

#[tokio::test]
async fn packing_leaves_room_for_the_marker() -> TestResult {
    let (_etcd, client) = etcd().await;
    let store = Store::new(client).with_exactly_once("/once/");
    for puts in 124..=129 {
        let either = txn! {
            if "/k" exists => for n in 0..puts { put "/{n}" = n }; else => for n in 0..puts { put "/{n}" = n }
        };
        assert_eq!(store.commit_once(either.packed()).await?, Else(()));
    }
    let reads = txn! { for n in 0..128 { count "/{n}" } }
        .packed()
        .serializable();
    assert_eq!(store.commit_once(reads).await?, [1; 128]);
    Ok(())
}

#[tokio::test]
async fn stores_that_share_a_lease_and_a_prefix_never_share_a_marker() -> TestResult {
    let (_etcd, client) = etcd().await;
    let root = Store::new(client.clone());
    for n in 0..3 {
        let store = root.clone().with_exactly_once("/once/");
        assert_eq!(
            store
                .commit_once(txn! { if "/{n}" absent => put "/{n}" = 1 })
                .await?,
            Then(())
        );
    }
    let markers = txn! { get prefix "/once/" }.commit(&client).await?;
    assert_eq!(markers.len(), 3);
    assert!(
        markers
            .iter()
            .all(|marker| marker.lease == markers.entries[0].lease)
    );
    Ok(())
}
