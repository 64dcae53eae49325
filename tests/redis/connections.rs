//! How a store connects, and connects again.

use std::time::Duration;

use support::proxy::{Fault, Protocol, Proxy};
use support::redis::TestRedis;
use support::{TestResult, assert_fails};
use txn_redis::ErrorKind::{Auth, Invalid, Unavailable};
use txn_redis::Outcome::NotExecuted;
use txn_redis::{Error, SendsOnce, Store, txn};

use crate::{behind_a_proxy, increment, redis};

#[tokio::test]
async fn a_store_says_why_it_cannot_connect_and_comes_back_after_a_restart() -> TestResult {
    let (mut server, _) = redis().await;
    assert_fails(
        Store::connect("localhost").await,
        Invalid,
        NotExecuted,
        "URL",
    );
    assert_fails(
        Store::connect(format!("redis://who:wrong@127.0.0.1:{}", server.port)).await,
        Auth,
        NotExecuted,
        "",
    );
    let store = Store::connect(server.url()).await?;
    let stm = async |store: &Store| {
        store
            .stm(async |tx| tx.get("n").await.map(|old| tx.put("n", increment(old))))
            .await
    };
    stm(&store).await?;

    server.stop();
    let hasty = store.clone().with_deadline(Duration::from_millis(100));
    assert_fails(
        Store::connect(server.url()).await,
        Unavailable,
        NotExecuted,
        "",
    );
    assert_fails(
        hasty.update("n", increment).await,
        Unavailable,
        NotExecuted,
        "",
    );
    assert_fails(stm(&hasty).await, Unavailable, NotExecuted, "");
    server.restart().await;
    stm(&store).await?;
    assert_eq!(store.update("n", increment).await?, 2);
    Ok(())
}

#[tokio::test]
async fn connecting_can_be_spawned() -> TestResult {
    let (server, _) = redis().await;
    let urls = vec![server.url()];
    let connect = tokio::spawn(async move {
        let url = urls[0].as_str();
        tokio::join!(
            Store::connect(url),
            Store::sentinel([url], "main"),
            Store::cluster(&urls)
        )
    });
    let (plain, sentinel, cluster) = connect.await?;
    assert_eq!(plain?.update("n", increment).await?, 1);
    assert_fails(sentinel, Invalid, NotExecuted, "not a sentinel");
    assert_fails(cluster, Invalid, NotExecuted, "not a node");
    Ok(())
}

#[tokio::test]
async fn a_silent_connection_is_replaced() -> TestResult {
    let (server, _) = redis().await;
    let (proxy, store) = behind_a_proxy(&server).await;
    // Every later request on that connection is held too.
    proxy.inject(Fault::Hold, "hits");
    assert_eq!(
        store
            .with_timeout(Duration::from_secs(1))
            .update("hits", increment)
            .await?,
        1
    );
    assert!(proxy.is_holding());
    Ok(())
}

#[tokio::test]
async fn a_handshake_that_was_refused_is_tried_again() -> TestResult {
    let (server, _) = redis().await;
    server
        .run::<()>("ACL SETUSER u on >password ~* +@all")
        .await;
    let store = Store::connect(format!("redis://u:password@127.0.0.1:{}", server.port)).await?;
    server.run::<()>("ACL SETUSER u off").await;
    server.run::<()>("CLIENT KILL USER u").await;
    assert_fails(store.update("n", increment).await, Auth, NotExecuted, "");
    server.run::<()>("ACL SETUSER u on").await;
    assert_eq!(store.update("n", increment).await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_store_leaves_a_primary_that_has_become_a_replica() -> TestResult {
    let (old, new) = (TestRedis::start().await, TestRedis::start().await);
    let proxy = Proxy::start(old.port, Protocol::Plain).await;
    let store = Store::connect(support::redis::url(proxy.port)).await?;
    let stm = async || {
        store
            .stm(async |tx| tx.get("m").await.map(|m| tx.put("m", increment(m))))
            .await
    };
    stm().await?;

    proxy.redirect(new.port);
    old.run::<()>(&format!("REPLICAOF 127.0.0.1 {}", new.port))
        .await;
    assert_eq!(store.update("n", increment).await?, 1);
    stm().await?;
    assert_eq!(new.run::<(u8, u8)>("MGET n m").await, (1, 1));
    Ok(())
}

#[test]
fn calls_work_while_the_runtime_that_connected_is_idle() -> TestResult {
    let runtime = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
    };
    let (idle, busy) = (runtime()?, runtime()?);
    let server = busy.block_on(TestRedis::start());
    let store = idle
        .block_on(Store::connect(server.url()))?
        .with_deadline(Duration::from_secs(4));
    idle.block_on(crate::add_by_stm(&store, "n"))?;
    assert_eq!(busy.block_on(store.update("n", increment))?, 2);
    busy.block_on(crate::add_by_stm(&store, "n"))?;
    Ok(())
}

#[tokio::test]
#[expect(
    clippy::unnecessary_mut_passed,
    reason = "programs for 0.1 pass `&mut`"
)]
async fn a_mutable_borrow_of_a_connection_serves_several_commits() -> TestResult {
    async fn write_and_read(conn: &mut impl SendsOnce) -> Result<Option<u8>, Error> {
        txn! { put "k" = 1 }.commit(conn).await?;
        txn! { get "k" as u8 }.commit(conn).await
    }
    let (_server, mut conn) = redis().await;
    txn! { put "k" = 0 }.commit(&mut conn).await?;
    assert_eq!(write_and_read(&mut conn).await?, Some(1));
    Ok(())
}
