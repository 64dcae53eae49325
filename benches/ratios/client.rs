//! What one transaction costs in the client.

use std::hint::black_box;
use std::time::Instant;

use txn_runtime::{etcd_client, txn};

use crate::subjects::{by_hand, decode, ours, thousand_keys};
use crate::{interleave, row, seconds_each};

pub(crate) async fn run() {
    let hand_built = || 1e9 * seconds_each(20_000, || by_hand(black_box(7), black_box("v")));
    let lowered =
        || 1e9 * seconds_each(20_000, || ours(black_box(7), black_box("v")).into_request());
    let converted = || {
        1e9 * seconds_each(20_000, || {
            etcd_client::Txn::try_from(ours(black_box(7), black_box("v")))
        })
    };
    let figures = interleave(
        51,
        async |is_ours| if is_ours { lowered() } else { hand_built() },
    )
    .await;
    row(
        "Time to build and lower 2 compares and 3 ops",
        figures,
        "ns",
    );
    let figures = interleave(
        51,
        async |is_ours| if is_ours { converted() } else { hand_built() },
    )
    .await;
    row("The same, and on into etcd-client's type", figures, "ns");

    // Both sides hold as many ops at once. Otherwise only the larger pays for fresh pages of memory.
    let many = |ops: u32, times: u32| {
        let one = |_| {
            txn! { for n in 0..ops { put "/k/{n}" = n } }
                .into_request()
                .unwrap()
        };
        1e6 * seconds_each(3, || (0..times).map(one).collect::<Vec<_>>()) / f64::from(times)
    };
    for ops in [500, 5000] {
        let figures = interleave(21, async |is_large| {
            if is_large {
                many(10 * ops, 1)
            } else {
                many(ops, 10)
            }
        })
        .await;
        row(
            &format!(
                "Time to build and validate {} puts, against {ops}",
                10 * ops
            ),
            figures,
            "µs",
        );
    }

    let (_etcd, mut client) = support::etcd().await;
    let (reply, decoder) = thousand_keys(&client).await;
    let figures = interleave(101, async |is_ours| {
        let mut replies = vec![reply.clone(); 10];
        let mut next = || replies.pop().unwrap();
        1e6 * if is_ours {
            seconds_each(10, || decode(&decoder, next()))
        } else {
            seconds_each(10, || next().op_responses())
        }
    });
    row(
        "Time to read a 1,000-key reply, against `op_responses()`",
        figures.await,
        "µs",
    );

    let figures = interleave(401, async |is_ours| {
        let start = Instant::now();
        for _ in 0..10 {
            match is_ours {
                true => drop(ours(0, "v").commit(&client).await.unwrap()),
                false => drop(client.txn(by_hand(0, "v")).await.unwrap().op_responses()),
            }
        }
        10.0 / start.elapsed().as_secs_f64()
    });
    row("Commits per second", figures.await, "a second");
}
