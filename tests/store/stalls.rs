//! A hot key when etcd stalls, and when it cannot be reached.

use std::time::Duration;

use support::proxy::Proxy;
use support::server::Server;
use support::spy::Spy;
use support::{TestResult, assert_fails, etcd, race, signal, value};
use tokio::time::sleep;
use txn_runtime::ErrorKind::{Timeout, Unavailable};
use txn_runtime::Outcome::NotExecuted;
use txn_runtime::etcd_client::Client;
use txn_runtime::{Error, Store};

use crate::increment;

async fn add(store: Store, by_stm: bool) -> Result<(), Error> {
    if by_stm {
        store
            .stm(async |tx| tx.get("/n").await.map(|old| tx.put("/n", increment(old))))
            .await
    } else {
        store.update("/n", increment).await.map(drop)
    }
}

/// How many requests 100 calls take, on average, if etcd pauses while they are queued. All must succeed.
async fn requests_through_a_pause(by_stm: bool) -> usize {
    let server = Server::with_flags(&[]).await;
    let client = server.client().await;
    let spy = Spy::on(client.clone());
    let store = Store::from_kv(spy.clone())
        .with_timeout(Duration::from_secs(20))
        .with_deadline(Duration::from_secs(60));
    let pause = async {
        support::eventually("the queue moves", async || {
            value(&client, "/n").await.is_some()
        })
        .await;
        signal(server.process.id(), "STOP");
        sleep(Duration::from_millis(2200)).await;
        signal(server.process.id(), "CONT");
    };
    let calls = support::load(2000);
    let (results, ()) = tokio::join!(race(calls, |_| add(store.clone(), by_stm)), pause);
    assert_eq!(
        results.iter().filter(|result| result.is_ok()).count(),
        calls
    );
    assert_eq!(value(&client, "/n").await, Some(calls.to_string()));
    spy.take().len() * 100 / calls
}

#[tokio::test]
async fn queued_updates_come_through_a_pause_with_few_more_requests() {
    let requests = requests_through_a_pause(false).await;
    assert!(requests < 120, "{requests}");
}

#[tokio::test]
async fn queued_stm_calls_come_through_a_pause_with_few_more_requests() {
    // Each call reads once before it knows its keys, and then commits.
    let requests = requests_through_a_pause(true).await;
    assert!(requests < 230, "{requests}");
}

#[tokio::test]
async fn a_burst_of_stm_calls_keeps_its_order() {
    let (_etcd, client) = etcd().await;
    let spy = Spy::on(client);
    let store = Store::from_kv(spy.clone())
        .with_timeout(Duration::from_secs(60))
        .with_deadline(Duration::from_secs(80));
    let calls = support::load(4000);
    assert!(
        race(calls, |_| add(store.clone(), true))
            .await
            .iter()
            .all(Result::is_ok)
    );
    let requests = spy.take().len();
    assert!(requests < calls * 23 / 10, "{requests}");
}

#[tokio::test]
async fn calls_that_queue_through_an_outage_report_the_outage() -> TestResult {
    let (etcd, _) = etcd().await;
    let proxy = Proxy::before(etcd.endpoint()).await;
    let client = Client::connect([proxy.endpoint()], None).await?;
    let store = Store::new(client).with_deadline(Duration::from_millis(500));

    proxy.silence("");
    for result in race(20, |_| add(store.clone(), false)).await {
        assert_fails(result, Timeout, NotExecuted, "no reply");
    }
    drop(proxy);
    sleep(Duration::from_millis(100)).await;
    for result in race(20, |_| add(store.clone(), false)).await {
        assert_fails(result, Unavailable, NotExecuted, "connect");
    }
    Ok(())
}
