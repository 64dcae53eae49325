//! `Store`, on a real etcd.

mod batching;
mod commit_once;
mod counter;
mod deadlines;
mod declared;
mod etcdctl;
mod from_kv;
mod handover;
mod keys;
mod locks;
mod logins;
mod metrics;
mod records;
mod resends;
mod runtimes;
mod sessions;
mod spans;
mod stalls;
mod stm;
mod ttl;
mod update;

use std::time::Duration;

use support::proxy::Proxy;
use txn_runtime::etcd_client::Client;
use txn_runtime::testing::TestEtcd;
use txn_runtime::{Error, Store};

const TTL: Duration = Duration::from_secs(30);

/// Stores that share nothing but the server.
fn stores(client: &Client, count: usize) -> Vec<Store> {
    (0..count).map(|_| Store::new(client.clone())).collect()
}

fn is_idle(store: &Store) -> bool {
    store.keys_in_use() == 0
}

/// A store that reaches a new etcd through a proxy, and a client that reaches it directly.
async fn behind_a_proxy() -> (TestEtcd, Client, Proxy, Store) {
    let (etcd, direct) = support::etcd().await;
    let proxy = Proxy::before(etcd.endpoint()).await;
    let client = Client::connect([proxy.endpoint()], None).await.unwrap();
    (
        etcd,
        direct,
        proxy,
        Store::new(client).with_timeout(Duration::from_secs(1)),
    )
}

/// Delivers the write that `proxy` holds, and waits until etcd has dealt with it. Even a write that
/// changes nothing goes through Raft.
async fn deliver_late_copy(proxy: &Proxy, direct: &Client) {
    let applied = async || direct.clone().status().await.unwrap().raft_applied_index();
    let before = applied().await;
    assert!(proxy.is_holding());
    proxy.deliver_held();
    support::eventually("the late copy has arrived", async || {
        applied().await > before
    })
    .await;
}

fn increment(old: Option<u32>) -> u32 {
    old.unwrap_or(0) + 1
}

/// A user's own error type.
#[derive(Debug)]
enum Refusal {
    Ours(&'static str),
    Store(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Refusal {
        Refusal::Store(error)
    }
}
