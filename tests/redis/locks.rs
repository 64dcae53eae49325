//! The lock.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use support::proxy::Fault;
use support::{TestResult, assert_invalid, eventually, race, waits, within};
use txn_redis::{Store, txn};

use crate::{behind_a_proxy, increment, redis, value};

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test(flavor = "multi_thread")]
async fn the_lock_excludes_and_its_tokens_grow() -> TestResult {
    let (server, mut conn) = redis().await;
    let (store, tokens) = (
        Store::connect(server.url()).await?,
        Arc::new(Mutex::new(Vec::new())),
    );
    race(16, |_| {
        let (store, mut conn, tokens) = (store.clone(), conn.clone(), Arc::clone(&tokens));
        async move {
            for _ in 0..4 {
                let guard = store.lock("lock", HOUR).await.unwrap();
                tokens.lock().unwrap().push(guard.token());
                let seen = txn! { get "n" as u32 }.commit(&mut conn).await.unwrap();
                assert!(
                    txn! { if guard.held() => put "n" = increment(seen) }
                        .commit(&mut conn)
                        .await
                        .unwrap()
                        .succeeded()
                );
            }
        }
    })
    .await;
    assert_eq!(value(&mut conn, "n").await.as_deref(), Some("64"));
    assert!(tokens.lock().unwrap().is_sorted_by(|a, b| a < b));
    Ok(())
}

#[tokio::test]
async fn the_lock_renews_itself_and_stores_an_owner_and_a_token() -> TestResult {
    let (mut server, mut conn) = redis().await;
    let store = Store::connect(server.url()).await?;
    let guard = store.try_lock("lock", 2 * SECOND).await?.unwrap();
    assert!(
        tokio::time::timeout(4 * SECOND, guard.lost())
            .await
            .is_err()
    );
    assert!(store.try_lock("lock", SECOND).await?.is_none());
    assert_eq!(value(&mut conn, "lock").await.unwrap().len(), 32);
    let token = guard.token();
    guard.unlock().await?;
    assert_eq!(
        (
            value(&mut conn, "lock").await,
            value(&mut conn, "lock:txn-fence").await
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
    let (server, mut conn) = redis().await;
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
            .commit(&mut conn)
            .await?
            .succeeded()
    );
    former.unlock().await?;
    assert!(
        txn! { if successor.held() && "k" absent }
            .commit(&mut conn)
            .await?
            .succeeded()
    );
    Ok(())
}

#[tokio::test]
async fn a_lost_reply_or_a_dropped_wait_leaves_no_orphan() -> TestResult {
    let (server, mut conn) = redis().await;
    let (proxy, store) = behind_a_proxy(&server).await;
    store.lock("lock", HOUR).await?.unlock().await?;
    proxy.inject(Fault::DropReply, "lock:txn-fence");
    let guard = within(store.lock("lock", HOUR)).await?;
    assert!(waits(store.lock("lock", HOUR)).await);
    assert!(
        txn! { if guard.held() }
            .commit(&mut conn)
            .await?
            .succeeded()
    );
    let token = guard.token().to_string();
    guard.unlock().await?;

    proxy.silence("");
    assert!(waits(store.lock("lock", HOUR)).await);
    proxy.resume();
    let taken_and_released = txn! { if "lock:txn-fence" value != token && "lock" absent };
    eventually("it is released", async || {
        taken_and_released
            .clone()
            .commit(&mut conn)
            .await
            .unwrap()
            .succeeded()
    })
    .await;
    Ok(())
}

#[tokio::test]
async fn a_lock_overwrites_no_other_key_and_no_other_lock() -> TestResult {
    let (server, mut conn) = redis().await;
    let store = Store::connect(server.url()).await?;
    assert_invalid(store.lock("a:txn-fence", HOUR).await, "cannot name a lock");
    for foreign in ["text", "", "-1", "1e3", "9007199254740992"] {
        txn! { put "a:txn-fence" = foreign }
            .commit(&mut conn)
            .await?;
        assert_invalid(
            store.lock("a", HOUR).await,
            "\"a:txn-fence\", which holds something else",
        );
        assert_eq!(
            value(&mut conn, "a:txn-fence").await.as_deref(),
            Some(foreign)
        );
    }
    server.run::<()>("RPUSH b:txn-fence x").await;
    assert_invalid(
        store.lock("b", HOUR).await,
        "\"b:txn-fence\", which holds something else",
    );
    assert!(
        txn! { if "a" absent && "b" absent }
            .commit(&mut conn)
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
