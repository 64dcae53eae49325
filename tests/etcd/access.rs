//! Authentication and TLS.

use std::time::Duration;

use support::{TestResult, assert_fails, count, etcd, eventually, value, within};
use txn_runtime::etcd_client::{Certificate, Client, ConnectOptions, Permission, TlsOptions};
use txn_runtime::testing::TestEtcd;
use txn_runtime::testing::process::{self, ETCD_READY, Process};
use txn_runtime::{Branch, ErrorKind, Outcome, Store, txn};

/// Turns authentication on, with a user `app` who may use `/app/`.
async fn secure(mut anonymous: Client) -> TestResult {
    for name in ["root", "app"] {
        anonymous.role_add(name).await?;
        anonymous.user_add(name, "password", None).await?;
        anonymous.user_grant_role(name, name).await?;
    }
    anonymous
        .role_grant_permission("app", Permission::read_write("/app/").with_prefix())
        .await?;
    anonymous.auth_enable().await?;
    Ok(())
}

async fn log_in(etcd: &TestEtcd, user: &str) -> TestResult<Client> {
    Ok(Client::connect(
        [etcd.endpoint()],
        Some(ConnectOptions::new().with_user(user, "password")),
    )
    .await?)
}

#[tokio::test]
async fn a_release_that_etcd_keeps_refusing_ends_the_session() -> TestResult {
    let (etcd, anonymous) = etcd().await;
    secure(anonymous).await?;
    let (mut root, app) = (log_in(&etcd, "root").await?, log_in(&etcd, "app").await?);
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
    let (etcd, anonymous) = etcd().await;
    secure(anonymous.clone()).await?;
    let app = log_in(&etcd, "app").await?;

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
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    let files = tempfile::tempdir()?;
    let (cert, key) = (files.path().join("cert.pem"), files.path().join("key.pem"));
    std::fs::write(&cert, made.cert.pem())?;
    std::fs::write(&key, made.signing_key.serialize_pem())?;
    let start = || async {
        let [port, peer] = process::free_ports()?;
        let endpoint = format!("https://127.0.0.1:{port}");
        let mut server = Process::spawn(|dir| {
            let mut command =
                process::etcd(dir, "tls", &endpoint, &format!("http://127.0.0.1:{peer}"));
            command
                .arg("--cert-file")
                .arg(&cert)
                .arg("--key-file")
                .arg(&key);
            command
        })?;
        server.logs(ETCD_READY).await.map(|()| (server, endpoint))
    };
    let (_server, endpoint) = process::retrying(start).await?;
    let connect = |tls| Client::connect([&endpoint], Some(ConnectOptions::new().with_tls(tls)));

    let untrusting = connect(TlsOptions::new()).await?;
    assert_fails(
        txn! { put "/k" = 0 }.commit(&untrusting).await,
        ErrorKind::Unavailable,
        Outcome::NotExecuted,
        "",
    );

    let store = Store::new(
        connect(TlsOptions::new().ca_certificate(Certificate::from_pem(made.cert.pem()))).await?,
    );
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
