//! A throw-away Redis with replicas, and sentinels for it.

use std::collections::HashMap;
use std::path::Path;

use futures_util::future::join_all;

use crate::eventually;
use crate::redis::{Role, TestRedis, own_host, own_port};

/// The name under which the sentinels monitor the primary.
pub const NAME: &str = "main";

/// A new primary, and `count` replicas of it.
pub async fn with_replicas(count: usize) -> (TestRedis, Vec<TestRedis>) {
    let primary = TestRedis::member(Role::Data, "").await;
    let replicas = join_all((0..count).map(|_| replica_of(&primary))).await;
    (primary, replicas)
}

/// A new replica, which `primary` lists as online, and which has begun to confirm writes.
pub async fn replica_of(primary: &TestRedis) -> TestRedis {
    let follow = format!("replicaof {} {}", primary.host, primary.port);
    let replica = TestRedis::member(Role::Data, &follow).await;
    let online = format!("port={},state=online", replica.port);
    eventually("the replica is online", async || {
        primary.says("INFO replication", &online).await
            && replica
                .says("INFO replication", "master_link_status:up")
                .await
    })
    .await;
    replica
}

/// A primary and one sentinel, which take TLS on a second port each. The sentinel names that one.
pub struct WithTls {
    /// The primary.
    pub primary: TestRedis,
    /// The sentinel.
    pub sentinel: TestRedis,
    /// The sentinel's `rediss://` URL.
    pub secure_url: String,
    /// The certificate of both, which has signed itself.
    pub certificate: String,
}

impl WithTls {
    /// Starts them, with their key in `dir`.
    pub async fn start(dir: &Path) -> WithTls {
        let (host, primary_port, sentinel_port) = (own_host(), own_port(), own_port());
        let made = rcgen::generate_simple_self_signed([host.to_string()]).unwrap();
        let (certificate, file) = (made.cert.pem(), dir.join("both.pem"));
        std::fs::write(&file, made.signing_key.serialize_pem() + &certificate).unwrap();
        let tls = format!(
            "tls-cert-file {file:?}\ntls-key-file {file:?}\ntls-ca-cert-file {file:?}\n\
             tls-auth-clients no\ntls-replication yes\ntls-port"
        );
        let monitor = format!("sentinel monitor {NAME} {host} {primary_port} 1");
        WithTls {
            primary: TestRedis::member(Role::Data, &format!("{tls} {primary_port}")).await,
            sentinel: TestRedis::member(
                Role::Sentinel,
                &format!("{tls} {sentinel_port}\n{monitor}"),
            )
            .await,
            secure_url: format!("rediss://{host}:{sentinel_port}"),
            certificate,
        }
    }
}

/// A primary, its replicas and three sentinels, which end when this is dropped.
pub struct RedisSentinels {
    /// The server that began as the primary.
    pub primary: TestRedis,
    /// Those that began as its replicas.
    pub replicas: Vec<TestRedis>,
    /// They hold a server down after three seconds of silence.
    pub sentinels: Vec<TestRedis>,
}

impl RedisSentinels {
    /// Starts the servers, and waits until each sentinel knows all the others.
    pub async fn start(replicas: usize) -> RedisSentinels {
        let (primary, replicas) = with_replicas(replicas).await;
        let lines = format!(
            "sentinel monitor {NAME} {} {} 2\nsentinel down-after-milliseconds {NAME} 3000\n\
             sentinel failover-timeout {NAME} 5000",
            primary.host, primary.port
        );
        let sentinels = join_all((0..3).map(|_| TestRedis::member(Role::Sentinel, &lines))).await;
        for sentinel in &sentinels {
            let list = async |what| -> Vec<HashMap<String, String>> {
                sentinel.run(&format!("SENTINEL {what} {NAME}")).await
            };
            eventually("the sentinel knows every server", async || {
                let known = list("REPLICAS").await;
                let linked = known
                    .iter()
                    .filter(|replica| replica["master-link-status"] == "ok");
                linked.count() == replicas.len() && list("SENTINELS").await.len() == 2
            })
            .await;
        }
        RedisSentinels {
            primary,
            replicas,
            sentinels,
        }
    }

    /// The sentinels' URLs.
    pub fn urls(&self) -> Vec<String> {
        self.sentinels.iter().map(TestRedis::url).collect()
    }

    /// Has the first sentinel replace the primary, which stays up.
    pub async fn fail_over(&self) {
        let mut command = txn_redis::redis::cmd("SENTINEL");
        command.arg("FAILOVER").arg(NAME);
        let mut conn = self.sentinels[0].conn().await;
        let begins = async || command.exec_async(&mut conn).await.is_ok();
        eventually("the failover begins", begins).await;
    }

    /// Waits until every sentinel names one of the replicas, and gives that.
    pub async fn successor(&self) -> &TestRedis {
        let (question, mut named) = (format!("SENTINEL GET-MASTER-ADDR-BY-NAME {NAME}"), None);
        eventually("the sentinels name a new primary", async || {
            let ask = self
                .sentinels
                .iter()
                .map(|sentinel| sentinel.run(&question));
            let answers: Vec<(String, u16)> = join_all(ask).await;
            let is_named =
                |replica: &&TestRedis| answers.iter().all(|(_, port)| *port == replica.port);
            named = self.replicas.iter().find(is_named);
            named.is_some()
        })
        .await;
        named.unwrap()
    }
}
