//! `update` and `try_update`.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use support::spy::Spy;
use support::{TestResult, assert_fails, entry, etcd, eventually, lease, race, value, within};
use txn_runtime::etcd_client::Client;
use txn_runtime::wire::{Request, Response};
use txn_runtime::{Error, ErrorKind, Kv, Outcome, Store, txn};

use crate::{Refusal, increment, is_idle, stores};

#[tokio::test(flavor = "multi_thread")]
async fn no_update_is_lost_on_one_store_or_four() {
    let (_etcd, client) = etcd().await;
    for (key, stores) in [("/one", stores(&client, 1)), ("/four", stores(&client, 4))] {
        let tasks = race(64, |task| {
            let store = stores[task % stores.len()].clone();
            async move {
                let (step, mut results) = (String::from("borrowed"), Vec::new());
                for _ in 0..8 {
                    results.push(
                        store
                            .update(key, |old| increment(old) + u32::from(step.is_empty()))
                            .await
                            .unwrap(),
                    );
                }
                results
            }
        });
        let mut results = tasks.await.concat();
        results.sort_unstable();
        assert_eq!(results, (1..=512).collect::<Vec<_>>());
        assert!(stores.iter().all(is_idle));
    }
}

/// Every task keeps the key hot until the last has had its share, so a starved one would hit its deadline.
#[tokio::test(flavor = "multi_thread")]
async fn no_task_starves_while_others_keep_the_key_hot() {
    let (_etcd, client) = etcd().await;
    let stores = stores(&client, 4);
    for recipe in ["update", "add", "stm"] {
        let hungry = Arc::new(AtomicUsize::new(64));
        let shares = race(64, |task| {
            let (store, hungry) = (stores[task % 4].clone(), Arc::clone(&hungry));
            async move {
                let mut share = 0;
                for round in (1..=20_000).take_while(|_| hungry.load(Relaxed) > 0) {
                    let step = async |tx: &mut txn_runtime::Tx| {
                        tx.put(recipe, increment(tx.get(recipe).await?));
                        Ok::<_, Error>(())
                    };
                    match recipe {
                        "update" => store.update(recipe, increment).await.map(drop),
                        "add" => store.counter(recipe).add(1).await.map(drop),
                        _ => store.stm(step).await,
                    }
                    .unwrap();
                    hungry.fetch_sub(usize::from(round == 3), Relaxed);
                    share = round;
                }
                share
            }
        })
        .await;
        let most = shares.iter().max().copied();
        assert!(
            most < Some(20_000),
            "some task waited until the others had stopped: {shares:?}"
        );
        assert_eq!(
            value(&client, recipe).await,
            Some(shares.iter().sum::<u32>().to_string())
        );
    }
}

#[tokio::test]
async fn calls_on_one_store_queue_instead_of_colliding() {
    let (_etcd, client) = etcd().await;
    let spy = Spy::on(client);
    let store = Store::from_kv(spy.clone());
    let results = race(20, |_| {
        let store = store.clone();
        async move { store.update("/k", increment).await.unwrap() }
    });
    assert_eq!(results.await, (1..=20).collect::<Vec<_>>());
    assert_eq!(spy.take().len(), 21, "one read, then one swap each");
}

#[tokio::test]
async fn try_update_creates_keeps_the_lease_refuses_and_deletes() -> TestResult {
    let (_etcd, client) = etcd().await;
    let (store, id) = (Store::new(client.clone()), lease(&client).await);
    assert_eq!(
        store
            .try_update("/k", |old| Ok::<_, Error>(Some(increment(old))))
            .await?,
        Some(1)
    );
    txn! { put "/k" keep value lease id }.commit(&store).await?;
    assert_eq!(store.update("/k", increment).await?, 2);
    assert_eq!(entry(&store, "/k").await.unwrap().lease, Some(id.into()));

    let refused = store
        .try_update("/k", |_: Option<u32>| Err(Refusal::Ours("no")))
        .await;
    assert!(matches!(refused, Err(Refusal::Ours("no"))));
    let Err(Refusal::Store(undecodable)) =
        store.try_update("/k", |old: Option<bool>| Ok(old)).await
    else {
        panic!()
    };
    assert_fails(
        Err::<(), _>(undecodable),
        ErrorKind::Decode,
        Outcome::NotExecuted,
        "\"/k\"",
    );
    assert_eq!(value(&store, "/k").await.as_deref(), Some("2"));

    assert_eq!(
        store
            .try_update("/k", |_: Option<u32>| Ok::<_, Error>(None))
            .await?,
        None
    );
    assert_eq!(value(&store, "/k").await, None);
    Ok(())
}

/// After each write that passes through, a rival puts 100, for as long as the flag says.
struct Rival {
    client: Client,
    once: Option<AtomicBool>,
}

impl Kv for Rival {
    async fn execute(&self, request: Request) -> Result<Response, Error> {
        let swaps = !request.compare.is_empty();
        let response = self.client.execute(request).await;
        if self
            .once
            .as_ref()
            .is_none_or(|due| swaps && due.swap(false, Relaxed))
        {
            txn! { put "/k" = 100 }.commit(&self.client).await?;
        }
        response
    }
}

#[tokio::test]
async fn a_closures_error_counts_only_on_a_fresh_value() {
    let (_etcd, client) = etcd().await;
    let store = Store::from_kv(Rival {
        client,
        once: Some(true.into()),
    });
    let mut seen = Vec::new();
    let withdraw = store.try_update("/k", |old: Option<u32>| {
        seen.push(old);
        old.unwrap()
            .checked_sub(50)
            .map(Some)
            .ok_or(Refusal::Ours("too little"))
    });
    let (first, second) = tokio::join!(store.update("/k", increment), withdraw);
    assert_eq!(
        (first.unwrap(), second.unwrap(), seen),
        (1, Some(50), vec![Some(1), Some(100)])
    );
}

#[tokio::test]
async fn a_loop_that_always_loses_ends_as_contended() {
    let (_etcd, client) = etcd().await;
    let store =
        Store::from_kv(Rival { client, once: None }).with_deadline(Duration::from_millis(300));
    let stm = store.stm(async |tx| {
        tx.put("/k", increment(tx.get("/k").await?));
        Ok(())
    });
    for result in [
        store.update("/k", increment).await.map(drop),
        store.counter("/k").add(1).await.map(drop),
        stm.await,
    ] {
        assert_fails(
            result,
            ErrorKind::Contended,
            Outcome::NotExecuted,
            " attempt",
        );
    }
    assert_eq!(value(&store, "/k").await.as_deref(), Some("100"));
}

#[tokio::test]
async fn a_dropped_panicking_or_forgotten_caller_stalls_nobody() -> TestResult {
    let (_etcd, client) = etcd().await;
    let store = Store::new(client);
    let spawn = |change: fn(Option<u32>) -> u32| {
        let store = store.clone();
        tokio::spawn(async move { store.update("/k", change).await })
    };
    let (dropped, panicking, queued) = (
        spawn(|_| 0),
        spawn(|_| std::panic::resume_unwind(Box::new(()))),
        spawn(increment),
    );
    tokio::task::yield_now().await;
    dropped.abort();
    assert!(panicking.await.unwrap_err().is_panic());
    assert_eq!(within(queued).await??, 1);
    {
        let mut forgotten = pin!(store.update("/k", increment));
        tokio::select! { biased; _ = &mut forgotten => panic!("it needs a reply"), () = async {} => {} }
        assert_eq!(within(store.update("/k", increment)).await?, 2);
    }
    eventually("the queues are freed", async || is_idle(&store)).await;
    Ok(())
}

#[tokio::test]
async fn the_longest_and_shortest_limits_work() -> TestResult {
    let (_etcd, client) = etcd().await;
    let patient = Store::new(client)
        .with_timeout(Duration::MAX)
        .with_deadline(Duration::MAX)
        .with_exactly_once("/once/");
    assert_eq!(
        (
            patient.update("/k", increment).await?,
            patient.counter("/k").add(1).await?
        ),
        (1, 2)
    );
    let hasty = Store::new(txn_runtime::testing::MemoryKv::new()).with_deadline(Duration::ZERO);
    assert_eq!(
        (
            hasty.update("/k", increment).await?,
            hasty.counter("/k").add(1).await?
        ),
        (1, 2)
    );
    Ok(())
}
