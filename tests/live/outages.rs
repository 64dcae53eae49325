//! A server that is out of reach for longer than the store's deadline, or restarts.

use std::time::Duration;

use support::{TestResult, waits, within};
use txn_runtime::{Outcome, txn};

use crate::rig::{Rig, Scope, contents, despite_outages, is_outage, next, summary};

in_each_scope!(
    readers_report_an_outage_and_carry_on_while_waits_sit_it_out,
    a_restart_leaves_no_gap,
);

async fn readers_report_an_outage_and_carry_on_while_waits_sit_it_out(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    let store = rig.store.clone().with_deadline(Duration::from_millis(400));
    let read = txn! { get "/k" as u32 };
    let (mut watch, mut follow) = (store.watch(read.clone()), store.follow(read.clone()));
    let mut cache = despite_outages!(store.cache(read.clone()));
    despite_outages!(watch.recv());
    despite_outages!(follow.recv());
    let [first, second] = [(); 2].map(|()| store.clone());
    let mut wait =
        tokio::spawn(async move { first.wait(txn! { if "/go" exists => get "/go" }).await });
    let mut stm = tokio::spawn(async move {
        second
            .stm_until(async |tx| tx.get::<u32>("/go").await)
            .await
    });
    rig.until_watches(4).await;

    rig.disconnect().await;
    rig.put("/k", 1).await;
    rig.put("/go", 7).await;
    let errors = within(async { tokio::join!(watch.recv(), follow.recv(), cache.changed()) }).await;
    let late = within(cache.sync()).await.unwrap_err();
    for error in [
        errors.0.unwrap_err(),
        errors.1.unwrap_err(),
        errors.2.unwrap_err(),
        late,
    ] {
        assert!(
            is_outage(&error) && error.outcome() == Outcome::NotExecuted,
            "{error}"
        );
    }
    assert!(waits(&mut wait).await && waits(&mut stm).await);

    rig.reconnect();
    assert_eq!(summary(&despite_outages!(watch.recv())), "/k=1");
    assert_eq!(despite_outages!(follow.recv()).unwrap().value, 1);
    assert_eq!(contents(&despite_outages!(cache.changed())), "/k=1");
    assert!(within(wait).await??.is_some());
    assert_eq!(within(stm).await??, 7);
    Ok(())
}

async fn a_restart_leaves_no_gap(scope: Scope) -> TestResult {
    let mut rig = Rig::start(scope).await;
    let mut watch = rig.store.watch(txn! { get "/k" as u32 });
    assert_eq!(next(&mut watch).await, "reset");
    rig.put("/k", 1).await;
    rig.server.restart().await;
    assert_eq!(support::value(&rig.writer, "/k").await.unwrap(), "1");
    rig.put("/k", 2).await;
    assert_eq!(next(&mut watch).await, "/k=1");
    assert_eq!(next(&mut watch).await, "/k=2");
    Ok(())
}
