//! `Tx::require`.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use support::proxy::Fault;
use support::{TestResult, assert_fails, assert_invalid};
use txn_redis::ErrorKind::{Auth, Fenced, Unavailable};
use txn_redis::Outcome::{NotExecuted, Unknown};
use txn_redis::{Cond, Error, Store, cond};

use crate::{behind_a_proxy, increment, redis, value, with_least_rights};

async fn put_if(store: &Store, fence: Cond, number: u32) -> Result<(), Error> {
    let put = store.stm(async |tx| {
        tx.require(&fence);
        tx.put("n", number);
        Ok(())
    });
    put.await
}

#[tokio::test]
async fn an_attempt_commits_only_while_its_lock_is_held() -> TestResult {
    let (server, conn) = redis().await;
    let store = with_least_rights(&server).await;
    let guard = store.lock("lock", Duration::from_secs(3600)).await?;
    put_if(&store, guard.held(), 1).await?;
    server.run::<()>("DEL lock").await;
    assert_fails(
        put_if(&store, guard.held(), 2).await,
        Fenced,
        NotExecuted,
        "\"lock\"",
    );
    assert_eq!(value(&conn, "n").await.as_deref(), Some("1"));
    Ok(())
}

#[tokio::test]
async fn every_fence_counts_even_with_nothing_to_write() -> TestResult {
    let (server, _) = redis().await;
    let store = Store::connect(server.url()).await?;
    for fence in [cond! { "k" exists }, cond! { false }] {
        let check = store.stm(async |tx| {
            tx.require(&fence);
            tx.require(cond! { "k" absent });
            Ok(())
        });
        assert_fails(check.await, Fenced, NotExecuted, "required condition");
    }
    put_if(&store, cond! { true }, 1).await?;
    let unnamed = String::new();
    assert_invalid(put_if(&store, cond! { unnamed absent }, 1).await, "empty");
    Ok(())
}

#[tokio::test]
async fn a_changed_read_restarts_the_attempt_unless_the_fence_fails_too() -> TestResult {
    let (server, conn) = redis().await;
    let (store, made) = (Store::connect(server.url()).await?, AtomicUsize::new(0));
    let add = store.stm(async |tx| {
        tx.put("n", increment(tx.get("n").await?));
        tx.require(cond! { "frozen" absent });
        let rival = ["SET n 10", "MSET n 20 frozen yes"][made.fetch_add(1, Relaxed)];
        server.run::<()>(rival).await;
        Ok(())
    });
    assert_fails(add.await, Fenced, NotExecuted, "\"frozen\" absent");
    assert_eq!(made.into_inner(), 2);
    assert_eq!(value(&conn, "n").await.as_deref(), Some("20"));
    Ok(())
}

#[tokio::test]
async fn a_fenced_commit_that_fails_says_whether_it_ran() -> TestResult {
    let (server, conn) = redis().await;
    let (proxy, store) = behind_a_proxy(&server).await;
    let put = async |number| put_if(&store, cond! { "frozen" absent }, number).await;
    put(1).await?;
    proxy.cut();
    put(2).await?;
    proxy.inject(Fault::DropReply, "77703");
    assert_fails(put(77_703).await, Unavailable, Unknown, "");
    for rights in ["-set", "+set -eval"] {
        server
            .run::<()>(&format!("ACL SETUSER default {rights}"))
            .await;
        assert_fails(put(4).await, Auth, NotExecuted, "ACL");
    }
    assert_eq!(value(&conn, "n").await.as_deref(), Some("77703"));
    Ok(())
}
