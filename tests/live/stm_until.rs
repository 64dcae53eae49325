//! `stm_until`.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use support::{TestResult, assert_invalid, count, value, waits, within};
use txn_runtime::{Error, ErrorKind, txn};

use crate::rig::{Rig, Scope, TTL};

in_each_scope!(
    none_discards_the_writes_and_waits_for_what_was_read,
    an_insert_an_update_and_a_delete_under_a_prefix_each_wake_it,
    the_last_of_more_keys_than_fit_a_request_wakes_it,
    a_fence_that_stops_holding_ends_the_wait,
    none_with_no_read_is_invalid,
);

async fn none_discards_the_writes_and_waits_for_what_was_read(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    let store = rig.store.clone();
    let mut buyer = tokio::spawn(async move {
        let buy = store.stm_until(async |tx| {
            let stock: u32 = tx.get("/k").await?.unwrap_or(0);
            tx.put("/sold", stock);
            Ok::<_, Error>((stock >= 2).then_some(stock))
        });
        buy.await
    });
    rig.until_watches(1).await;
    rig.put("/k", 1).await;
    assert!(waits(&mut buyer).await);
    assert_eq!(count(&rig.writer, "/sold").await, 0);
    rig.put("/k", 2).await;
    assert_eq!(within(buyer).await??, 2);
    assert_eq!(value(&rig.writer, "/sold").await.unwrap(), "2");
    rig.until_watches(0).await;
    Ok(())
}

async fn an_insert_an_update_and_a_delete_under_a_prefix_each_wake_it(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    rig.put("/k/a", 1).await;
    for (change, sum) in [
        (txn! { put "/k/b" = 2 }, 3),
        (txn! { put "/k/a" = 5 }, 7),
        (txn! { delete "/k/a" }, 2),
    ] {
        let runs = AtomicU32::new(0);
        let summed = rig.store.stm_until(async |tx| {
            runs.fetch_add(1, SeqCst);
            let entries = tx.get_prefix::<u32>("/k/").await?;
            let found: u32 = entries.iter().map(|(_, value)| value).sum();
            Ok::<_, Error>((found == sum).then_some(()))
        });
        let changed = async {
            rig.until_watches(1).await;
            rig.put("/unread", 1).await;
            change.commit(&rig.writer).await
        };
        within(async { tokio::try_join!(summed, changed) }).await?;
        assert_eq!(runs.into_inner(), 2);
        rig.until_watches(0).await;
    }
    Ok(())
}

async fn the_last_of_more_keys_than_fit_a_request_wakes_it(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    let first_present = rig.store.stm_until(async |tx| {
        for n in 100..250 {
            if tx.get::<u32>(format!("/k/{n}")).await?.is_some() {
                return Ok(Some(n));
            }
        }
        Ok::<_, Error>(None)
    });
    let changed = async {
        rig.until_watches(150).await;
        rig.put("/k/249", 1).await
    };
    assert_eq!(
        within(async { tokio::join!(first_present, changed) })
            .await
            .0?,
        249
    );
    Ok(())
}

async fn a_fence_that_stops_holding_ends_the_wait(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    let guard = rig.writer.session(TTL).await?.lock("/lock").await?;
    let held = guard.held();
    let fenced = rig.store.stm_until(async |tx| {
        tx.require(&held);
        tx.get::<u32>("/k").await
    });
    let deposed = async {
        rig.until_watches(2).await;
        guard.unlock().await.unwrap();
    };
    let (fenced, ()) = within(async { tokio::join!(fenced, deposed) }).await;
    assert_eq!(fenced.unwrap_err().kind(), ErrorKind::Fenced);
    Ok(())
}

async fn none_with_no_read_is_invalid(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    let blind = rig.store.stm_until(async |tx| {
        tx.put("/k", 1);
        Ok::<Option<()>, Error>(None)
    });
    assert_invalid(within(blind).await, "without reading");
    let of_no_prefix = rig.store.stm_until(async |tx| {
        tx.get_prefix::<u32>(String::new()).await?;
        Ok::<Option<()>, Error>(None)
    });
    assert_invalid(within(of_no_prefix).await, "empty");
    Ok(())
}
