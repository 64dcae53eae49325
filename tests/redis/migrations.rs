//! A cluster whose slots are moving, or that is out of service.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use support::redis_cluster::RedisCluster;
use support::{TestResult, assert_fails, assert_invalid, eventually, waits};
use txn_redis::ErrorKind::Unavailable;
use txn_redis::Outcome::NotExecuted;
use txn_redis::{Error, Store, cond, txn};

use crate::{add_by_stm, increment};

// The tag `b` belongs to the first of two or three primaries.
const A: &str = "{b}a";
const B: &str = "{b}b";

#[tokio::test]
async fn a_transaction_that_uses_a_key_after_deleting_it_is_whole_in_a_migrating_slot() -> TestResult
{
    let cluster = RedisCluster::of_primaries(2).await;
    let (source, conn) = (&cluster.primaries[0], cluster.primaries[0].conn().await);
    for key in ["{b}1", "{b}2", "{b}3", B] {
        txn! { put key = 0 }.commit(&conn).await?;
    }
    let _migration = cluster.migrate(B, 0, 1).await;

    let read = txn! { delete "{{b}}1", get "{{b}}1" as u8, put B = 1 };
    assert_eq!(read.commit(&conn).await?, None);
    let twice = txn! { delete "{{b}}2", delete "{{b}}2", put B = 2, get B as u8 };
    assert_eq!(twice.commit(&conn).await?, Some(2));
    let prev = txn! { for _ in 0..2 { delete "{{b}}3" returning prev as u8 }, put B = 3 };
    assert_eq!(prev.commit(&conn).await?, [Some(0), None]);
    assert_eq!(source.run::<Vec<String>>("KEYS *").await, [B]);
    assert_eq!(source.run::<u8>("GET {b}b").await, 3);
    Ok(())
}

#[tokio::test]
async fn a_clusters_refusals_say_that_nothing_ran_and_whether_to_try_again() -> TestResult {
    let cluster = RedisCluster::of_primaries(2).await;
    let (source, conn) = (&cluster.primaries[0], cluster.primaries[0].conn().await);
    let both = txn! { put A = 1, put B = 1 };
    both.clone().commit(&conn).await?;
    let apart = txn! { put "b" = 1, put "f" = 1 };
    assert_invalid(apart.commit(&conn).await, "\"{{user:{id}}}:name\"");

    // `EXEC` itself is refused here, and not with `EXECABORT`.
    let store = Store::connect(source.url()).await?;
    let hasty = store.with_deadline(Duration::from_secs(2));
    let begun = tokio::sync::OnceCell::new();
    let stm = hasty.stm(async |tx| {
        let (a, b) = (tx.get::<u8>(A).await?, tx.get::<u8>(B).await?);
        let split = async || cluster.migrate(A, 0, 1).await.move_key(A).await;
        begun.get_or_init(split).await;
        tx.put(A, a.unwrap() + 1);
        tx.put(B, b.unwrap() + 1);
        Ok::<_, Error>(())
    });
    assert_eq!(stm.await.unwrap_err().outcome(), NotExecuted);
    let split = both.clone().commit(&conn).await;
    assert_fails(split, Unavailable, NotExecuted, "migrating");

    source.run::<()>("CLUSTER DELSLOTS 0").await;
    let is_down = async || source.says("CLUSTER INFO", "cluster_state:fail").await;
    eventually("the cluster is down", is_down).await;
    let write = txn! { put B = 2 };
    let down = write.clone().commit(&conn).await;
    assert_fails(down, Unavailable, NotExecuted, "out of service");
    // The script now starts, and its first write is refused.
    source
        .run::<()>("CONFIG SET cluster-allow-reads-when-down yes")
        .await;
    let down = write.commit(&conn).await;
    assert_fails(down, Unavailable, NotExecuted, "out of service");
    assert_eq!(source.run::<u8>("GET {b}b").await, 1);
    Ok(())
}

#[tokio::test]
async fn a_store_follows_keys_that_have_left_a_migrating_slot() -> TestResult {
    let cluster = RedisCluster::of_primaries(2).await;
    let (target, store) = (
        &cluster.primaries[1],
        Store::connect(cluster.primaries[0].url()).await?,
    );
    txn! { put A = 1, put B = 1 }.commit(&store).await?;
    let migration = cluster.migrate(A, 0, 1).await;
    migration.move_key(A).await;

    assert_eq!(store.update(A, increment).await?, 2);
    add_by_stm(&store, A).await?;
    assert_eq!(store.update(B, increment).await?, 2);
    txn! { put "{{b}}new" = 1 }.commit(&store).await?;
    let fenced = store.stm(async |tx| {
        tx.require(cond! { A value == 3 });
        tx.put(A, 4);
        Ok::<_, Error>(())
    });
    fenced.await?;

    // This write must not land on the target, where the migration would overwrite it.
    let copy = async |tx: &mut txn_redis::Tx| tx.get::<u8>(A).await.map(|a| tx.put(B, a.unwrap()));
    let mut copy = pin!(store.stm(copy));
    assert!(waits(&mut copy).await);
    migration.finish().await;
    copy.await?;
    assert_eq!(
        target.run::<[u8; 3]>("MGET {b}a {b}b {b}new").await,
        [4, 4, 1]
    );
    Ok(())
}

#[tokio::test]
async fn an_stm_notices_that_a_key_that_it_missed_was_made_on_the_importing_node() -> TestResult {
    let cluster = RedisCluster::of_primaries(2).await;
    let store = Store::connect(cluster.primaries[0].url()).await?;
    txn! { put B = 0 }.commit(&store).await?;
    let (begun, has_begun) = (tokio::sync::Notify::new(), AtomicBool::new(false));
    let copy = store.stm(async |tx| {
        let (_, a) = (tx.get::<u8>(B).await?, tx.get::<u8>(A).await?);
        if !has_begun.swap(true, Relaxed) {
            begun.notified().await;
        }
        tx.put(B, a.unwrap_or(0));
        Ok::<_, Error>(())
    });
    let mut copy = pin!(copy);
    while !has_begun.load(Relaxed) {
        assert!(waits(&mut copy).await);
    }
    let migration = cluster.migrate(A, 0, 1).await;
    txn! { put A = 7 }.commit(&store).await?;
    begun.notify_one();
    assert!(waits(&mut copy).await);
    migration.finish().await;
    copy.await?;
    assert_eq!(txn! { get B as u8 }.commit(&store).await?, Some(7));
    Ok(())
}
