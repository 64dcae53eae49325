//! A throw-away etcd.

use txn_core::error::{Error, ErrorKind, Outcome, quoting};

use super::process::{self, ETCD_READY, Process};

/// A real, empty etcd on loopback. It is stopped, and its data deleted, when this is dropped.
///
/// On Unix that also happens if the process that owns it is killed.
#[derive(Debug)]
pub struct TestEtcd {
    endpoint: String,
    process: Process,
}

impl TestEtcd {
    /// Starts the program that `ETCD_BIN` names, or else `etcd` from `PATH`, and waits until it serves.
    ///
    /// # Errors
    /// [`Unavailable`](ErrorKind::Unavailable) if there is no such program, or with its log if it
    /// does not come up.
    pub async fn start() -> Result<TestEtcd, Error> {
        let start = || async {
            let [endpoint, peer] =
                process::free_ports()?.map(|port| format!("http://127.0.0.1:{port}"));
            let mut process = Process::spawn(|dir| process::etcd(dir, "test", &endpoint, &peer))?;
            process.logs(ETCD_READY).await?;
            Ok(TestEtcd { endpoint, process })
        };
        process::retrying(start).await.map_err(cannot_start)
    }

    /// Kills the server, starts it on the same ports and data, and waits until it serves.
    ///
    /// # Errors
    /// Those of [`start`](Self::start).
    pub async fn restart(&mut self) -> Result<(), Error> {
        self.process.restart().map_err(cannot_start)?;
        self.process.logs(ETCD_READY).await.map_err(cannot_start)
    }

    /// The URL for clients, such as `http://127.0.0.1:40123`.
    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    /// A new client of this etcd.
    ///
    /// # Errors
    /// Those of `Client::connect`.
    #[cfg(feature = "etcd-client-0_21")]
    pub async fn client(&self) -> Result<etcd_client::Client, Error> {
        etcd_client::Client::connect([&self.endpoint], None)
            .await
            .map_err(crate::backend::etcd_client::error)
    }
}

fn cannot_start(source: std::io::Error) -> Error {
    let message = format!(
        "cannot start etcd, which must be on PATH or named by ETCD_BIN (apt: etcd-server; Homebrew: etcd): {source}"
    );
    quoting(
        ErrorKind::Unavailable,
        Outcome::NotExecuted,
        message,
        source.into(),
    )
}
