//! Logins that expire, and keys that may not be read.

use futures_util::StreamExt;
use support::proxy::Proxy;
use support::server::{Server, credentials, secure};
use support::{TestResult, assert_fails, within};
use txn_runtime::etcd_client::{Client, Permission};
use txn_runtime::{Error, ErrorKind, Outcome, Store, txn};

use crate::rig::{Scope, contents, next, put};

in_each_scope!(
    a_login_that_expired_is_renewed_for_a_reconnect_and_for_a_new_watch,
    a_denied_prefix_is_an_error_on_every_call_and_disturbs_no_other,
);

/// A server, and a store behind a proxy whose user may use only its own `/app/`.
async fn secured(scope: Scope) -> TestResult<(Server, Proxy, Store)> {
    let server = Server::with_jwt().await;
    secure(server.client().await).await?;
    let own = Permission::read_write(format!("{}/app/", scope.prefix())).with_prefix();
    server
        .log_in("root")
        .await
        .role_grant_permission("app", own)
        .await?;
    let proxy = Proxy::before(&server.endpoint).await;
    let client = Client::connect([proxy.endpoint()], Some(credentials("app"))).await?;
    Ok((server, proxy, scope.store(client)))
}

async fn a_login_that_expired_is_renewed_for_a_reconnect_and_for_a_new_watch(
    scope: Scope,
) -> TestResult {
    let (server, proxy, store) = secured(scope).await?;
    let writer = scope.store(server.log_in("root").await);
    // Any change of users outdates every token.
    let expire_logins = async |user: &str| {
        let mut root = server.log_in("root").await;
        root.user_add(user, "password", None).await
    };
    let mut watch = store.watch(txn! { get prefix "/app/" as u32 });
    assert_eq!(next(&mut watch).await, "reset");

    expire_logins("first").await?;
    proxy.cut();
    put(&writer, "/app/a", 1).await;
    assert_eq!(next(&mut watch).await, "/app/a=1");

    expire_logins("second").await?;
    let mut cache = within(store.cache(txn! { get "/app/b" as u32 })).await?;
    put(&writer, "/app/b", 2).await;
    assert_eq!(contents(&within(cache.changed()).await?), "/app/b=2");
    assert_eq!(next(&mut watch).await, "/app/b=2");
    Ok(())
}

#[track_caller]
fn assert_denied<T: std::fmt::Debug>(result: Result<T, Error>) {
    assert_fails(
        result,
        ErrorKind::Auth,
        Outcome::NotExecuted,
        "permission denied",
    );
}

async fn a_denied_prefix_is_an_error_on_every_call_and_disturbs_no_other(
    scope: Scope,
) -> TestResult {
    let (_server, _proxy, store) = secured(scope).await?;
    let secret = txn! { get prefix "/secret/" as u32 };
    // The first watch of a stream names the key that the stream's own checks read.
    let mut watch = store.watch(secret.clone());
    assert_denied(within(watch.recv()).await);
    let mut allowed = store.watch(txn! { get prefix "/app/" as u32 });
    assert_eq!(next(&mut allowed).await, "reset");

    let (mut follow, mut scan) = (store.follow(secret.clone()), store.scan(secret.clone()));
    for _ in 0..2 {
        assert_denied(within(watch.recv()).await);
        assert_denied(within(follow.recv()).await);
        assert_denied(within(scan.recv()).await);
    }
    assert_denied(within(watch.next()).await.unwrap());
    assert_denied(within(follow.next()).await.unwrap());
    assert_denied(within(scan.next()).await.unwrap());
    assert!(watch.next().await.is_none());
    assert!(follow.next().await.is_none());
    assert!(scan.next().await.is_none());
    assert_denied(within(store.watch(secret.clone()).after(1).recv()).await);
    assert_denied(within(store.cache(secret)).await);
    assert_denied(within(store.wait(txn! { if "/secret/a" exists })).await);
    assert_denied(within(store.stm_until(async |tx| tx.get::<u32>("/secret/a").await)).await);

    put(&store, "/app/a", 1).await;
    assert_eq!(next(&mut allowed).await, "/app/a=1");
    Ok(())
}
