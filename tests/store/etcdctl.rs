//! One queue with the real `etcdctl lock` and `etcdctl elect`.

use std::process::Stdio;

use support::{TestResult, count, etcd, eventually, waits, within};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};
use txn_runtime::testing::{TestEtcd, process};
use txn_runtime::{Store, txn};

use crate::TTL;

/// It prints a line once it holds the lock or leads.
fn etcdctl(etcd: &TestEtcd, arguments: &[&str]) -> (Child, Lines<BufReader<ChildStdout>>) {
    let mut command = Command::from(process::program("ETCDCTL_BIN", "etcdctl"));
    command
        .env_remove("ETCDCTL_BIN")
        .env_remove("ETCDCTL_ENDPOINTS")
        .args(["--endpoints", etcd.endpoint()])
        .args(arguments);
    let mut child = command
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .expect("scripts/test sets up etcdctl");
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    (child, lines)
}

#[tokio::test]
async fn locks_and_elections_queue_with_etcdctl_in_both_directions() -> TestResult {
    let (etcd, client) = etcd().await;
    let store = Store::new(client.clone());
    let session = store.session(TTL).await?;
    for (arguments, shown) in [
        (&["lock", "/name"][..], ""),
        (&["elect", "/name", "theirs"], "theirs"),
    ] {
        let ours = session.campaign("/name", "ours").await?;
        let (child, mut lines) = etcdctl(&etcd, arguments);
        eventually("etcdctl is queued", async || {
            count(&client, "/name/").await == 2
        })
        .await;
        let behind = session.clone();
        let mut behind = tokio::spawn(async move { behind.lock("/name").await });
        eventually("we are queued behind it", async || {
            count(&client, "/name/").await == 3
        })
        .await;
        assert!(waits(lines.next_line()).await);

        ours.unlock().await?;
        let theirs = within(lines.next_line()).await?.unwrap();
        let leader = store.leader("/name").await?.unwrap();
        assert_eq!(
            (leader.key_str()?, leader.value.as_slice()),
            (theirs.as_str(), shown.as_bytes())
        );
        assert!(waits(&mut behind).await);

        support::signal(child.id().unwrap(), "TERM");
        let guard = within(behind).await??;
        assert!(
            txn! { if theirs absent && guard.held() }
                .commit(&client)
                .await?
                .succeeded()
        );
        guard.unlock().await?;
    }

    let _ours = session.campaign("/name", "ours").await?;
    let (_observer, mut lines) = etcdctl(&etcd, &["elect", "--listen", "/name"]);
    within(lines.next_line()).await?;
    assert_eq!(within(lines.next_line()).await?.as_deref(), Some("ours"));
    Ok(())
}
