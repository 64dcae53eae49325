//! Guarded puts of different keys, with and without batching.

use txn_runtime::etcd_client::{self, Client, Compare, CompareOp, TxnOp};
use txn_runtime::{Store, txn};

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
