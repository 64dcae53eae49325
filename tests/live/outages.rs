//! A server that is out of reach for longer than the store's deadline, or restarts.

use std::time::Duration;

use support::{TestResult, waits, within};
use txn_runtime::{Outcome, txn};

use crate::rig::{Rig, Scope, contents, despite_outages, is_outage, next, put, summary};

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

#[tokio::test]
async fn a_stream_through_grpc_proxy_is_not_given_up() -> TestResult {
    let server = support::server::Server::with_flags(&[]).await;
    let (_grpc_proxy, _, address) = server.grpc_proxy(&[]).await;
    let counting = support::proxy::Proxy::before(&address).await;
    let client = txn_runtime::etcd_client::Client::connect([counting.endpoint()], None).await?;
    let timeout = Duration::from_secs(1);
    let store = txn_runtime::Store::new(client).with_timeout(timeout);
    // The stream's checks read the key of its oldest watch.
    let mut oldest = store.watch(txn! { get "/oldest" as u32 });
    assert_eq!(next(&mut oldest).await, "reset");
    let mut watch = store.watch(txn! { get "/watched" as u32 });
    assert_eq!(next(&mut watch).await, "reset");
    put(&store, "/unwatched", 1).await;
    counting.take_requests("/watched");
    assert!(
        tokio::time::timeout(3 * timeout, watch.recv())
            .await
            .is_err()
    );
    assert_eq!(counting.take_requests("/watched"), 0);
    put(&store, "/watched", 2).await;
    assert_eq!(next(&mut watch).await, "/watched=2");
    Ok(())
}

#[tokio::test]
async fn a_key_that_is_too_long_to_watch_is_refused_and_breaks_no_stream() -> TestResult {
    let rig = Rig::start(Scope::Root).await;
    let (store, key) = (
        rig.store.with_deadline(Duration::from_secs(2)),
        vec![b'k'; 3 << 20],
    );
    let refused = store.watch(txn! { get key }).recv().await;
    support::assert_fails(
        refused,
        txn_runtime::ErrorKind::TooLarge,
        Outcome::NotExecuted,
        "to watch",
    );
    assert_eq!(rig.proxy.take_requests(""), 0);
    Ok(())
}
