//! On a throw-away Redis: get-then-set loses updates. A compare-and-swap, an STM and a lock do not.

use std::time::Duration;

use support::redis::TestRedis;
use tokio::task::JoinSet;
use txn_redis::Branch::{Else, Then};
use txn_redis::redis::AsyncCommands;
use txn_redis::redis::aio::MultiplexedConnection;
use txn_redis::{BoxError, Error, Store, txn};

const TASKS: u32 = 50;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let server = TestRedis::start().await;
    let (conn, store) = (server.conn().await, Store::connect(server.url()).await?);
    for way in ["get then set", "txn!", "update", "stm", "lock"] {
        let mut tasks = JoinSet::new();
        for _ in 0..TASKS {
            tasks.spawn(add_one(way, conn.clone(), store.clone()));
        }
        tasks
            .join_all()
            .await
            .into_iter()
            .collect::<Result<(), BoxError>>()?;
        let total = txn! { get way as u32 }.commit(&conn).await?.unwrap_or(0);
        println!("{way:>12}: {total} of {TASKS} increments survived");
    }
    Ok(())
}

/// Adds one to the key that is named for the way.
async fn add_one(key: &str, mut conn: MultiplexedConnection, store: Store) -> Result<(), BoxError> {
    let next = |old: Option<u32>| old.unwrap_or(0) + 1;
    match key {
        // The race: another task writes between our two commands.
        "get then set" => {
            let old = conn.get(key).await?;
            conn.set::<_, _, ()>(key, next(old)).await?;
        }
        // A compare-and-swap. An attempt fails only when another task's has gone through.
        "txn!" => {
            let mut seen = None;
            for _ in 0..TASKS {
                let swap = txn! {
                    if match seen { Some(n) => { key value == n }, None => { key absent } } => put key = next(seen);
                    else => get key as u32
                };
                match swap.commit(&conn).await? {
                    Then(()) => break,
                    Else(now) => seen = now,
                }
            }
        }
        // That loop, ready made.
        "update" => drop(store.update(key, next).await?),
        // `WATCH` and `MULTI`, for any number of keys.
        "stm" => {
            let add = store.stm(async |tx| {
                tx.put(key, next(tx.get(key).await?));
                Ok::<_, Error>(())
            });
            add.await?;
        }
        // A lock, for work that must not be repeated.
        _ => {
            let guard = store.lock("mutex", Duration::from_secs(10)).await?;
            let old = conn.get(key).await?;
            let write = txn! { if guard.held() => put key = next(old) }
                .commit(&conn)
                .await?;
            write.into_result().map_err(|()| "the lock was lost")?;
            guard.unlock().await?;
        }
    }
    Ok(())
}
