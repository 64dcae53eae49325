//! Waiting and watching, against etcd-client's raw watches.

use std::time::{Duration, Instant};

use tokio::time::sleep;
use txn_runtime::etcd_client::{self, Client, Compare, CompareOp, TxnOp, WatchOptions};
use txn_runtime::testing::MemoryKv;
use txn_runtime::{Store, txn};

use crate::spans::{SIZES, fill, scan};
use crate::{interleave, median, row};

#[derive(Clone, Copy, PartialEq)]
enum Arm {
    Reads,
    Writes,
}

pub(crate) async fn run() {
    let (etcd, client) = support::etcd().await;
    let (store, writer) = (Store::new(client.clone()), etcd.client().await.unwrap());
    for (what, arm) in [
        (
            "Time from a write until a `wait` that reads returns, against a raw watch and a transaction",
            Arm::Reads,
        ),
        ("The same for a `wait` that writes", Arm::Writes),
    ] {
        let figures = interleave(9, async |is_ours| {
            let mut times = Vec::new();
            for _ in 0..25 {
                times.push(wake_up(is_ours.then_some(&store), &client, &writer, arm).await);
            }
            median(times)
        });
        row(what, figures.await, "µs");
    }

    let figures = interleave(9, async |is_ours| {
        events(is_ours.then_some(&store), &client, &writer).await
    });
    row(
        "Events through `watch`, against a raw stream",
        figures.await,
        "a second",
    );

    let figures = interleave(5, async |is_large| {
        competing_waits(&store, etcd.endpoint(), if is_large { 100 } else { 10 }).await
    });
    row(
        "Requests for each of 100 competing `wait`s on one store, against 10",
        figures.await,
        "requests",
    );

    for size in SIZES {
        fill(&client, size).await;
    }
    let scans = interleave(3, async |is_large| {
        milliseconds(scan(&store, SIZES[usize::from(is_large)])).await
    });
    row(
        "Time to `scan` 500,000 keys, against 50,000",
        scans.await,
        "ms",
    );
    let fills = interleave(3, async |is_large| {
        let (start, count) = SIZES[usize::from(is_large)];
        let began = Instant::now();
        let cache = store.cache(txn! { get prefix start }).await.unwrap();
        let time = began.elapsed().as_secs_f64() * 1e3;
        assert_eq!(cache.snapshot().len(), count);
        time
    });
    row(
        "Time to fill a `cache` of 500,000 keys, against 50,000",
        fills.await,
        "ms",
    );
    cache_changes().await;
}

/// How many requests each of `count` tasks makes to take one key and give it back.
async fn competing_waits(store: &Store, endpoint: &str, count: usize) -> f64 {
    const TXNS: &str = r#"grpc_server_started_total{grpc_method="Txn""#;
    let before = support::server::metric(endpoint, TXNS).await;
    let take_and_give_back = |n| {
        let store = store.clone();
        async move {
            let take = txn! { if "/baton" absent => put "/baton" = n };
            store.wait(take).await.unwrap();
            txn! { delete "/baton" }.commit(&store).await.unwrap();
        }
    };
    support::race(count, take_and_give_back).await;
    (support::server::metric(endpoint, TXNS).await - before) as f64 / count as f64
}

async fn milliseconds(work: impl Future<Output = ()>) -> f64 {
    let began = Instant::now();
    work.await;
    began.elapsed().as_secs_f64() * 1e3
}

/// The microseconds from the start of a write until the waiter's transaction has returned.
async fn wake_up(store: Option<&Store>, client: &Client, writer: &Client, arm: Arm) -> f64 {
    txn! { delete "/go" }.commit(writer).await.unwrap();
    let waiter = async {
        match (store, arm) {
            (Some(store), Arm::Reads) => drop(
                store
                    .wait(txn! { if "/go" exists => get "/go" })
                    .await
                    .unwrap(),
            ),
            (Some(store), Arm::Writes) => store
                .wait(txn! { if "/go" exists => put "/woken" = 1 })
                .await
                .unwrap(),
            (None, _) => {
                let mut stream = client.watch_client().watch("/go", None).await.unwrap();
                while stream.message().await.unwrap().unwrap().events().is_empty() {}
                let op = if arm == Arm::Reads {
                    TxnOp::get("/go", None)
                } else {
                    TxnOp::put("/woken", "1", None)
                };
                let txn = etcd_client::Txn::new()
                    .when([Compare::version("/go", CompareOp::Greater, 0)])
                    .and_then([op]);
                assert!(client.kv_client().txn(txn).await.unwrap().succeeded());
            }
        }
        Instant::now()
    };
    let write = async {
        sleep(Duration::from_millis(10)).await;
        let sent = Instant::now();
        writer.kv_client().put("/go", "1", None).await.unwrap();
        sent
    };
    let (woken, sent) = tokio::join!(waiter, write);
    (woken - sent).as_secs_f64() * 1e6
}

/// Events a second, while another client writes 200 revisions of 100 keys as fast as it can.
async fn events(store: Option<&Store>, client: &Client, writer: &Client) -> f64 {
    const REVISIONS: usize = 200;
    const EVENTS: usize = 100 * REVISIONS;
    txn! { delete prefix "/e/" }.commit(writer).await.unwrap();
    let write = async {
        for _ in 0..REVISIONS {
            txn! { for n in 0..100 { put "/e/{n}" = [7_u8; 64] } }
                .commit(writer)
                .await
                .unwrap();
        }
    };
    let mut seen = 0;
    let time = match store {
        Some(store) => {
            let mut watch = store.watch(txn! { get prefix "/e/" });
            assert!(watch.recv().await.unwrap().reset);
            let read = async {
                while seen < EVENTS {
                    seen += watch.recv().await.unwrap().events.len();
                }
            };
            milliseconds(async { (_, _) = tokio::join!(read, write) }).await
        }
        None => {
            let mut watches = client.watch_client().max_decoding_message_size(usize::MAX);
            let mut stream = watches
                .watch("/e/", Some(WatchOptions::new().with_prefix()))
                .await
                .unwrap();
            assert!(stream.message().await.unwrap().unwrap().created());
            let read = async {
                while seen < EVENTS {
                    seen += stream.message().await.unwrap().unwrap().events().len();
                }
            };
            milliseconds(async { (_, _) = tokio::join!(read, write) }).await
        }
    };
    EVENTS as f64 / time * 1e3
}

/// On `MemoryKv`, so that no round trip hides the cache's own work.
async fn cache_changes() {
    const CHANGES: usize = 2000;
    let mut caches = Vec::new();
    for size in SIZES {
        let store = Store::new(MemoryKv::new());
        fill(&store, size).await;
        caches.push((
            store.cache(txn! { get prefix size.0 }).await.unwrap(),
            store,
            size,
        ));
    }
    let figures = interleave(9, async |is_large| {
        let (cache, store, (start, count)) = &mut caches[usize::from(is_large)];
        let mut held = vec![cache.snapshot()];
        let changes = async {
            for _ in 0..CHANGES {
                let n = fastrand::usize(..*count);
                txn! { put "{start..}{n:07}" = [8_u8; 64] }
                    .commit(&*store)
                    .await
                    .unwrap();
                held.push(cache.changed().await.unwrap());
            }
        };
        milliseconds(changes).await * 1e3 / CHANGES as f64
    });
    row(
        "Time of one change to a cache of 500,000 keys, against 50,000, with every snapshot held",
        figures.await,
        "µs",
    );
}
