//! A watch stream whose member stops following the cluster, and says nothing.

use std::time::Duration;

use support::cluster::Cluster;
use support::server::metric;
use support::{TestResult, eventually, within};
use txn_runtime::{Store, txn};

use crate::rig::{Scope, WATCHES, despite_outages, summary};

in_each_scope!(a_member_that_is_cut_off_or_paused_is_left_for_another);

/// The index of the one member that has watches, once there is just one.
async fn serving(cluster: &Cluster) -> usize {
    let mut found = Vec::new();
    eventually("one member has the watches", async || {
        found.clear();
        for (index, member) in cluster.members.iter().enumerate() {
            if metric(&member.direct, WATCHES).await > 0 {
                found.push(index);
            }
        }
        found.len() == 1
    })
    .await;
    found[0]
}

/// Puts `/k` once, however many replies are lost.
async fn put_once(writer: &Store, value: u32) {
    let put = txn! { if !("/k" value == value) => put "/k" = value };
    let _ = despite_outages!(put.clone().commit(writer));
}

async fn a_member_that_is_cut_off_or_paused_is_left_for_another(scope: Scope) -> TestResult {
    let cluster = Cluster::start().await;
    let timeout = Duration::from_secs(1);
    let store = scope.store(cluster.client().await).with_timeout(timeout);
    let mut watch = store.watch(txn! { get "/k" as u32 });
    assert!(despite_outages!(watch.recv()).reset);

    for (value, pauses) in [(1_u32, false), (2, true)] {
        let waiter = store.clone();
        let wait = tokio::spawn(async move { waiter.wait(txn! { if "/k" value == value }).await });
        // After a break, a watch leaves the stream on which it has caught up only while it is read.
        let silent = tokio::select! {
            index = serving(&cluster) => index,
            changes = async { despite_outages!(watch.recv()) } => panic!("{}", summary(&changes)),
        };
        let other = cluster.members[(silent + 1) % 3].client().await;
        match pauses {
            true => cluster.members[silent].pause(),
            false => cluster.isolate(silent),
        }
        put_once(&scope.store(other).with_timeout(timeout), value).await;
        let changes = despite_outages!(watch.recv());
        assert_eq!(summary(&changes), format!("/k={value}"));
        within(wait).await??;
        cluster.members[silent].resume();
        cluster.heal();
    }
    Ok(())
}
