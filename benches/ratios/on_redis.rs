//! The Redis dialect, against raw commands and a script written for the one job.

use std::time::Instant;

use support::redis::TestRedis;
use txn_redis::{redis, txn};

use crate::{interleave, row};

const BATCH: u32 = 100;

/// `if k value == old && f absent => put k = new; else => get k`
const SWAP: &str = "
    local stored = redis.call('GET', KEYS[1])
    if stored == ARGV[1] and not redis.call('GET', KEYS[2]) then
        redis.call('SET', KEYS[1], ARGV[2])
        return {1}
    end
    return {0, stored}";

pub(crate) async fn run() {
    let server = TestRedis::start().await;
    let (mut conn, mut n) = (server.conn().await, 0_u32);
    let figures = interleave(601, async |is_ours| {
        let start = Instant::now();
        for _ in 0..BATCH {
            n += 1;
            // Each key is claimed twice, so half of the claims win.
            let key = format!("claim:{}", (n - 1) / 2);
            let holder: Option<String> = if is_ours {
                let claim = txn! { if key absent => put key = "me"; else => get key as String };
                claim
                    .commit(&mut conn)
                    .await
                    .unwrap()
                    .into_result()
                    .err()
                    .flatten()
            } else {
                redis::cmd("SET")
                    .arg(&key)
                    .arg("me")
                    .arg("NX")
                    .arg("GET")
                    .query_async(&mut conn)
                    .await
                    .unwrap()
            };
            assert_eq!(holder.is_some(), n % 2 == 0);
        }
        f64::from(BATCH) / start.elapsed().as_secs_f64()
    });
    row(
        "Redis claims per second, against `SET NX GET`",
        figures.await,
        "a second",
    );

    let script = redis::Script::new(SWAP);
    txn! { put "k" = n }.commit(&mut conn).await.unwrap();
    let figures = interleave(601, async |is_ours| {
        let start = Instant::now();
        for _ in 0..BATCH {
            let swapped = if is_ours {
                let swap = txn! { if "k" value == n && "frozen" absent => put "k" = n + 1; else => get "k" as u32 };
                swap.commit(&mut conn).await.unwrap().succeeded()
            } else {
                script
                    .key("k")
                    .key("frozen")
                    .arg(n)
                    .arg(n + 1)
                    .invoke_async::<Vec<u32>>(&mut conn)
                    .await
                    .unwrap()[0]
                    == 1
            };
            assert!(swapped);
            n += 1;
        }
        f64::from(BATCH) / start.elapsed().as_secs_f64()
    });
    row(
        "Redis scripted swaps per second, against a script",
        figures.await,
        "a second",
    );
}
