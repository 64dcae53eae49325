//! `txn-redis`, on a real Redis.

mod choices;
mod clusters;
mod confirmations;
mod connections;
mod differential;
mod failures;
mod fences;
mod formats;
mod keys;
mod language;
mod load;
mod locks;
mod loops;
mod migrations;
mod queues;
mod records;
mod replicas;
mod sentinels;
mod sizes;

use txn_redis::redis::aio::MultiplexedConnection;
use txn_redis::{Error, Store, txn};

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

async fn value(conn: &MultiplexedConnection, key: &str) -> Option<String> {
    txn! { get key as String }.commit(conn).await.unwrap()
}

fn increment(old: Option<u32>) -> u32 {
    old.unwrap_or(0) + 1
}

/// Adds one to `key` by `stm`.
async fn add_by_stm(store: &Store, key: &str) -> Result<(), Error> {
    store
        .stm(async |tx| tx.get(key).await.map(|old| tx.put(key, increment(old))))
        .await
}

/// The commands that the manual calls necessary on one server.
const LEAST_RIGHTS: &str =
    "+evalsha +eval +get +strlen +set +del +watch +unwatch +mget +multi +exec +time +info +wait";

/// A store whose user has only those.
async fn with_least_rights(server: &TestRedis) -> Store {
    server
        .run::<()>(&format!("ACL SETUSER least on >password ~* {LEAST_RIGHTS}"))
        .await;
    Store::connect(server.url().replace("//", "//least:password@"))
        .await
        .unwrap()
}
