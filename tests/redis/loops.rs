//! `update` and `stm`.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use support::{TestResult, assert_fails, race};
use txn_redis::{Error, ErrorKind, Outcome, Store, Tx, txn};

use crate::{behind_a_proxy, increment, redis, value};

/// Adds one to `a` by `update`, or to both `a` and `b` by `stm`.
async fn add(store: &Store, by_stm: bool) -> u32 {
    let both = async |tx: &mut Tx| {
        let a = increment(tx.get("a").await?);
        tx.put("b", increment(tx.get("b").await?));
        tx.put("a", a);
        Ok::<_, Error>(a)
    };
    if by_stm {
        store.stm(both).await
    } else {
        store.update("a", increment).await
    }
    .unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn thirty_two_tasks_lose_no_update_on_nine_connections() -> TestResult {
    let (server, conn) = redis().await;
    let before = server.info("total_connections_received").await;
    let store = Store::connect(server.url()).await?;
    let tasks = race(32, |task| {
        let store = store.clone();
        async move {
            let mut results = Vec::new();
            for _ in 0..20 {
                results.push(add(&store, task % 2 == 0).await);
            }
            results
        }
    });
    let mut results = tasks.await.concat();
    results.sort_unstable();
    assert_eq!(results, (1..=640).collect::<Vec<_>>());
    assert_eq!(value(&conn, "b").await.as_deref(), Some("320"));
    assert!(
        server.info("total_connections_received").await - before <= 9 + 1,
        "one is for asking"
    );
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_that_are_dropped_midway_harm_no_other() -> TestResult {
    let (server, conn) = redis().await;
    let store = Store::connect(server.url()).await?;
    let tasks = race(32, |task| {
        let store = store.clone();
        async move {
            let (mut rng, mut results) = (fastrand::Rng::with_seed(task as u64), Vec::new());
            for round in 0..20 {
                let mut call = std::pin::pin!(add(&store, task % 2 == 0));
                let mut polls = if round % 2 == 0 {
                    rng.u32(1..6)
                } else {
                    u32::MAX
                };
                let cut_short = std::future::poll_fn(|context| {
                    polls -= 1;
                    let poll = call.as_mut().poll(context).map(Some);
                    if polls == 0 && poll.is_pending() {
                        None.into()
                    } else {
                        poll
                    }
                });
                results.extend(cut_short.await);
            }
            results
        }
    });
    let tasks = tasks.await;
    let by_stm: usize = tasks.iter().step_by(2).map(Vec::len).sum();
    let mut results = tasks.concat();
    let finished = results.len();
    results.sort_unstable();
    results.dedup();
    assert!(
        results.len() == finished && (320..640).contains(&finished),
        "{finished} finished, {} distinct",
        results.len()
    );
    assert!((by_stm..=320).contains(&value(&conn, "b").await.unwrap().parse()?));
    assert!((finished..=640).contains(&value(&conn, "a").await.unwrap().parse()?));
    support::eventually("dropped calls' connections are closed", async || {
        server.info("connected_clients").await <= 9 + 2
    })
    .await;
    Ok(())
}

#[tokio::test]
async fn loops_keep_a_ttl_refuse_and_delete() -> TestResult {
    let (server, conn) = redis().await;
    let store = Store::connect(server.url()).await?;
    txn! { for key in ["a", "b"] { put key = 1 ttl Duration::from_secs(60) } }
        .commit(&conn)
        .await?;
    assert_eq!((add(&store, false).await, add(&store, true).await), (2, 3));
    assert!(server.run::<i64>("TTL a").await > 0 && server.run::<i64>("TTL b").await > 0);

    let refuse = |_: Option<u32>| Err(Error::new(ErrorKind::Other, Outcome::NotExecuted, "no"));
    assert_fails(
        store.try_update("a", refuse).await,
        ErrorKind::Other,
        Outcome::NotExecuted,
        "no",
    );
    assert_fails(
        store.update("a", |_: Option<bool>| true).await,
        ErrorKind::Decode,
        Outcome::NotExecuted,
        "`bool`",
    );
    assert_eq!(
        store
            .try_update("a", |_: Option<u32>| Ok::<_, Error>(None))
            .await?,
        None
    );
    let recreate = store.stm(async |tx| {
        tx.delete("b");
        assert_eq!(tx.get::<u8>("b").await?, None);
        tx.put("b", 7);
        tx.get::<u8>("b").await
    });
    assert_eq!(
        (
            recreate.await?,
            server.run::<i64>("TTL b").await,
            value(&conn, "a").await
        ),
        (Some(7), -1, None)
    );
    Ok(())
}

#[tokio::test]
async fn an_attempt_never_sees_a_mix_of_states_or_commits_after_losing_its_watch() -> TestResult {
    let (server, conn) = redis().await;
    let (proxy, store) = behind_a_proxy(&server).await;
    let made = AtomicUsize::new(0);
    let copy = store.stm(async |tx| {
        let a = tx.get::<usize>("a").await?;
        let attempt = made.fetch_add(1, Relaxed);
        let rival = async || {
            txn! { put "a" = attempt, put "b" = attempt }
                .commit(&conn.clone())
                .await
        };
        match attempt {
            0 => rival().await?,
            1 => {
                proxy.cut();
                rival().await?;
            }
            _ => {}
        }
        assert_eq!(tx.get("b").await?, a);
        if attempt == 3 {
            proxy.cut();
        }
        if matches!(attempt, 2 | 3) {
            rival().await?;
        }
        tx.put("copy", a.unwrap());
        Ok::<_, Error>(a)
    });
    assert_eq!((copy.await?, made.into_inner()), (Some(3), 5));
    Ok(())
}

#[tokio::test]
async fn an_attempt_that_gave_up_on_a_read_does_not_commit_unwatched() -> TestResult {
    let (server, conn) = redis().await;
    let (proxy, store) = behind_a_proxy(&server).await;
    let made = AtomicUsize::new(0);
    let add = store.stm(async |tx| {
        let a = tx.get("a").await?;
        if made.fetch_add(1, Relaxed) == 0 {
            proxy.silence("");
            assert!(support::waits(tx.get::<u32>("b")).await);
            proxy.resume();
            txn! { put "a" = 10 }.commit(&conn.clone()).await?;
        }
        tx.put("a", increment(a));
        Ok::<_, Error>(())
    });
    add.await?;
    assert_eq!(value(&conn, "a").await.as_deref(), Some("11"));
    Ok(())
}

#[tokio::test]
async fn a_call_that_only_read_leaves_no_watch_behind() -> TestResult {
    let (server, conn) = redis().await;
    let store = Store::connect(server.url()).await?;
    store.stm(async |tx| tx.get::<u8>("read").await).await?;
    txn! { put "read" = 1 }.commit(&conn).await?;
    server.take_calls().await;
    add(&store, true).await;
    assert_eq!(server.take_calls().await["exec"], 1);
    Ok(())
}

#[tokio::test]
async fn an_attempt_that_always_loses_ends_as_contended() -> TestResult {
    let (server, conn) = redis().await;
    let store = Store::connect(server.url())
        .await?
        .with_deadline(Duration::from_secs(2));
    let loser = store.stm(async |tx| {
        tx.put("a", increment(tx.get("a").await?));
        txn! { put "a" = 0 }.commit(&conn.clone()).await
    });
    assert_fails(
        loser.await,
        ErrorKind::Contended,
        Outcome::NotExecuted,
        " attempt",
    );
    Ok(())
}
