//! A throw-away Redis Cluster.

use futures_util::future::join_all;

use crate::eventually;
use crate::redis::{Role, TestRedis};

const SLOTS: usize = 16_384;

/// A real cluster, which ends when it is dropped.
pub struct RedisCluster {
    /// The nodes that began as primaries, in the order of their equal shares of the slots.
    pub primaries: Vec<TestRedis>,
    /// Empty, or the node that began as the replica of each primary.
    pub replicas: Vec<TestRedis>,
}

async fn id(node: &TestRedis) -> String {
    node.run("CLUSTER MYID").await
}

impl RedisCluster {
    /// Starts primaries with no replicas. No node is ever held to have failed.
    pub async fn of_primaries(count: usize) -> RedisCluster {
        RedisCluster::start(count, 0, "cluster-node-timeout 600000").await
    }

    /// Starts three primaries with a replica each. A node has failed after two seconds of silence.
    pub async fn with_replicas() -> RedisCluster {
        let lines = "cluster-node-timeout 2000\ncluster-replica-validity-factor 0\n\
                     repl-ping-replica-period 1";
        RedisCluster::start(3, 3, lines).await
    }

    async fn start(primaries: usize, replicas: usize, lines: &str) -> RedisCluster {
        let nodes =
            |count| join_all((0..count).map(|_| TestRedis::member(Role::ClusterNode, lines)));
        let (primaries, replicas) = tokio::join!(nodes(primaries), nodes(replicas));
        let cluster = RedisCluster {
            primaries,
            replicas,
        };
        cluster.share_slots().await;
        cluster.meet().await;
        for (replica, primary) in cluster.replicas.iter().zip(&cluster.primaries) {
            let follow = format!("CLUSTER REPLICATE {}", id(primary).await);
            replica.run::<()>(&follow).await;
        }
        for node in cluster.nodes() {
            eventually("the cluster is whole", async || {
                let slots: Vec<Vec<txn_redis::redis::Value>> = node.run("CLUSTER SLOTS").await;
                // Each range has its two ends, its primary, and then its healthy replicas.
                let listed: usize = slots.iter().map(|range| range.len() - 2).sum();
                listed == cluster.nodes().count()
                    && node.says("CLUSTER INFO", "cluster_state:ok").await
            })
            .await;
        }
        cluster
    }

    async fn share_slots(&self) {
        let start = |index| index * SLOTS / self.primaries.len();
        for (index, node) in self.primaries.iter().enumerate() {
            let (first, last) = (start(index), start(index + 1) - 1);
            node.run::<()>(&format!("CLUSTER ADDSLOTSRANGE {first} {last}"))
                .await;
            node.run::<()>(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1))
                .await;
        }
    }

    /// Introduces every pair, which is quicker than gossip.
    async fn meet(&self) {
        for (index, node) in self.nodes().enumerate() {
            let (_, bus): (String, u16) = node.run("CONFIG GET cluster-port").await;
            for other in self.nodes().take(index) {
                let meet = format!("CLUSTER MEET {} {} {bus}", node.host, node.port);
                other.run::<()>(&meet).await;
            }
        }
        for node in self.nodes() {
            eventually("the nodes know each other", async || {
                let known: String = node.run("CLUSTER NODES").await;
                known.lines().count() == self.nodes().count() && !known.contains("handshake")
            })
            .await;
        }
    }

    /// The primaries, and then the replicas.
    pub fn nodes(&self) -> impl Iterator<Item = &TestRedis> {
        self.primaries.iter().chain(&self.replicas)
    }

    /// Starts to move the slot of `key` between two of the primaries.
    pub async fn migrate(&self, key: &str, from: usize, to: usize) -> Migration<'_> {
        let (from, to) = (&self.primaries[from], &self.primaries[to]);
        let slot: u16 = from.run(&format!("CLUSTER KEYSLOT {key}")).await;
        let import = format!("CLUSTER SETSLOT {slot} IMPORTING {}", id(from).await);
        to.run::<()>(&import).await;
        let export = format!("CLUSTER SETSLOT {slot} MIGRATING {}", id(to).await);
        from.run::<()>(&export).await;
        Migration { slot, from, to }
    }
}

/// A slot that is on its way to another primary.
pub struct Migration<'a> {
    slot: u16,
    from: &'a TestRedis,
    to: &'a TestRedis,
}

impl Migration<'_> {
    /// Moves one key.
    pub async fn move_key(&self, key: &str) {
        let TestRedis { host, port, .. } = self.to;
        let migrate = format!("MIGRATE {host} {port} {key} 0 60000");
        self.from.run::<()>(&migrate).await;
    }

    /// Moves the other keys, and hands the slot over.
    pub async fn finish(self) {
        let list = format!("CLUSTER GETKEYSINSLOT {} 100000", self.slot);
        for key in self.from.run::<Vec<String>>(&list).await {
            self.move_key(&key).await;
        }
        let hand_over = format!("CLUSTER SETSLOT {} NODE {}", self.slot, id(self.to).await);
        self.to.run::<()>(&hand_over).await;
        self.from.run::<()>(&hand_over).await;
    }
}
