//! One etcd with flags of its own, for what `TestEtcd` does not offer.

use std::path::Path;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use txn_runtime::etcd_client::{Certificate, Client, ConnectOptions, Permission, TlsOptions};
use txn_runtime::testing::process::{self, ETCD_READY, Process};

use crate::TestResult;

/// A running etcd, which ends when it is dropped.
pub struct Server {
    /// The URL for clients.
    pub endpoint: String,
    /// The server's process.
    pub process: Process,
    /// What a client needs to trust it, if it serves TLS.
    pub tls: Option<TlsOptions>,
}

impl Server {
    /// Starts etcd with `flags`.
    pub async fn with_flags(flags: &[&str]) -> Server {
        Server::start("http", |_| {
            flags.iter().map(|flag| flag.to_string()).collect()
        })
        .await
    }

    /// Starts an etcd whose logins are JSON web tokens.
    pub async fn with_jwt() -> Server {
        Server::start("http", |dir| {
            let key = write(dir, "key", "a secret that signs the tokens");
            vec![format!(
                "--auth-token=jwt,priv-key={key},sign-method=HS256,ttl=1h"
            )]
        })
        .await
    }

    /// Starts an etcd that serves TLS, with a certificate that it has signed itself.
    pub async fn with_tls() -> Server {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let server = Server::start("https", |dir| {
            vec![
                format!("--cert-file={}", write(dir, "cert.pem", &made.cert.pem())),
                format!(
                    "--key-file={}",
                    write(dir, "key.pem", &made.signing_key.serialize_pem())
                ),
            ]
        });
        let tls = TlsOptions::new().ca_certificate(Certificate::from_pem(made.cert.pem()));
        Server {
            tls: Some(tls),
            ..server.await
        }
    }

    async fn start(scheme: &str, flags: impl Fn(&Path) -> Vec<String>) -> Server {
        let start = || async {
            let [port, peer] = [(); 2].map(|()| crate::ports::reserve());
            let endpoint = format!("{scheme}://127.0.0.1:{port}");
            let mut process = Process::spawn(|dir| {
                let mut command =
                    process::etcd(dir, "test", &endpoint, &format!("http://127.0.0.1:{peer}"));
                command.arg(CHEAP_PASSWORDS).args(flags(dir));
                command
            })?;
            process.logs(ETCD_READY).await?;
            crate::yardstick::adopt(&endpoint);
            Ok(Server {
                endpoint,
                process,
                tls: None,
            })
        };
        process::retrying(start).await.unwrap()
    }

    /// Kills the server, and starts it on the same ports and data.
    pub async fn restart(&mut self) {
        crate::restart(&mut self.process).await;
    }

    /// Copies the server's data, for [`restore`](Self::restore).
    pub fn back_up(&self) {
        // The files of a process that stands still are as a crash would leave them.
        crate::signal(self.process.id(), "STOP");
        let copy = std::process::Command::new("cp")
            .args(["-Rp", "data", "backup"])
            .current_dir(self.process.dir())
            .status();
        crate::signal(self.process.id(), "CONT");
        assert!(copy.unwrap().success());
    }

    /// Kills the server, and starts it on the data that [`back_up`](Self::back_up) copied.
    pub async fn restore(&mut self) {
        crate::signal(self.process.id(), "STOP");
        let dir = self.process.dir();
        std::fs::rename(dir.join("data"), dir.join("lost")).unwrap();
        std::fs::rename(dir.join("backup"), dir.join("data")).unwrap();
        self.restart().await;
    }

    /// `etcd grpc-proxy` in front of the server, a client of it, and its address.
    pub async fn grpc_proxy(&self, flags: &[&str]) -> (Process, Client, String) {
        let start = || async {
            let address = format!("127.0.0.1:{}", crate::ports::reserve());
            let mut proxy = Process::spawn(|dir| {
                let mut command = process::program("ETCD_BIN", "etcd");
                command.env_remove("ETCD_BIN").args([
                    "grpc-proxy",
                    "start",
                    "--endpoints",
                    &self.endpoint,
                ]);
                command
                    .args([
                        "--listen-addr",
                        &address,
                        "--advertise-client-url",
                        &address,
                    ])
                    .args(flags);
                command.arg("--data-dir").arg(dir);
                command
            })?;
            proxy
                .logs("started gRPC proxy")
                .await
                .map(|()| (proxy, address))
        };
        let (proxy, address) = process::retrying(start).await.unwrap();
        (
            proxy,
            Client::connect([&address], None).await.unwrap(),
            address,
        )
    }

    /// A client that has not logged in.
    pub async fn client(&self) -> Client {
        self.connect(ConnectOptions::new()).await
    }

    /// A client of one of the users that [`secure`] makes.
    pub async fn log_in(&self, user: &str) -> Client {
        self.connect(credentials(user)).await
    }

    async fn connect(&self, options: ConnectOptions) -> Client {
        let options = self
            .tls
            .iter()
            .cloned()
            .fold(options, ConnectOptions::with_tls);
        Client::connect([&self.endpoint], Some(options))
            .await
            .unwrap()
    }
}

/// The sum of the series that start with `name`, among the metrics of the etcd at `endpoint`.
pub async fn metric(endpoint: &str, name: &str) -> i64 {
    let address = endpoint.trim_start_matches("http://");
    let mut connection = TcpStream::connect(address).await.unwrap();
    let request = b"GET /metrics HTTP/1.0\r\n\r\n";
    connection.write_all(request).await.unwrap();
    let mut page = String::new();
    connection.read_to_string(&mut page).await.unwrap();
    let values: Vec<f64> = page
        .lines()
        .filter(|line| line.starts_with(name))
        .map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
        .collect();
    assert!(!values.is_empty(), "etcd has no metric {name}");
    values.iter().sum::<f64>() as i64
}

/// The flag that makes a login quick.
pub const CHEAP_PASSWORDS: &str = "--bcrypt-cost=4";

fn write(dir: &Path, name: &str, text: &str) -> String {
    std::fs::write(dir.join(name), text).unwrap();
    dir.join(name).display().to_string()
}

/// Turns authentication on, with the user `root`, and a user `app` who may use `/app/`.
pub async fn secure(mut anonymous: Client) -> TestResult {
    for name in ["root", "app"] {
        anonymous.role_add(name).await?;
        anonymous.user_add(name, "password", None).await?;
        anonymous.user_grant_role(name, name).await?;
    }
    anonymous
        .role_grant_permission("app", Permission::read_write("/app/").with_prefix())
        .await?;
    anonymous.auth_enable().await?;
    Ok(())
}

/// The options that log in as one of the users that [`secure`] makes.
pub fn credentials(user: &str) -> ConnectOptions {
    ConnectOptions::new().with_user(user, "password")
}
