//! A throw-away Redis.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use txn_redis::redis::aio::MultiplexedConnection;
use txn_redis::redis::{self, AsyncConnectionConfig, FromRedisValue, InfoDict};
use txn_runtime::testing::process::{self, Process};

/// A real Redis on loopback, in a locale that does not sort by byte.
pub struct TestRedis {
    /// Its address.
    pub host: Ipv4Addr,
    /// Its port.
    pub port: u16,
    process: Option<Process>,
}

async fn spawn(port: u16) -> std::io::Result<Process> {
    let mut process = Process::spawn(|dir| {
        let mut command = process::program("REDIS_BIN", "redis-server");
        command
            .args([
                "--bind",
                "127.0.0.1",
                "--port",
                &port.to_string(),
                "--save",
                "",
                "--dir",
            ])
            .arg(dir);
        command
            .env("LC_ALL", "en_US.UTF-8")
            .envs(std::env::var_os("REDIS_LOCPATH").map(|path| ("LOCPATH", path)));
        command
    })?;
    process.logs("eady to accept connections").await?;
    Ok(process)
}

/// A loopback address that no other running process uses, since it holds this one's id.
pub(crate) fn own_host() -> Ipv4Addr {
    Ipv4Addr::from_bits(0x7f40_0000 | std::process::id())
}

/// A port on [`own_host`] that has not been given out before. It is below the ephemeral ports.
pub(crate) fn own_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(21_000);
    NEXT.fetch_add(1, Relaxed)
}

/// What a server that talks to other servers is.
#[derive(Clone, Copy)]
pub enum Role {
    /// A primary or a replica, outside a cluster.
    Data,
    /// A node of a cluster.
    ClusterNode,
    /// A sentinel.
    Sentinel,
}

impl TestRedis {
    /// Starts a server that others will connect to, with these lines in its configuration.
    ///
    /// They go on doing so after it has died, so its address must never pass to another server.
    pub async fn member(role: Role, lines: &str) -> TestRedis {
        let start = || async {
            let (host, port) = (own_host(), own_port());
            let data = format!(
                "save ''\nreplica-announce-ip {host}\nrepl-diskless-sync-delay 0\n\
                 repl-diskless-load swapdb"
            );
            let (settings, ready) = match role {
                Role::Data => (data, "eady to accept connections"),
                Role::ClusterNode => {
                    let bus = own_port();
                    let cluster = format!(
                        "cluster-enabled yes\ncluster-port {bus}\ncluster-announce-ip {host}"
                    );
                    (format!("{data}\n{cluster}"), "eady to accept connections")
                }
                Role::Sentinel => (format!("sentinel announce-ip {host}"), "+monitor"),
            };
            let mut process = Process::spawn(|dir| {
                let file = dir.join("redis.conf");
                let address = format!("bind {host}\nbind-source-addr {host}\nport {port}");
                let text = format!("{address}\nprotected-mode no\n{settings}\n{lines}\n");
                std::fs::write(&file, text).unwrap();
                let mut command = process::program("REDIS_BIN", "redis-server");
                command.arg(file).arg("--dir").arg(dir);
                if let Role::Sentinel = role {
                    command.arg("--sentinel");
                }
                command
            })?;
            process.logs(ready).await?;
            Ok(TestRedis {
                host,
                port,
                process: Some(process),
            })
        };
        process::retrying(start).await.unwrap()
    }

    /// Starts `REDIS_BIN`, or else `redis-server`.
    pub async fn start() -> TestRedis {
        let start = || async {
            let port = crate::ports::reserve();
            Ok(TestRedis {
                host: Ipv4Addr::LOCALHOST,
                port,
                process: Some(spawn(port).await?),
            })
        };
        process::retrying(start)
            .await
            .expect("redis-server should start; scripts/test sets it up")
    }

    /// Kills the server.
    pub fn stop(&mut self) {
        self.process = None;
    }

    /// Stops the process where it stands. Its connections stay open.
    pub fn freeze(&self) {
        crate::signal(self.process.as_ref().unwrap().id(), "STOP");
    }

    /// Lets a frozen process go on.
    pub fn thaw(&self) {
        crate::signal(self.process.as_ref().unwrap().id(), "CONT");
    }

    /// Kills the server, and starts an empty one on the same port.
    pub async fn restart(&mut self) {
        self.stop();
        self.process = Some(process::retrying(|| spawn(self.port)).await.unwrap());
    }

    /// Makes the server a replica that keeps its data, as one does until it has reached its primary.
    pub async fn demote(&self, primary: &TestRedis) {
        // The primary knows no such user, so no data ever arrives.
        self.run::<()>("CONFIG SET masteruser nobody masterauth wrong")
            .await;
        self.run::<()>(&format!("REPLICAOF 127.0.0.1 {}", primary.port))
            .await;
    }

    /// The URL for clients.
    pub fn url(&self) -> String {
        format!("redis://{}:{}", self.host, self.port)
    }

    /// A new connection.
    pub async fn conn(&self) -> MultiplexedConnection {
        connect(&self.url()).await
    }

    /// Runs one command, given as words. It is sent again if its connection is closed, as a sentinel
    /// has all of a server's closed when it changes the server's role.
    pub async fn run<T: FromRedisValue>(&self, command: &str) -> T {
        let mut words = redis::Cmd::new();
        words.arg(command.split(' ').collect::<Vec<_>>());
        let send = || async {
            let mut conn = try_connect(&self.url()).await?;
            words.query_async(&mut conn).await
        };
        match send().await {
            Err(error) if error.is_connection_dropped() => send().await.unwrap(),
            answer => answer.unwrap(),
        }
    }

    /// How often each command has run since this was last called, less those that connections send.
    pub async fn take_calls(&self) -> BTreeMap<String, u64> {
        let stats: String = self.run("INFO commandstats").await;
        self.run::<()>("CONFIG RESETSTAT").await;
        let call = |line: &str| {
            let (name, rest) = line.strip_prefix("cmdstat_")?.split_once(":calls=")?;
            let ours = ["client", "config", "info"]
                .iter()
                .any(|ours| name.starts_with(ours));
            (!ours).then(|| {
                (
                    name.to_owned(),
                    rest.split(',').next().unwrap().parse().unwrap(),
                )
            })
        };
        stats.lines().filter_map(call).collect()
    }

    /// Whether the answer to `command` holds `words`.
    pub async fn says(&self, command: &str, words: &str) -> bool {
        self.run::<String>(command).await.contains(words)
    }

    /// One number from `INFO`.
    pub async fn info(&self, field: &str) -> u64 {
        self.run::<InfoDict>("INFO").await.get(field).unwrap()
    }
}

/// The URL of a port on loopback.
pub fn url(port: u16) -> String {
    format!("redis://127.0.0.1:{port}")
}

/// A connection with no timeouts, which a busy machine could reach.
pub async fn connect(url: &str) -> MultiplexedConnection {
    try_connect(url).await.unwrap()
}

async fn try_connect(url: &str) -> redis::RedisResult<MultiplexedConnection> {
    let config = AsyncConnectionConfig::new()
        .set_response_timeout(None)
        .set_connection_timeout(None);
    redis::Client::open(url)?
        .get_multiplexed_async_connection_with_config(&config)
        .await
}
