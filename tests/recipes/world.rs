//! One server, real or in memory, and the processes that use it.

use std::time::Duration;

use support::{count, eventually};
use tokio::task::JoinHandle;
use txn_runtime::etcd_client::Client;
use txn_runtime::testing::{MemoryKv, TestEtcd};
use txn_runtime::{Error, Guard, Session, Store};

/// Long enough that no session expires on a busy machine.
pub(crate) const TTL: Duration = Duration::from_secs(60);

#[expect(clippy::large_enum_variant, reason = "each test has one")]
pub(crate) enum World {
    Etcd { etcd: TestEtcd, client: Box<Client> },
    Memory(MemoryKv),
}

impl World {
    pub(crate) async fn on_etcd() -> World {
        let (etcd, client) = support::etcd().await;
        let client = Box::new(client);
        World::Etcd { etcd, client }
    }

    pub(crate) fn in_memory() -> World {
        World::Memory(MemoryKv::new())
    }

    /// The URL of the real server.
    pub(crate) fn endpoint(&self) -> &str {
        match self {
            World::Etcd { etcd, .. } => etcd.endpoint(),
            World::Memory(_) => panic!("a `MemoryKv` has no URL"),
        }
    }

    /// The store of a new process.
    pub(crate) fn store(&self) -> Store {
        match self {
            World::Etcd { client, .. } => Store::new(Client::clone(client)),
            World::Memory(kv) => Store::new(kv.connect()),
        }
    }

    /// The session of a new process.
    pub(crate) async fn session(&self) -> Session {
        self.store().session(TTL).await.unwrap()
    }

    /// Ends a lease behind its owner's back, as its expiry would.
    pub(crate) async fn revoke(&self, lease: txn_runtime::LeaseId) {
        match self {
            World::Etcd { client, .. } => {
                client.lease_client().revoke(lease.get()).await.unwrap();
            }
            World::Memory(kv) => kv.revoke_lease(lease),
        }
    }

    /// How many transactions the server has been sent.
    pub(crate) async fn requests(&self) -> f64 {
        match self {
            World::Etcd { etcd, .. } => {
                support::server::metric(
                    etcd.endpoint(),
                    r#"grpc_server_started_total{grpc_method="Txn""#,
                )
                .await as f64
            }
            World::Memory(kv) => kv.requests().into(),
        }
    }

    /// Waits until exactly `keys` keys start with `prefix`.
    pub(crate) async fn until_count(&self, prefix: &str, keys: u64) {
        let store = self.store();
        let what = format!("{keys} keys are under {prefix}");
        eventually(&what, async || count(&store, prefix).await == keys).await;
    }

    /// Starts `acquire` in a task, and waits until it has its place in the line under `prefix`.
    pub(crate) async fn line_up(
        &self,
        prefix: &str,
        acquire: impl Future<Output = Result<Guard, Error>> + Send + 'static,
    ) -> JoinHandle<Result<Guard, Error>> {
        let before = count(self.store(), prefix).await;
        let task = tokio::spawn(acquire);
        self.until_count(prefix, before + 1).await;
        task
    }
}
