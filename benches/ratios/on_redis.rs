//! The Redis dialect, against raw commands and a script written for the one job.

use std::sync::Arc;
use std::time::Instant;

use support::redis::TestRedis;
use support::redis_sentinel::with_replicas;
use txn_redis::redis::aio::MultiplexedConnection;
use txn_redis::{Destination, Store, redis, txn};

use crate::{Spell, interleave, row};

const BATCH: u32 = 100;

/// `if k value == old && f absent => put k = new; else => get k`
const SWAP: &str = "
    local stored = redis.call('GET', KEYS[1])
    if stored == ARGV[1] and not redis.call('GET', KEYS[2]) then
        redis.call('SET', KEYS[1], ARGV[2])
        return {1}
    end
    return {0, stored}";

/// The write of an `update` that has read `ARGV[1]`.
const UPDATE: &str = "
    if (redis.call('GET', KEYS[1]) or '0') ~= ARGV[1] then return 0 end
    redis.call('SET', KEYS[1], ARGV[2], 'KEEPTTL')
    return 1";

pub(crate) async fn run() {
    on_a_connection().await;
    on_a_store().await;
}

/// Commits on a store, which waits for the replicas that there are.
async fn on_a_store() {
    let ((alone, _), (primary, _replica)) = (with_replicas(0).await, with_replicas(1).await);
    let (conn, unreplicated) = (
        alone.conn().await,
        Store::connect(alone.url()).await.unwrap(),
    );
    let replicated = Store::connect(primary.url()).await.unwrap();
    for (tasks, label) in [(1, "1 task"), (64, "64 tasks")] {
        let figures = interleave(5, async |is_ours| {
            if is_ours {
                puts(tasks, &unreplicated).await
            } else {
                puts(tasks, &conn).await
            }
        });
        let what =
            format!("Redis commits on a store with no replica, against a connection, {label}");
        row(&what, figures.await, "a second");

        let figures = interleave(5, async |is_ours| {
            puts(tasks, if is_ours { &replicated } else { &unreplicated }).await
        });
        let what = format!("Redis commits on a store with one replica, against none, {label}");
        row(&what, figures.await, "a second");

        let figures = interleave(5, async |is_ours| {
            if is_ours {
                updates(tasks, &unreplicated).await
            } else {
                updates_by_hand(tasks, &conn).await
            }
        });
        let what = format!("Redis updates with no replica, against a get and a script, {label}");
        row(&what, figures.await, "a second");

        let figures = interleave(5, async |is_ours| {
            updates(tasks, if is_ours { &replicated } else { &unreplicated }).await
        });
        let what = format!("Redis updates with one replica, against none, {label}");
        row(&what, figures.await, "a second");
    }
}

/// The puts per second of `tasks` that each have a key.
async fn puts(tasks: usize, on: &(impl Destination + Clone + Send + Sync + 'static)) -> f64 {
    let on = on.clone();
    let put = move |task, round| {
        let on = on.clone();
        async move { txn! { put "put:{task}" = round }.commit(&on).await.unwrap() }
    };
    Spell::of(tasks, put).await.rate()
}

async fn updates(tasks: usize, store: &Store) -> f64 {
    let store = store.clone();
    let update = move |task, _| {
        let (store, key) = (store.clone(), format!("update:{task}"));
        async move {
            store
                .update(key, |old: Option<u64>| old.unwrap_or(0) + 1)
                .await
                .unwrap();
        }
    };
    Spell::of(tasks, update).await.rate()
}

async fn updates_by_hand(tasks: usize, conn: &MultiplexedConnection) -> f64 {
    let (conn, script) = (conn.clone(), Arc::new(redis::Script::new(UPDATE)));
    let update = move |task, _| {
        let (mut conn, script, key) = (conn.clone(), Arc::clone(&script), format!("update:{task}"));
        async move {
            let old: Option<u64> = redis::cmd("GET")
                .arg(&key)
                .query_async(&mut conn)
                .await
                .unwrap();
            let mut swap = script.key(&key);
            swap.arg(old.unwrap_or(0)).arg(old.unwrap_or(0) + 1);
            assert!(swap.invoke_async::<bool>(&mut conn).await.unwrap());
        }
    };
    Spell::of(tasks, update).await.rate()
}

async fn on_a_connection() {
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
                    .commit(&conn)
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
    txn! { put "k" = n }.commit(&conn).await.unwrap();
    let figures = interleave(601, async |is_ours| {
        let start = Instant::now();
        for _ in 0..BATCH {
            let swapped = if is_ours {
                let swap = txn! { if "k" value == n && "frozen" absent => put "k" = n + 1; else => get "k" as u32 };
                swap.commit(&conn).await.unwrap().succeeded()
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
