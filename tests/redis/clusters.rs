//! A store on a real cluster.

use std::time::Duration;

use support::redis_cluster::RedisCluster;
use support::{TestResult, assert_fails, assert_invalid, eventually, waits, within};
use txn_redis::ErrorKind::Auth;
use txn_redis::Outcome::NotExecuted;
use txn_redis::{Error, Options, Store, txn};

use crate::load::{Load, SLOT_KEY, while_behind};
use crate::{LEAST_RIGHTS, add_by_stm, increment};

const HOUR: Duration = Duration::from_secs(3600);

/// The stores know only the node that is about to fail.
async fn under_load() -> (RedisCluster, Load) {
    let cluster = RedisCluster::with_replicas().await;
    let load = Load::start(async || Store::cluster([cluster.primaries[0].url()]).await).await;
    (cluster, load)
}

async fn is_promoted(cluster: &RedisCluster) -> bool {
    cluster.replicas[0]
        .says("INFO replication", "role:master")
        .await
}

#[tokio::test]
async fn a_planned_failover_and_a_migration_lose_nothing_that_was_confirmed() {
    let (cluster, mut load) = under_load().await;
    let migration = cluster.migrate(SLOT_KEY, 0, 1).await;
    for key in ["{b}update", "{b}stm"] {
        migration.move_key(key).await;
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    migration.finish().await;
    load.goes_on().await;

    let successor = &cluster.replicas[1];
    successor.run::<()>("CLUSTER FAILOVER").await;
    eventually("it is promoted", async || {
        successor.says("INFO replication", "role:master").await
    })
    .await;
    load.check().await;
}

#[tokio::test]
async fn a_killed_primary_loses_nothing_that_was_confirmed() {
    let (mut cluster, load) = under_load().await;
    while_behind(&cluster.replicas[..1], || cluster.primaries[0].stop()).await;
    eventually("it is replaced", async || is_promoted(&cluster).await).await;
    load.check().await;
}

#[tokio::test]
async fn a_frozen_primary_loses_nothing_that_was_confirmed() {
    let (cluster, mut load) = under_load().await;
    while_behind(&cluster.replicas[..1], || cluster.primaries[0].freeze()).await;
    eventually("it is replaced", async || is_promoted(&cluster).await).await;
    load.goes_on().await;
    cluster.primaries[0].thaw();
    load.check().await;
}

#[tokio::test]
async fn a_dead_replica_delays_writes_only_until_the_cluster_says_so() -> TestResult {
    let mut cluster = RedisCluster::with_replicas().await;
    for node in cluster.nodes() {
        let rights = format!("{LEAST_RIGHTS} +cluster|slots +cluster|nodes +asking");
        node.run::<()>(&format!("ACL SETUSER least on >password ~* {rights}"))
            .await;
    }
    let (url, least) = (
        cluster.primaries[0].url(),
        Options::new().with_user("least", "password"),
    );
    let store = Store::cluster_with([url], least).await?;
    let store = store.with_timeout(HOUR).with_deadline(HOUR);
    // These keys are on the first two primaries.
    let both = || async { tokio::try_join!(store.update("b", increment), add_by_stm(&store, "c")) };
    both().await?;
    cluster.replicas[0].freeze();
    cluster.replicas[1].stop();
    let mut writes = std::pin::pin!(both());
    assert!(waits(&mut writes).await);
    assert_eq!(within(writes).await?.0, 2);

    cluster.primaries[2]
        .run::<()>("ACL SETUSER least -cluster|nodes")
        .await;
    assert_fails(
        store.update("a", increment).await,
        Auth,
        NotExecuted,
        "without_replica_wait",
    );
    let node = &cluster.primaries[2];
    node.run::<()>("ACL SETUSER least -cluster|slots -info")
        .await;
    let refused = Store::connect(node.url().replace("//", "//least:password@")).await;
    assert_fails(refused, Auth, NotExecuted, "`CLUSTER SLOTS`");
    Ok(())
}

#[tokio::test]
async fn every_call_finds_its_node_and_keys_of_two_slots_are_refused() -> TestResult {
    let cluster = RedisCluster::of_primaries(3).await;
    let store = Store::connect(cluster.primaries[0].url()).await?;
    for id in 0..12 {
        let (name, draft) = (
            format!("{{user:{id}}}:name"),
            format!("{{user:{id}}}:draft"),
        );
        txn! { put "{{user:{id}}}:name" = 1, put draft = 1 }
            .commit(&store)
            .await?;
        add_by_stm(&store, &name).await?;
        assert_eq!(store.update(name, increment).await?, 3);
    }
    assert!(txn! { if true }.commit(&store).await?.succeeded());
    for node in &cluster.primaries {
        assert!(node.run::<u8>("DBSIZE").await > 0);
        assert!(!node.says("INFO errorstats", "MOVED").await);
        node.take_calls().await;
    }

    let write_both = async |tx: &mut txn_redis::Tx| {
        tx.put("a", 1);
        tx.put("b", 1);
        Ok::<_, Error>(())
    };
    let hint = r#""{{user:{id}}}:name""#;
    assert_invalid(txn! { put "a" = 1, put "b" = 1 }.commit(&store).await, hint);
    assert_invalid(
        txn! { if "a" absent => put "b" = 1 }.commit(&store).await,
        r#""a" and "b""#,
    );
    assert_invalid(store.stm(write_both).await, hint);
    for node in &cluster.primaries {
        let calls = node.take_calls().await;
        assert!(
            calls.keys().all(|name| name.starts_with("cluster")),
            "{calls:?}"
        );
    }
    let read_both =
        async |tx: &mut txn_redis::Tx| Ok((tx.get::<u8>("a").await?, tx.get::<u8>("b").await?));
    assert_invalid(store.stm(read_both).await, hint);
    let fenced_elsewhere = async |tx: &mut txn_redis::Tx| {
        tx.require(txn_redis::cond! { "a" absent });
        tx.put("b", 1);
        Ok(())
    };
    assert_invalid(store.stm(fenced_elsewhere).await, hint);
    Ok(())
}

#[tokio::test]
async fn a_locks_name_needs_no_hash_tag() -> TestResult {
    let cluster = RedisCluster::of_primaries(1).await;
    let (node, store) = (
        &cluster.primaries[0],
        Store::cluster([cluster.primaries[0].url()]).await?,
    );
    for (name, tokens) in [
        ("report", "{report}:txn-fence"),
        ("{job}:lock", "{job}:lock:txn-fence"),
        ("a{b", "{a{b}:txn-fence"),
        ("a}b", "{20658}a}b:txn-fence"),
    ] {
        let guard = store.lock(name, HOUR).await?;
        assert!(store.try_lock(name, HOUR).await?.is_none());
        assert_eq!(node.run::<Vec<String>>("KEYS *fence").await, [tokens]);
        assert_eq!(
            node.run::<u64>(&format!("GETDEL {tokens}")).await,
            guard.token()
        );
        guard.unlock().await?;
    }
    Ok(())
}
