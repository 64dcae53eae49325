//! Authentication and TLS.

use std::time::Duration;

use support::server::{Server, secure};
use support::{TestResult, assert_fails, count, eventually, value, within};
use txn_runtime::etcd_client::{Client, ConnectOptions, TlsOptions};
use txn_runtime::{Branch, ErrorKind, Outcome, Store, txn};

#[tokio::test]
async fn a_release_that_etcd_keeps_refusing_ends_the_session() -> TestResult {
    let server = Server::with_flags(&[]).await;
    let anonymous = server.client().await;
    secure(anonymous).await?;
    let (mut root, app) = (server.log_in("root").await, server.log_in("app").await);
    let session = Store::new(app).session(Duration::from_secs(3)).await?;
    let guard = session.lock("/app/lock").await?;
    root.user_revoke_role("app", "app").await?;

    assert_eq!(guard.unlock().await.unwrap_err().kind(), ErrorKind::Auth);
    within(session.lost()).await;
    eventually("the lock is free", async || {
        count(&root, "/app/lock/").await == 0
    })
    .await;
    Ok(())
}

#[tokio::test]
async fn a_user_needs_only_the_keys_that_the_transaction_names() -> TestResult {
    let server = Server::with_flags(&[]).await;
    let anonymous = server.client().await;
    secure(anonymous.clone()).await?;
    let app = server.log_in("app").await;

    // Hidden ops, constants and empty ranges must not reach outside the grant.
    let (start, end) = ("/app/z", "/app/a");
    assert_eq!(
        txn! { if "/app/k" modrev <= i64::MAX }.commit(&app).await?,
        Branch::Then(())
    );
    assert_eq!(
        txn! { if false => put "/app/k" = 1 }.commit(&app).await?,
        Branch::Else(())
    );
    assert_eq!(txn! { count range start..end }.commit(&app).await?, 0);
    assert!(txn! { revision }.commit(&app).await?.get() > 0);

    let denied = txn! { if "/app/k" absent => put "/app/k" = 1; else => get "/other" };
    assert_fails(
        denied.commit(&app).await,
        ErrorKind::Auth,
        Outcome::NotExecuted,
        "permission denied",
    );
    assert_fails(
        txn! { put "/app/k" = 1 }.commit(&anonymous).await,
        ErrorKind::Auth,
        Outcome::NotExecuted,
        "user name",
    );
    assert_eq!(value(&app, "/app/k").await, None);

    let store = Store::new(app).with_exactly_once("/app/once/");
    assert_eq!(store.counter("/app/n").add(2).await?, 2);
    store
        .session(Duration::from_secs(10))
        .await?
        .lock("/app/lock")
        .await?
        .unlock()
        .await?;
    Ok(())
}

#[tokio::test]
async fn transactions_and_locks_work_over_tls() -> TestResult {
    let server = Server::with_tls().await;
    let trusts_nobody = ConnectOptions::new().with_tls(TlsOptions::new());
    let untrusting = Client::connect([&server.endpoint], Some(trusts_nobody)).await?;
    assert_fails(
        txn! { put "/k" = 0 }.commit(&untrusting).await,
        ErrorKind::Unavailable,
        Outcome::NotExecuted,
        "",
    );

    let store = Store::new(server.client().await);
    let guard = store
        .session(Duration::from_secs(10))
        .await?
        .lock("/lock")
        .await?;
    assert!(
        txn! { if guard.held() && "/k" absent => put "/k" = 1 }
            .commit(&store)
            .await?
            .succeeded()
    );
    assert_fails(
        txn! { put "/k" = 2 lease 404 }.commit(&store).await,
        ErrorKind::LeaseNotFound,
        Outcome::NotExecuted,
        "",
    );
    assert_eq!(
        store
            .update("/k", |old: Option<u8>| old.unwrap_or(0) + 1)
            .await?,
        2
    );
    Ok(())
}
