//! A store whose server has become a replica.

use std::time::Duration;

use support::proxy::Proxy;
use support::redis::TestRedis;
use support::{TestResult, assert_fails, race};
use txn_redis::ErrorKind::Unavailable;
use txn_redis::Outcome::NotExecuted;
use txn_redis::{BoxError, Store};

use crate::{add_by_stm, behind_a_proxy, increment, with_least_rights};

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

/// Two servers, and a name that leads to the old one. Only the new one has any "stock".
struct Failover {
    old: TestRedis,
    new: TestRedis,
    name: Proxy,
}

impl Failover {
    async fn prepare() -> (Failover, Store) {
        let (old, new) = (TestRedis::start().await, TestRedis::start().await);
        old.run::<()>("SET stock 0").await;
        new.run::<()>("SET stock 5").await;
        let (name, store) = behind_a_proxy(&old).await;
        (Failover { old, new, name }, store)
    }

    async fn happen(&self) {
        self.name.redirect(self.new.port);
        self.old.demote(&self.new).await;
    }
}

fn sell(stock: Option<u32>) -> Result<Option<u32>, BoxError> {
    Ok(Some(stock.unwrap_or(0).checked_sub(1).ok_or("sold out")?))
}

#[tokio::test]
async fn try_update_does_not_refuse_on_a_replicas_data() -> TestResult {
    let (failover, store) = Failover::prepare().await;
    failover.happen().await;
    assert_eq!(store.try_update("stock", sell).await?, Some(4));
    Ok(())
}

#[tokio::test]
async fn try_update_does_not_refuse_on_what_a_swap_found_on_a_replica() -> TestResult {
    let (failover, store) = Failover::prepare().await;
    failover.old.run::<()>("SET stock 1").await;
    let mut old = txn_redis::redis::Client::open(failover.old.url())?.get_connection()?;
    let mut demotion = txn_redis::redis::pipe();
    demotion.set("stock", 0);
    demotion
        .cmd("CONFIG")
        .arg(&["SET", "masteruser", "nobody", "masterauth", "wrong"]);
    demotion
        .cmd("REPLICAOF")
        .arg("127.0.0.1")
        .arg(failover.new.port);
    let sale = store.try_update("stock", |stock| {
        if stock == Some(1) {
            failover.name.redirect(failover.new.port);
            demotion.exec(&mut old)?;
        }
        sell(stock)
    });
    assert_eq!(sale.await?, Some(4));
    Ok(())
}

#[tokio::test]
async fn an_stm_that_only_reads_leaves_a_replica() -> TestResult {
    let (failover, store) = Failover::prepare().await;
    let stock = async || store.stm(async |tx| tx.get::<u32>("stock").await).await;
    assert_eq!(stock().await?, Some(0));
    failover.happen().await;
    assert_eq!(stock().await?, Some(5));
    Ok(())
}

#[tokio::test]
async fn a_lock_that_only_a_replica_still_has_is_free() -> TestResult {
    let (failover, store) = Failover::prepare().await;
    failover.old.run::<()>("SET lock someone").await;
    failover.happen().await;
    assert!(store.try_lock("lock", HOUR).await?.is_some());
    Ok(())
}

#[tokio::test]
async fn a_lock_that_only_a_replica_lacks_is_still_released() -> TestResult {
    let (failover, store) = Failover::prepare().await;
    let guard = store.lock("lock", HOUR).await?;
    let owner: String = failover.old.run("GETDEL lock").await;
    failover.new.run::<()>(&format!("SET lock {owner}")).await;
    failover.happen().await;
    guard.unlock().await?;
    assert!(!failover.new.run::<bool>("EXISTS lock").await);
    Ok(())
}

#[tokio::test]
async fn a_replica_is_noticed_with_the_least_rights_and_used_if_it_takes_writes() -> TestResult {
    let (Failover { old, new, .. }, _) = Failover::prepare().await;
    let store = with_least_rights(&old).await;
    old.demote(&new).await;
    let hasty = store.clone().with_deadline(SECOND / 5);
    let read = hasty.stm(async |tx| tx.get::<u32>("stock").await);
    assert_fails(read.await, Unavailable, NotExecuted, "replica");
    old.run::<()>("CONFIG SET replica-read-only no").await;
    assert_eq!(store.update("stock", increment).await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_server_that_takes_no_writes_gets_no_storm_of_connections() -> TestResult {
    let (Failover { old, new, .. }, _) = Failover::prepare().await;
    old.demote(&new).await;
    new.run::<()>("CONFIG SET min-replicas-to-write 1").await;
    for server in [old, new] {
        let store = Store::connect(server.url()).await?.with_deadline(SECOND);
        let before = server.info("total_connections_received").await;
        let updates = race(50, |task| {
            let store = store.clone();
            async move { store.update(task.to_string(), increment).await }
        });
        let (stm, updates) = tokio::join!(add_by_stm(&store, "n"), updates);
        assert_fails(stm, Unavailable, NotExecuted, "replica");
        assert!(updates.iter().all(Result::is_err));
        let opened = server.info("total_connections_received").await - before;
        assert!(opened < 80, "{opened} connections");
    }
    Ok(())
}
