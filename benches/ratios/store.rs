//! `Store` on one hot key, against a hand-written read-then-CAS loop with as many tasks.

use std::time::{Duration, Instant};

use txn_runtime::etcd_client::{self, Client, Compare, CompareOp, TxnOp};
use txn_runtime::{Error, Store, txn};

use crate::{SPELL, interleave, median, row};

#[derive(Clone, Copy)]
enum Way {
    ByHand,
    /// By hand, with a random pause after each conflict, whose limit doubles from 1 ms to 128 ms.
    WithBackoff,
    Counter,
    Update,
    BatchedUpdate,
    Stm,
}

pub(crate) async fn run() {
    let (_etcd, client) = support::etcd().await;
    for (what, [ours, theirs], tasks, stores) in [
        (
            "`Counter`, 1 task, against a read-then-CAS loop",
            [Way::Counter, Way::ByHand],
            1,
            1,
        ),
        (
            "`Counter`, 64 tasks, against the same",
            [Way::Counter, Way::ByHand],
            64,
            1,
        ),
        (
            "`update`, 64 tasks, against the same",
            [Way::Update, Way::ByHand],
            64,
            1,
        ),
        (
            "`update`, 64 tasks on four stores, against the same",
            [Way::Update, Way::ByHand],
            64,
            4,
        ),
        (
            "`stm`, 64 tasks, against the same",
            [Way::Stm, Way::ByHand],
            64,
            1,
        ),
        (
            "`stm`, 64 tasks on four stores, against the same",
            [Way::Stm, Way::ByHand],
            64,
            4,
        ),
        (
            "Batched `update`, 64 tasks, against the same",
            [Way::BatchedUpdate, Way::ByHand],
            64,
            1,
        ),
        (
            "Batched `update`, 64 tasks, against a loop that backs off",
            [Way::BatchedUpdate, Way::WithBackoff],
            64,
            1,
        ),
    ] {
        let mut shares = Vec::new();
        let figures = interleave(7, async |is_ours| {
            let (rate, share) =
                spell(&client, if is_ours { ours } else { theirs }, tasks, stores).await;
            shares.extend(is_ours.then_some(share));
            rate
        });
        row(what, figures.await, "a second");
        if matches!(
            (ours, theirs),
            (Way::Update | Way::BatchedUpdate, Way::ByHand)
        ) {
            println!(
                "| Its slowest task, against the mean | {:.2} | |",
                median(shares)
            );
        }
    }
}

/// Increments for a spell. Returns the rate, and the slowest task's share of the mean.
async fn spell(client: &Client, way: Way, tasks: usize, stores: usize) -> (f64, f64) {
    txn! { put "/n" = 0 }.commit(client).await.unwrap();
    let stores: Vec<_> = (0..stores)
        .map(|_| Store::new(client.clone()))
        .map(|store| {
            if matches!(way, Way::BatchedUpdate) {
                store.with_batching()
            } else {
                store
            }
        })
        .collect();
    let start = Instant::now();
    let counts = support::race(tasks, |task| {
        let (store, mut client) = (stores[task % stores.len()].clone(), client.clone());
        async move {
            let (counter, next) = (store.counter("/n"), |old: Option<u32>| old.unwrap_or(0) + 1);
            let (mut count, mut conflicts) = (0_u32, 0);
            while start.elapsed() < SPELL {
                let added = match way {
                    Way::ByHand | Way::WithBackoff => {
                        Ok::<_, Error>(try_by_hand(&mut client).await)
                    }
                    Way::Counter => counter.add(1).await.map(|_| true),
                    Way::Update | Way::BatchedUpdate => {
                        store.update("/n", next).await.map(|_| true)
                    }
                    Way::Stm => store
                        .stm(async |tx| tx.get("/n").await.map(|old| tx.put("/n", next(old))))
                        .await
                        .map(|()| true),
                };
                let added = added.unwrap();
                count += u32::from(added);
                if matches!(way, Way::WithBackoff) && !added {
                    let pause =
                        Duration::from_millis(1 << conflicts.min(7)).mul_f64(fastrand::f64());
                    tokio::time::sleep(pause.min(SPELL.saturating_sub(start.elapsed()))).await;
                }
                conflicts = if added { 0 } else { conflicts + 1 };
            }
            count
        }
    });
    let counts = counts.await;
    let (seconds, total) = (start.elapsed().as_secs_f64(), counts.iter().sum::<u32>());
    assert_eq!(support::value(client, "/n").await, Some(total.to_string()));
    (
        f64::from(total) / seconds,
        f64::from(*counts.iter().min().unwrap()) * tasks as f64 / f64::from(total),
    )
}

async fn try_by_hand(client: &mut Client) -> bool {
    let read = client.get("/n", None).await.unwrap();
    let old = &read.kvs()[0];
    let new = old.value_str().unwrap().parse::<u32>().unwrap() + 1;
    let swap = etcd_client::Txn::new()
        .when([Compare::mod_revision(
            "/n",
            CompareOp::Equal,
            old.mod_revision(),
        )])
        .and_then([TxnOp::put("/n", new.to_string(), None)]);
    client.txn(swap).await.unwrap().succeeded()
}
