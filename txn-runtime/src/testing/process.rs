//! A server process in a directory of its own, which ends with its owner.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;
use tokio::time::{Instant, sleep};

/// How long a server may take to start on a busy machine.
const START_TIME: Duration = Duration::from_secs(60);

/// A running server.
#[derive(Debug)]
pub struct Process {
    command: Command,
    child: Child,
    /// Kills the server if this process ends without dropping it.
    watchdog: Option<Child>,
    dir: TempDir,
}

/// The program that `variable` names, or else `name` from `PATH`.
pub fn program(variable: &str, name: &str) -> Command {
    Command::new(
        std::env::var_os(variable)
            .filter(|path| !path.is_empty())
            .unwrap_or_else(|| OsString::from(name)),
    )
}

/// Loopback ports that were free a moment ago.
pub fn free_ports<const N: usize>() -> io::Result<[u16; N]> {
    let listeners = [(); N].map(|()| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
    let mut ports = [0; N];
    for (port, listener) in ports.iter_mut().zip(&listeners) {
        *port = listener
            .as_ref()
            .map_err(|error| io::Error::from(error.kind()))?
            .local_addr()?
            .port();
    }
    Ok(ports)
}

impl Process {
    /// Starts the command that `command` makes for a new, empty directory.
    pub fn spawn(command: impl FnOnce(&Path) -> Command) -> io::Result<Process> {
        let dir = tempfile::Builder::new().prefix("txn-test-").tempdir()?;
        let mut command = command(dir.path());
        let child = launch(&mut command, dir.path())?;
        let mut process = Process {
            command,
            child,
            watchdog: None,
            dir,
        };
        process.start_watchdog()?;
        Ok(process)
    }

    /// Kills the server, and starts the same command in the same directory, with a new log.
    pub fn restart(&mut self) -> io::Result<()> {
        self.kill();
        self.child = launch(&mut self.command, self.dir.path())?;
        self.start_watchdog()
    }

    /// Kills the server, and keeps its directory.
    pub fn kill(&mut self) {
        // The watchdog goes first, so that it never signals an id that has been given out again.
        for child in self.watchdog.iter_mut().chain([&mut self.child]) {
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    fn start_watchdog(&mut self) -> io::Result<()> {
        if cfg!(unix) {
            // `read` returns when our end of its pipe closes, however this process ends.
            let script = r#"trap '' INT TERM HUP; read -r _; kill -9 "$1"; rm -rf "$2""#;
            let mut watchdog = Command::new("/bin/sh");
            watchdog
                .args(["-c", script, "watchdog", &self.id().to_string()])
                .arg(self.dir.path());
            self.watchdog = Some(
                watchdog
                    .stdin(Stdio::piped())
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .spawn()?,
            );
        }
        Ok(())
    }

    /// The server's directory.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Waits for `words` in the server's own log. An answer on its port could be another server's.
    pub async fn logs(&mut self, words: &str) -> io::Result<()> {
        let deadline = Instant::now() + START_TIME;
        loop {
            let ended = self.child.try_wait()?.is_some();
            let log = std::fs::read(self.dir.path().join("log"))?;
            let log = String::from_utf8_lossy(&log);
            if !ended && log.contains(words) {
                return Ok(());
            }
            if ended || Instant::now() > deadline {
                let kind = if log.contains("ddress already in use") {
                    io::ErrorKind::AddrInUse
                } else {
                    io::ErrorKind::Other
                };
                return Err(io::Error::new(
                    kind,
                    format!("it never became ready, and logged:\n{log}"),
                ));
            }
            sleep(Duration::from_millis(10)).await;
        }
    }
}

/// Runs `start` again if another process took one of its ports first.
pub async fn retrying<T, F: Future<Output = io::Result<T>>>(
    mut start: impl FnMut() -> F,
) -> io::Result<T> {
    for _ in 0..4 {
        match start().await {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
            result => return result,
        }
    }
    start().await
}

fn launch(command: &mut Command, dir: &Path) -> io::Result<Child> {
    let log = File::create(dir.join("log"))?;
    command
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log)
        .spawn()
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// What etcd logs once it has a leader and serves clients.
pub const ETCD_READY: &str = "ready to serve client requests";

/// An etcd member with its data in `dir`, which no `ETCD_*` variable of the caller's affects.
pub fn etcd(dir: &Path, name: &str, client_url: &str, peer_url: &str) -> Command {
    let mut command = program("ETCD_BIN", "etcd");
    for (variable, _) in std::env::vars_os() {
        if variable
            .to_str()
            .is_some_and(|name| name.starts_with("ETCD_") && name != "ETCD_UNSUPPORTED_ARCH")
        {
            command.env_remove(variable);
        }
    }
    command
        .arg("--data-dir")
        .arg(dir.join("data"))
        .args(["--name", name]);
    command.args([
        "--listen-client-urls",
        client_url,
        "--advertise-client-urls",
        client_url,
    ]);
    command.args([
        "--listen-peer-urls",
        peer_url,
        "--initial-advertise-peer-urls",
        peer_url,
    ]);
    command.args(["--initial-cluster", &format!("{name}={peer_url}")]);
    // A quick election, which also lets a lease be as short as one second.
    command.args(["--heartbeat-interval", "10", "--election-timeout", "100"]);
    command
}
