//! `txn-redis`, on a real Redis.

mod connections;
mod differential;
mod failures;
mod language;
mod locks;
mod loops;

use txn_redis::redis::aio::MultiplexedConnection;
use txn_redis::{Store, txn};

use support::proxy::{Protocol, Proxy};
use support::redis::TestRedis;

async fn redis() -> (TestRedis, MultiplexedConnection) {
    let server = TestRedis::start().await;
    let conn = server.conn().await;
    (server, conn)
}

async fn behind_a_proxy(server: &TestRedis) -> (Proxy, Store) {
    let proxy = Proxy::start(server.port, Protocol::Plain).await;
    let store = Store::connect(support::redis::url(proxy.port))
        .await
        .unwrap();
    (proxy, store)
}

async fn value(conn: &mut MultiplexedConnection, key: &str) -> Option<String> {
    txn! { get key as String }.commit(conn).await.unwrap()
}

fn increment(old: Option<u32>) -> u32 {
    old.unwrap_or(0) + 1
}
