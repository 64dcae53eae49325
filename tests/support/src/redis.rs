//! A throw-away Redis.

use std::collections::BTreeMap;

use txn_redis::redis::aio::MultiplexedConnection;
use txn_redis::redis::{self, AsyncConnectionConfig, FromRedisValue, InfoDict};
use txn_runtime::testing::process::{self, Process};

/// A real Redis on loopback, in a locale that does not sort by byte.
pub struct TestRedis {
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

impl TestRedis {
    /// Starts `REDIS_BIN`, or else `redis-server`.
    pub async fn start() -> TestRedis {
        let start = || async {
            let [port] = process::free_ports()?;
            Ok(TestRedis {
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
        url(self.port)
    }

    /// A new connection.
    pub async fn conn(&self) -> MultiplexedConnection {
        connect(&self.url()).await
    }

    /// Runs one command, given as words.
    pub async fn run<T: FromRedisValue>(&self, command: &str) -> T {
        redis::Cmd::new()
            .arg(command.split(' ').collect::<Vec<_>>())
            .query_async(&mut self.conn().await)
            .await
            .unwrap()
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
    let config = AsyncConnectionConfig::new()
        .set_response_timeout(None)
        .set_connection_timeout(None);
    redis::Client::open(url)
        .unwrap()
        .get_multiplexed_async_connection_with_config(&config)
        .await
        .unwrap()
}
