//! Guarded puts, reads and `stm` on different keys, with batching and by hand.

use txn_runtime::etcd_client::{self, Client, Compare, CompareOp, TxnOp};
use txn_runtime::{Error, Store, txn};

use crate::{Spell, interleave, row};

#[derive(Clone, Copy)]
enum Way {
    ByHand,
    Unbatched,
    Batched,
}

pub(crate) async fn run() {
    let (_etcd, client) = support::etcd().await;
    for (what, theirs, tasks, holds_every) in [
        (
            "Batched guarded puts, 64 tasks, against the same by hand",
            Way::ByHand,
            64,
            1,
        ),
        (
            "The same, when nine conditions in ten fail",
            Way::ByHand,
            64,
            10,
        ),
        (
            "Batched guarded puts, 1 task, against unbatched",
            Way::Unbatched,
            1,
            1,
        ),
    ] {
        let figures = interleave(9, async |is_ours| {
            spell(
                &client,
                if is_ours { Way::Batched } else { theirs },
                tasks,
                holds_every,
            )
            .await
        });
        row(what, figures.await, "a second");
    }
    for (what, tasks) in [
        (
            "Batched reads of single keys, 64 tasks, against plain `get`s",
            64,
        ),
        ("The same, 1 task", 1),
    ] {
        let figures = interleave(9, async |is_ours| reads(&client, is_ours, tasks).await);
        row(what, figures.await, "a second");
    }
    let figures = interleave(9, async |is_ours| increments(&client, is_ours).await);
    row(
        "Batched `stm` on different keys, 64 tasks, against a read and a guarded put by hand",
        figures.await,
        "a second",
    );
}

/// Each task writes its own key, under a guard on its version that is right once in `holds_every` rounds.
async fn spell(client: &Client, way: Way, tasks: usize, holds_every: u32) -> f64 {
    txn! { delete prefix "/k/" }.commit(client).await.unwrap();
    let (store, client) = (Store::new(client.clone()), client.kv_client());
    let store = if matches!(way, Way::Batched) {
        store.with_batching()
    } else {
        store
    };
    let step = move |task, round: u32| {
        let (store, mut client) = (store.clone(), client.clone());
        async move {
            let holds = round.is_multiple_of(holds_every);
            let (key, version) = (
                format!("/k/{task}"),
                if holds {
                    i64::from(round / holds_every)
                } else {
                    -1
                },
            );
            let held = match way {
                Way::ByHand => {
                    let put = etcd_client::Txn::new()
                        .when([Compare::version(key.as_str(), CompareOp::Equal, version)])
                        .and_then([TxnOp::put(key, "value", None)]);
                    client.txn(put).await.unwrap().succeeded()
                }
                _ => txn! { if key version == version => put key = "value" }
                    .commit(&store)
                    .await
                    .unwrap()
                    .succeeded(),
            };
            assert_eq!(held, holds);
        }
    };
    Spell::of(tasks, step).await.rate()
}

/// Each task reads its own key, and takes its value as text.
async fn reads(client: &Client, is_ours: bool, tasks: usize) -> f64 {
    txn! { for task in 0..tasks { put "/k/{task}" = "value" } }
        .commit(client)
        .await
        .unwrap();
    let (store, client) = (
        Store::new(client.clone()).with_batching(),
        client.kv_client(),
    );
    let step = move |task, _| {
        let (store, mut client, key) = (store.clone(), client.clone(), format!("/k/{task}"));
        async move {
            if is_ours {
                let entry = txn! { get key as String }.commit(&store).await.unwrap();
                assert_eq!(entry.unwrap().value, "value");
            } else {
                let reply = client.get(key, None).await.unwrap();
                assert_eq!(reply.kvs()[0].value_str().unwrap(), "value");
            }
        }
    };
    Spell::of(tasks, step).await.rate()
}

/// Each of 64 tasks adds one to its own key, so neither side ever has a conflict.
async fn increments(client: &Client, is_ours: bool) -> f64 {
    txn! { for task in 0..64 { put "/k/{task}" = 0 } }
        .commit(client)
        .await
        .unwrap();
    let (store, client) = (
        Store::new(client.clone()).with_batching(),
        client.kv_client(),
    );
    let step = move |task, round: u32| {
        let (store, mut client, key) = (store.clone(), client.clone(), format!("/k/{task}"));
        async move {
            let old = if is_ours {
                let increment = store.stm(async move |tx| {
                    let old: u32 = tx.get(&key).await?.unwrap();
                    tx.put(&key, old + 1);
                    Ok::<_, Error>(old)
                });
                increment.await.unwrap()
            } else {
                let reply = client.get(key.as_str(), None).await.unwrap();
                let entry = &reply.kvs()[0];
                let old: u32 = entry.value_str().unwrap().parse().unwrap();
                let put = etcd_client::Txn::new()
                    .when([Compare::mod_revision(
                        key.as_str(),
                        CompareOp::Equal,
                        entry.mod_revision(),
                    )])
                    .and_then([TxnOp::put(key, (old + 1).to_string(), None)]);
                assert!(client.txn(put).await.unwrap().succeeded());
                old
            };
            assert_eq!(old, round);
        }
    };
    Spell::of(64, step).await.rate()
}
