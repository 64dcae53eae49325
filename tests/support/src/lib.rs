//! Servers, faults and a model of the language, for the tests and the benchmarks.

pub mod cluster;
pub mod model;
pub mod network;
mod ports;
pub mod proxy;
pub mod records;
pub mod redis;
pub mod redis_cluster;
pub mod redis_sentinel;
pub mod server;
pub mod spy;
mod yardstick;

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use txn_runtime::etcd_client::Client;
use txn_runtime::testing::TestEtcd;
use txn_runtime::testing::process::{ETCD_READY, Process};
use txn_runtime::{Entry, Error, ErrorKind, Kv, Outcome, txn};

/// What a test returns.
pub type TestResult<T = ()> = Result<T, txn_runtime::BoxError>;

/// How long a test waits for something that must happen. Only a failing test waits it out.
const PATIENCE: Duration = Duration::from_secs(90);

/// A new etcd, which ends when it is dropped, and a client of it.
pub async fn etcd() -> (TestEtcd, Client) {
    let etcd = TestEtcd::start().await.unwrap();
    let client = etcd.client().await.unwrap();
    yardstick::adopt(etcd.endpoint());
    (etcd, client)
}

/// A new lease of a minute.
pub async fn lease(client: &Client) -> i64 {
    client.lease_client().grant(60, None).await.unwrap().id()
}

/// The entry at `key`, as text.
pub async fn entry(kv: impl Kv, key: &str) -> Option<Entry<String>> {
    txn! { get key as String }.commit(kv).await.unwrap()
}

/// The value at `key`, as text.
pub async fn value(kv: impl Kv, key: &str) -> Option<String> {
    entry(kv, key).await.map(|entry| entry.value)
}

/// How many keys start with `start`.
pub async fn count(kv: impl Kv, start: &str) -> u64 {
    txn! { count prefix start.as_bytes() }
        .commit(kv)
        .await
        .unwrap()
}

/// Checks that a call failed in this way, and with these words in its message.
#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(
    result: Result<T, Error>,
    kind: ErrorKind,
    outcome: Outcome,
    words: &str,
) {
    let error = result.unwrap_err();
    assert_eq!(
        (error.kind(), error.outcome()),
        (kind, outcome),
        "{error:?}"
    );
    assert!(
        error.to_string().contains(words),
        "no {words:?} in: {error}"
    );
}

/// Checks that a call was refused as invalid.
#[track_caller]
pub fn assert_invalid<T: std::fmt::Debug>(result: Result<T, Error>, words: &str) {
    assert_fails(result, ErrorKind::Invalid, Outcome::NotExecuted, words);
}

/// Waits for `future`, and fails rather than hangs.
pub async fn within<T>(future: impl Future<Output = T>) -> T {
    timeout(PATIENCE, future)
        .await
        .expect("this should have finished by now")
}

/// Waits until `holds`.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds().await {
        assert!(Instant::now() < deadline, "it never came true that {what}");
        sleep(Duration::from_millis(20)).await;
    }
}

/// Whether `future` is waiting for something, and is not merely slow.
///
/// It must outlast a moment, which under paused time passes only once every task is idle. It must
/// also outlast many round trips to the test's etcd, if there is one.
pub async fn waits(future: impl Future) -> bool {
    let long_enough = async {
        sleep(Duration::from_millis(300)).await;
        yardstick::round_trips().await;
    };
    tokio::select! {
        biased;
        _ = future => false,
        () = long_enough => true,
    }
}

/// Runs `count` tasks at once, and gives their results in order.
pub async fn race<F>(count: usize, task: impl Fn(usize) -> F) -> Vec<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    let tasks: Vec<_> = (0..count).map(|index| tokio::spawn(task(index))).collect();
    let mut results = Vec::new();
    for task in tasks {
        results.push(within(task).await.unwrap());
    }
    results
}

/// The number in the environment variable `name`, or else `default`.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |number| number.parse().unwrap())
}

/// The size of a heavy load: `full` if `TXN_FULL` is set, as it is in `.ci/run`, and else a fifth of it.
pub fn load(full: usize) -> usize {
    full / if std::env::var_os("TXN_FULL").is_some() {
        1
    } else {
        5
    }
}

/// How many random cases to try: `TXN_CASES`, or else the [`load`] of 4,000.
pub fn random_cases() -> u64 {
    setting("TXN_CASES", load(4000) as u64)
}

/// Sends a signal, such as `STOP`, to a process that the test started.
pub fn signal(id: u32, name: &str) {
    let kill = std::process::Command::new("sh")
        .args(["-c", r#"kill -s "$0" "$1""#, name, &id.to_string()])
        .status();
    assert!(kill.unwrap().success());
}

/// Kills an etcd, and starts it on the same ports and data.
pub async fn restart(etcd: &mut Process) {
    etcd.restart().unwrap();
    etcd.logs(ETCD_READY).await.unwrap();
}
