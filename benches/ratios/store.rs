//! `Store` on one hot key, against a hand-written read-then-CAS loop with as many tasks.

use std::time::{Duration, Instant};

use txn_runtime::etcd_client::{self, Client, Compare, CompareOp, TxnOp};
use txn_runtime::{Error, Store, txn};

use crate::{interleave, median, row};

const SPELL: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy)]
enum Way {
    ByHand,
    Counter,
    Update,
    Stm,
}

pub(crate) async fn run() {
    let (_etcd, client) = support::etcd().await;
    for (what, way, tasks, stores, goal) in [
        ("`Counter`, 1 task", Way::Counter, 1, 1, "≥ 1.4"),
        ("`Counter`, 64 tasks", Way::Counter, 64, 1, "≥ 300"),
        ("`update`, 64 tasks", Way::Update, 64, 1, "≥ 8"),
        ("`update`, 64 tasks on four stores", Way::Update, 64, 4, ""),
        (
            "`stm`, 64 tasks, none ending in `Contended`",
            Way::Stm,
            64,
            1,
            "≥ 4",
        ),
        ("`stm`, 64 tasks on four stores", Way::Stm, 64, 4, ""),
    ] {
        let mut shares = Vec::new();
        let figures = interleave(9, async |is_ours| {
            let (rate, share) = spell(
                &client,
                if is_ours { way } else { Way::ByHand },
                tasks,
                stores,
            )
            .await;
            shares.extend(is_ours.then_some(share));
            rate
        });
        row(what, goal, figures.await, "a second");
        if matches!(way, Way::Update) {
            println!(
                "| Its slowest task, against the mean | {} | {:.2} | |",
                if stores == 1 { "≥ 0.5" } else { "" },
                median(shares)
            );
        }
    }
}

/// Increments for a spell. Returns the rate, and the slowest task's share of the mean.
async fn spell(client: &Client, way: Way, tasks: usize, stores: usize) -> (f64, f64) {
    txn! { put "/n" = 0 }.commit(client).await.unwrap();
    let stores: Vec<_> = (0..stores).map(|_| Store::new(client.clone())).collect();
    let start = Instant::now();
    let counts = support::race(tasks, |task| {
        let (store, mut client) = (stores[task % stores.len()].clone(), client.clone());
        async move {
            let (counter, next) = (store.counter("/n"), |old: Option<u32>| old.unwrap_or(0) + 1);
            let mut count = 0_u32;
            while start.elapsed() < SPELL {
                let added = match way {
                    Way::ByHand => Ok::<_, Error>(try_by_hand(&mut client).await),
                    Way::Counter => counter.add(1).await.map(|_| true),
                    Way::Update => store.update("/n", next).await.map(|_| true),
                    Way::Stm => store
                        .stm(async |tx| tx.get("/n").await.map(|old| tx.put("/n", next(old))))
                        .await
                        .map(|()| true),
                };
                count += u32::from(added.unwrap());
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
