//! A store logs in again when etcd no longer accepts its token.

use std::time::Duration;

use support::server::{Server, secure};
use support::{TestResult, assert_fails, count, race, waits, within};
use tokio::time::timeout;
use txn_runtime::{ErrorKind, Outcome, Store, txn};

use crate::{TTL, increment};

#[tokio::test]
async fn a_change_of_users_under_jwt_interrupts_nothing() -> TestResult {
    let server = Server::with_jwt().await;
    secure(server.client().await).await?;
    let store = Store::new(server.log_in("app").await).with_exactly_once("/app/once/");
    let session = store.session(TTL).await?;
    let add_user = async |name: &str| {
        server
            .log_in("root")
            .await
            .user_add(name, "password", None)
            .await
    };

    add_user("first").await?;
    let page = txn! { put "/app/k" = 1, get prefix "/app/" }
        .commit(&store)
        .await?;
    assert_eq!(page.entries[0].version.get(), 1);

    add_user("second").await?;
    let updates = race(20, |n| {
        let store = store.clone();
        async move { store.update(format!("/app/{n}"), increment).await.unwrap() }
    });
    assert_eq!(updates.await, [1; 20]);

    add_user("third").await?;
    let guard = session.lock("/app/lock").await?;
    add_user("fourth").await?;
    assert!(waits(guard.lost()).await);
    add_user("fifth").await?;
    guard.unlock().await?;
    assert_eq!(count(&store, "/app/lock/").await, 0);
    add_user("sixth").await?;
    Ok(session.close().await?)
}

/// A restart forgets every simple token. From etcd 3.4.42 and 3.5.28, a renewal needs one.
#[tokio::test]
async fn an_idle_session_outlives_a_restart_over_tls() -> TestResult {
    let mut server = Server::with_tls().await;
    secure(server.client().await).await?;
    let store = Store::new(server.log_in("app").await);
    let session = store.session(Duration::from_secs(6)).await?;
    // etcd would get the token back from its log, unless it has saved a later write.
    txn! { put "/app/k" = 0 }.commit(&store).await?;
    tokio::time::sleep(Duration::from_millis(500)).await;
    server.restart().await;
    assert!(
        timeout(Duration::from_secs(7), session.lost())
            .await
            .is_err()
    );
    Ok(txn! { put "/app/k" = 1 lease session }
        .commit(&store)
        .await?)
}

#[tokio::test]
async fn a_password_that_no_longer_works_is_named_as_the_cause() -> TestResult {
    let server = Server::with_jwt().await;
    secure(server.client().await).await?;
    let store = Store::new(server.log_in("app").await);
    server
        .log_in("root")
        .await
        .user_change_password("app", "another")
        .await?;
    let refused = txn! { put "/app/k" = 1 }.commit(&store).await;
    assert_fails(
        refused,
        ErrorKind::Auth,
        Outcome::NotExecuted,
        "refuses the user name or the password",
    );
    Ok(())
}

/// A simple token names a place in the Raft log, and etcd waits for that before it answers.
#[tokio::test]
async fn a_login_from_after_the_backup_is_replaced_after_a_restore() -> TestResult {
    let mut server = Server::with_flags(&[]).await;
    secure(server.client().await).await?;
    server.back_up();
    let root = server.log_in("root").await;
    for n in 0..200 {
        txn! { put "/lost" = n }.commit(&root).await?;
    }
    let log_in = async || {
        let store = Store::new(server.log_in("app").await);
        store.with_timeout(Duration::from_secs(1))
    };
    let (reader, writer, watcher) = (log_in().await, log_in().await, log_in().await);
    let mut watch = watcher.watch(txn! { get "/app/k" });
    watch.recv().await?;
    server.restore().await;

    assert_eq!(txn! { count "/app/k" }.commit(&reader).await?, 0);
    // A write that has timed out is not sent again, but a later one must get through.
    let mut timeouts = 0;
    while let Err(error) = (txn! { put "/app/k" = 1 }).commit(&writer).await {
        timeouts += 1;
        assert!(timeouts < 10, "{error}");
    }
    let sees_the_put = async {
        while !watch
            .recv()
            .await
            .is_ok_and(|changes| !changes.events.is_empty())
        {}
    };
    within(sees_the_put).await;
    Ok(())
}
