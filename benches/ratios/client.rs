//! What one transaction costs in the client.

use std::time::Instant;

use txn_runtime::txn;

use crate::subjects::{by_hand, decode, ours, thousand_keys};
use crate::{interleave, row, seconds_each};

pub(crate) async fn run() {
    // Both sides hold as many ops at once. Otherwise only the larger pays for fresh pages of memory.
    let many = |ops: u32, times: u32| {
        let one = |_| {
            txn! { for n in 0..ops { put "/k/{n}" = n } }
                .into_request()
                .unwrap()
        };
        1e6 * seconds_each(3, || (0..times).map(one).collect::<Vec<_>>()) / f64::from(times)
    };
    let figures = interleave(21, async |is_large| match is_large {
        true => many(50_000, 1),
        false => many(5_000, 10),
    });
    let what = "Time to build 50,000 puts, against 5,000";
    row(what, figures.await, "µs");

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
