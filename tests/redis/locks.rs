//! The lock.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use support::proxy::{Fault, Proxy};
use support::{TestResult, assert_invalid, eventually, race, waits, within};
use txn_redis::redis::aio::MultiplexedConnection;
use txn_redis::{Guard, Store, txn};

use crate::{behind_a_proxy, increment, redis, value, with_least_rights};

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test(flavor = "multi_thread")]
async fn the_lock_excludes_and_its_tokens_grow() -> TestResult {
    let (server, conn) = redis().await;
    let (store, tokens) = (
        Store::connect(server.url()).await?,
        Arc::new(Mutex::new(Vec::new())),
    );
    race(16, |_| {
        let (store, conn, tokens) = (store.clone(), conn.clone(), Arc::clone(&tokens));
        async move {
            for _ in 0..4 {
                let guard = store.lock("lock", HOUR).await.unwrap();
                tokens.lock().unwrap().push(guard.token());
                let seen = txn! { get "n" as u32 }.commit(&conn).await.unwrap();
                assert!(
                    txn! { if guard.held() => put "n" = increment(seen) }
                        .commit(&conn)
                        .await
                        .unwrap()
                        .succeeded()
                );
            }
        }
    })
    .await;
    assert_eq!(value(&conn, "n").await.as_deref(), Some("64"));
    assert!(tokens.lock().unwrap().is_sorted_by(|a, b| a < b));
    Ok(())
}

#[tokio::test]
async fn the_lock_renews_itself_and_stores_an_owner_and_a_token() -> TestResult {
    let (mut server, conn) = redis().await;
    let store = Store::connect(server.url()).await?;
    let guard = store.try_lock("lock", 2 * SECOND).await?.unwrap();
    assert!(
        tokio::time::timeout(4 * SECOND, guard.lost())
            .await
            .is_err()
    );
    assert!(store.try_lock("lock", SECOND).await?.is_none());
    assert_eq!(value(&conn, "lock").await.unwrap().len(), 32);
    let token = guard.token();
    guard.unlock().await?;
    assert_eq!(
        (
            value(&conn, "lock").await,
            value(&conn, "lock:txn-fence").await
        ),
        (None, Some(token.to_string()))
    );

    server.restart().await;
    assert!(
        store.lock("lock", SECOND).await?.token() > token,
        "tokens outlive the server's data"
    );
    Ok(())
}

#[tokio::test]
async fn a_dead_holders_lock_expires_and_it_cannot_release_the_next() -> TestResult {
    let (server, conn) = redis().await;
    let ((proxy, cut_off), store) = (
        behind_a_proxy(&server).await,
        Store::connect(server.url()).await?,
    );
    let former = cut_off.lock("lock", SECOND).await?;
    proxy.silence("");
    let successor = within(store.lock("lock", HOUR)).await?;
    within(former.lost()).await;
    proxy.resume();

    assert!(successor.token() > former.token());
    assert!(
        !txn! { if former.held() => put "k" = "stale" }
            .commit(&conn)
            .await?
            .succeeded()
    );
    former.unlock().await?;
    assert!(
        txn! { if successor.held() && "k" absent }
            .commit(&conn)
            .await?
            .succeeded()
    );
    Ok(())
}

#[tokio::test]
async fn a_lost_reply_or_a_dropped_wait_leaves_no_orphan() -> TestResult {
    let (server, conn) = redis().await;
    let (proxy, store) = behind_a_proxy(&server).await;
    store.lock("lock", HOUR).await?.unlock().await?;
    proxy.inject(Fault::DropReply, "lock:txn-fence");
    let guard = within(store.lock("lock", HOUR)).await?;
    assert!(waits(store.lock("lock", HOUR)).await);
    assert!(txn! { if guard.held() }.commit(&conn).await?.succeeded());
    let token = guard.token().to_string();
    guard.unlock().await?;

    proxy.silence("");
    assert!(waits(store.lock("lock", HOUR)).await);
    proxy.resume();
    let taken_and_released = txn! { if "lock:txn-fence" value != token && "lock" absent };
    eventually("it is released", async || {
        taken_and_released
            .clone()
            .commit(&conn)
            .await
            .unwrap()
            .succeeded()
    })
    .await;
    Ok(())
}

#[tokio::test]
async fn a_lock_overwrites_no_other_key_and_no_other_lock() -> TestResult {
    let (server, conn) = redis().await;
    let store = Store::connect(server.url()).await?;
    assert_invalid(store.lock("a:txn-fence", HOUR).await, "cannot name a lock");
    for foreign in ["text", "", "-1", "1e3", "9007199254740992"] {
        txn! { put "a:txn-fence" = foreign }.commit(&conn).await?;
        assert_invalid(
            store.lock("a", HOUR).await,
            "\"a:txn-fence\", which holds something else",
        );
        assert_eq!(value(&conn, "a:txn-fence").await.as_deref(), Some(foreign));
    }
    server.run::<()>("RPUSH b:txn-fence x").await;
    assert_invalid(
        store.lock("b", HOUR).await,
        "\"b:txn-fence\", which holds something else",
    );
    assert!(
        txn! { if "a" absent && "b" absent }
            .commit(&conn)
            .await?
            .succeeded()
    );
    Ok(())
}

#[tokio::test]
async fn a_reply_that_comes_after_the_ttl_hands_out_no_lost_guard() -> TestResult {
    let (server, _) = redis().await;
    let (proxy, store) = behind_a_proxy(&server).await;
    let store = store.with_timeout(HOUR);
    proxy.silence("");
    let late = async {
        tokio::time::sleep(3 * SECOND).await;
        proxy.resume();
    };
    let (guard, ()) = tokio::join!(store.lock("lock", 2 * SECOND), late);
    assert!(waits(guard?.lost()).await);
    Ok(())
}

async fn is_held(guard: &Guard, conn: &MultiplexedConnection) -> bool {
    txn! { if guard.held() }
        .commit(conn)
        .await
        .unwrap()
        .succeeded()
}

/// Takes "lock" by a resend. Awaiting the future lets the first request arrive.
async fn lock_by_a_resend(proxy: &Proxy, store: &Store) -> (Guard, impl Future<Output = ()>) {
    // The server must know the script, or the late request would do nothing.
    store
        .lock("other", HOUR)
        .await
        .unwrap()
        .unlock()
        .await
        .unwrap();
    proxy.inject(Fault::Hold, "lock:txn-fence");
    let (hasty, patient) = (
        store.clone().with_timeout(SECOND),
        store.clone().with_timeout(HOUR),
    );
    // This call keeps the first connection open, and ends only after the late request has run.
    #[expect(
        clippy::async_yields_async,
        reason = "the task is only asked whether it has ended"
    )]
    let behind = async {
        eventually("the request is held", async || proxy.is_holding()).await;
        tokio::spawn(async move { patient.update("behind", increment).await })
    };
    let (guard, behind) = tokio::join!(hasty.lock("lock", HOUR), behind);
    let arrive = async move {
        proxy.deliver_held();
        eventually("the late request has run", async || {
            proxy.deliver_held();
            behind.is_finished()
        })
        .await;
    };
    (guard.unwrap(), arrive)
}

#[tokio::test]
async fn a_late_request_takes_no_lock_and_does_not_revive_a_lost_guard() -> TestResult {
    let (server, conn) = redis().await;
    let (proxy, store) = behind_a_proxy(&server).await;
    let (former, late_request) = lock_by_a_resend(&proxy, &store).await;
    server.run::<()>("PEXPIRE lock 0").await;
    store.lock("lock", HOUR).await?.unlock().await?;
    server.take_calls().await;
    late_request.await;
    assert_eq!(server.take_calls().await["time"], 1, "the late request ran");
    assert_eq!(value(&conn, "lock").await, None);
    assert!(!is_held(&former, &conn).await);
    Ok(())
}

#[tokio::test]
async fn a_late_request_leaves_a_valid_hold_and_its_token_alone() -> TestResult {
    let (server, conn) = redis().await;
    let (proxy, store) = behind_a_proxy(&server).await;
    let (guard, late_request) = lock_by_a_resend(&proxy, &store).await;
    late_request.await;
    assert!(is_held(&guard, &conn).await);
    assert_eq!(
        value(&conn, "lock:txn-fence").await,
        Some(guard.token().to_string())
    );
    Ok(())
}

#[tokio::test]
async fn a_caller_that_was_paused_past_the_ttl_gets_a_live_guard() -> TestResult {
    let (server, conn) = redis().await;
    let (proxy, store) = behind_a_proxy(&server).await;
    store.lock("other", HOUR).await?.unlock().await?;
    proxy.silence("");
    let mut lock = std::pin::pin!(store.lock("lock", 2 * SECOND));
    assert!(waits(&mut lock).await);
    proxy.resume();
    // The reply arrives, but the call is not polled until the lock has expired.
    let stored = async |key| value(&conn, key).await.is_some();
    eventually("it has expired", async || {
        stored("lock:txn-fence").await && !stored("lock").await
    })
    .await;
    assert!(is_held(&lock.await?, &conn).await);
    Ok(())
}

#[tokio::test]
async fn a_lock_is_renewed_and_released_at_maxmemory() -> TestResult {
    let (server, conn) = redis().await;
    let guard = Store::connect(server.url())
        .await?
        .lock("lock", 2 * SECOND)
        .await?;
    server.run::<()>("CONFIG SET maxmemory 1").await;
    assert!(
        tokio::time::timeout(3 * SECOND, guard.lost())
            .await
            .is_err()
    );
    assert!(is_held(&guard, &conn).await);
    guard.unlock().await?;
    assert_eq!(value(&conn, "lock").await, None);
    Ok(())
}

#[tokio::test]
async fn a_short_lock_outlives_a_silent_connection() -> TestResult {
    let (server, conn) = redis().await;
    let (proxy, store) = behind_a_proxy(&server).await;
    let guard = store.with_timeout(HOUR).lock("lock", 2 * SECOND).await?;
    proxy.inject(Fault::Hold, "lock");
    assert!(
        tokio::time::timeout(3 * SECOND, guard.lost())
            .await
            .is_err()
    );
    assert!(proxy.is_holding() && is_held(&guard, &conn).await);
    Ok(())
}

#[tokio::test]
async fn a_lock_needs_only_the_rights_that_the_manual_lists() -> TestResult {
    let (server, conn) = redis().await;
    let guard = with_least_rights(&server)
        .await
        .lock("lock", 2 * SECOND)
        .await?;
    assert!(
        tokio::time::timeout(3 * SECOND, guard.lost())
            .await
            .is_err()
    );
    guard.unlock().await?;
    assert_eq!(value(&conn, "lock").await, None);
    // The redis crate tells newer servers its name as it connects, and ignores a refusal.
    let refusals: Vec<txn_redis::redis::Value> = server.run("ACL LOG").await;
    let is_greeting = |refusal| format!("{refusal:?}").contains("client|setinfo");
    assert!(refusals.iter().all(is_greeting), "{refusals:?}");
    Ok(())
}

#[tokio::test]
async fn unlock_tries_again_after_the_release_in_the_background_failed() -> TestResult {
    let (server, _) = redis().await;
    let (proxy, store) = behind_a_proxy(&server).await;
    let guard = store.with_deadline(SECOND / 2).lock("lock", SECOND).await?;
    proxy.refuse(true);
    within(guard.lost()).await;
    tokio::time::sleep(2 * SECOND).await;
    proxy.refuse(false);
    Ok(guard.unlock().await?)
}
