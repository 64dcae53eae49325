//! A cluster whose slots are moving, or that is out of service.

use std::time::Duration;

use support::redis_cluster::RedisCluster;
use support::{TestResult, assert_fails, assert_invalid, eventually};
use txn_redis::ErrorKind::Unavailable;
use txn_redis::Outcome::NotExecuted;
use txn_redis::{Error, Store, txn};

// The tag `b` belongs to the first of two or three primaries.
const A: &str = "{b}a";
const B: &str = "{b}b";

#[tokio::test]
async fn a_transaction_that_uses_a_key_after_deleting_it_is_whole_in_a_migrating_slot() -> TestResult
{
    let cluster = RedisCluster::of_primaries(2).await;
    let (source, mut conn) = (&cluster.primaries[0], cluster.primaries[0].conn().await);
    for key in ["{b}1", "{b}2", "{b}3", B] {
        txn! { put key = 0 }.commit(&mut conn).await?;
    }
    let _migration = cluster.migrate(B, 0, 1).await;

    let read = txn! { delete "{{b}}1", get "{{b}}1" as u8, put B = 1 };
    assert_eq!(read.commit(&mut conn).await?, None);
    let twice = txn! { delete "{{b}}2", delete "{{b}}2", put B = 2, get B as u8 };
    assert_eq!(twice.commit(&mut conn).await?, Some(2));
    let prev = txn! { for _ in 0..2 { delete "{{b}}3" returning prev as u8 }, put B = 3 };
    assert_eq!(prev.commit(&mut conn).await?, [Some(0), None]);
    assert_eq!(source.run::<Vec<String>>("KEYS *").await, [B]);
    assert_eq!(source.run::<u8>("GET {b}b").await, 3);
    Ok(())
}

#[tokio::test]
async fn a_clusters_refusals_say_that_nothing_ran_and_whether_to_try_again() -> TestResult {
    let cluster = RedisCluster::of_primaries(2).await;
    let (source, mut conn) = (&cluster.primaries[0], cluster.primaries[0].conn().await);
    let both = txn! { put A = 1, put B = 1 };
    both.clone().commit(&mut conn).await?;
    let apart = txn! { put "b" = 1, put "f" = 1 };
    assert_invalid(apart.commit(&mut conn).await, "\"{{user:{id}}}:name\"");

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
    let split = both.clone().commit(&mut conn).await;
    assert_fails(split, Unavailable, NotExecuted, "migrating");

    source.run::<()>("CLUSTER DELSLOTS 0").await;
    let is_down = async || source.says("CLUSTER INFO", "cluster_state:fail").await;
    eventually("the cluster is down", is_down).await;
    let write = txn! { put B = 2 };
    let down = write.clone().commit(&mut conn).await;
    assert_fails(down, Unavailable, NotExecuted, "out of service");
    // The script now starts, and its first write is refused.
    source
        .run::<()>("CONFIG SET cluster-allow-reads-when-down yes")
        .await;
    let down = write.commit(&mut conn).await;
    assert_fails(down, Unavailable, NotExecuted, "out of service");
    assert_eq!(source.run::<u8>("GET {b}b").await, 1);
    Ok(())
}
