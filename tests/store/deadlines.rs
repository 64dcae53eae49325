//! No request starts after a call's deadline.

use std::time::Duration;

use support::spy::Spy;
use support::{TestResult, assert_fails, etcd, value};
use tokio::time::sleep;
use txn_runtime::ErrorKind::Timeout;
use txn_runtime::Outcome::NotExecuted;
use txn_runtime::Store;

const DEADLINE: Duration = Duration::from_secs(1);

#[tokio::test]
async fn an_stm_of_slow_reads_stops_at_its_deadline() -> TestResult {
    let (_etcd, client) = etcd().await;
    let spy = Spy::on(client.clone());
    let store = Store::from_kv(spy.clone()).with_deadline(DEADLINE);
    let slow = store.stm(async |tx| {
        for n in 0..30 {
            tx.get::<u8>(format!("/{n}")).await?;
            sleep(DEADLINE / 5).await;
        }
        tx.put("/0", 1);
        Ok(())
    });
    assert_fails(slow.await, Timeout, NotExecuted, "reached its deadline");
    assert!(spy.take().len() <= 5);
    assert_eq!(value(&client, "/0").await, None);
    Ok(())
}

#[tokio::test]
async fn a_write_that_is_ready_only_after_the_deadline_is_not_sent() -> TestResult {
    let (_etcd, client) = etcd().await;
    let store = Store::new(client.clone()).with_deadline(DEADLINE);
    for store in [store.clone(), store.with_exactly_once("/once/")] {
        let update = store.update("/k", |_: Option<u8>| {
            std::thread::sleep(DEADLINE);
            1
        });
        assert_fails(update.await, Timeout, NotExecuted, "reached its deadline");
    }
    assert_eq!(value(&client, "/k").await, None);
    Ok(())
}

#[tokio::test]
async fn single_attempts_wait_for_the_lease_that_they_share() -> TestResult {
    let (_etcd, client) = etcd().await;
    let store = Store::new(client)
        .with_deadline(Duration::ZERO)
        .with_exactly_once("/once/");
    let updates = tokio::try_join!(
        store.update("/a", crate::increment),
        store.update("/b", crate::increment)
    )?;
    assert_eq!(updates, (1, 1));
    Ok(())
}
