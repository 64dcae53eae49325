//! `Store`, on a real etcd.

mod counter;
mod deadlines;
mod etcdctl;
mod handover;
mod locks;
mod logins;
mod resends;
mod runtimes;
mod sessions;
mod spans;
mod stalls;
mod stm;
mod update;

use std::time::Duration;

use txn_runtime::etcd_client::Client;
use txn_runtime::{Error, Store};

const TTL: Duration = Duration::from_secs(30);

/// Stores that share nothing but the server.
fn stores(client: &Client, count: usize) -> Vec<Store<Client>> {
    (0..count).map(|_| Store::new(client.clone())).collect()
}

fn is_idle<K>(store: &Store<K>) -> bool {
    format!("{store:?}").contains("queues: 0")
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
