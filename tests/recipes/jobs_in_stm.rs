//! `tx.run` and `tx.ack`.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use support::{TestResult, assert_fails, assert_invalid, count, entry, value};
use tokio::sync::Notify;
use txn_runtime::ErrorKind::{Fenced, TooLarge, TooManyOps, Unavailable};
use txn_runtime::Outcome::{NotExecuted, Unknown};
use txn_runtime::testing::MemoryKv;
use txn_runtime::{Error, Store, Tx, txn};

use crate::jobs::{HOUR, drain, listed, stats};
use crate::{TTL, World};

on_both_back_ends!(
    only_the_attempt_that_commits_enqueues_and_acknowledges,
    reads_see_the_writes_of_run,
    what_run_cannot_add_fails_the_call,
    an_ack_of_a_lost_claim_is_fenced_and_writes_nothing,
    a_worker_goes_by_whether_the_attempt_committed,
    an_attempt_that_is_too_large_is_told_so_in_its_own_terms,
);

async fn only_the_attempt_that_commits_enqueues_and_acknowledges(world: World) -> TestResult {
    let (root, session) = (world.store(), world.session().await);
    let queue = root.namespace("/a").queue::<u32>("/q");
    for (total, store) in [
        (1, root.clone()),
        (2, root.clone().with_exactly_once("/once/")),
    ] {
        queue.job(&0).id("tick").push().await?;
        let (job, attempts) = (queue.claim(&session).await?, AtomicUsize::new(0));
        let other = store.with_batching().namespace("/b");
        let step = other.stm(async |tx| {
            let seen: u32 = tx.get("/total").await?.unwrap_or(0);
            if attempts.fetch_add(1, SeqCst) == 0 {
                txn! { put "/b/total" = total }.commit(&root).await?;
            }
            tx.run(queue.job(&seen).id("tick").enqueue());
            tx.ack(&job);
            tx.run(queue.enqueue(&(10 + seen)));
            Ok::<_, Error>(())
        });
        step.await?;
        assert_eq!(attempts.into_inner(), 2);
        job.lost().await;
        assert_eq!(drain(&queue, &session).await?, [total, 10 + total]);
        assert_eq!(count(&root, "/a/").await, 0);
    }
    Ok(())
}

async fn reads_see_the_writes_of_run(world: World) -> TestResult {
    let store = world.store().namespace("/app");
    txn! { for n in 1..=4 { put "/k/{n}" = n } }
        .commit(&store)
        .await?;
    let write = store.stm(async |tx| {
        tx.run(txn! { put "/k/0" = 0 ttl HOUR, put "/k/1" = 10, delete range "/k/2".."/k/4" });
        assert_eq!(
            (tx.get("/k/1").await?, tx.get::<u32>("/k/2").await?),
            (Some(10), None)
        );
        tx.get_prefix::<u32>("/k/").await
    });
    let seen = write.await?;
    let stored = txn! { get prefix "/k/" as u32 }.commit(&store).await?;
    assert_eq!(
        seen,
        Vec::from_iter(stored.into_iter().map(|entry| (entry.key, entry.value)))
    );
    assert_eq!(
        Vec::from_iter(seen.iter().map(|(_, value)| *value)),
        [0, 10, 4]
    );
    assert!(
        entry(world.store(), "/app/k/0")
            .await
            .unwrap()
            .lease
            .is_some()
    );
    Ok(())
}

async fn what_run_cannot_add_fails_the_call(world: World) -> TestResult {
    let store = world.store();
    let queue = store.queue::<u32>("/q");
    let with_id = || queue.job(&0).id("a").enqueue();
    for (second, words) in [
        (txn! { put "/k" = 2 }, "put twice"),
        (with_id(), "enqueued twice"),
        (queue.job(&0).id("").enqueue(), "id of a job is empty"),
    ] {
        let both = store.stm(async |tx| {
            tx.put("/k", 1);
            tx.run(with_id());
            tx.run(second.clone());
            Ok(())
        });
        assert_invalid(both.await, words);
    }
    assert_eq!(count(&store, "/").await, 0);
    Ok(())
}

async fn an_ack_of_a_lost_claim_is_fenced_and_writes_nothing(world: World) -> TestResult {
    let (store, session) = (world.store(), world.session().await);
    let queue = store.queue::<u32>("/q");
    queue.push(&7).await?;
    let job = queue.claim(&session).await?;
    world.revoke(session.id()).await;
    let step = store.stm(async |tx| {
        tx.put("/effect", 1);
        tx.ack(&job);
        Ok(())
    });
    assert_fails(step.await, Fenced, NotExecuted, "the claim on the job");
    assert_eq!(
        (value(&store, "/effect").await, queue.len().await?),
        (None, 1)
    );
    Ok(())
}

async fn a_worker_goes_by_whether_the_attempt_committed(world: World) -> TestResult {
    let store = world.store();
    let queue = store.queue::<u32>("/q").with_backoff(HOUR, HOUR);
    queue.push(&0).await?;
    queue.push(&1).await?;
    let last = Notify::new();
    let run = queue.worker().until(last.notified()).run(async |job| {
        let commits = job.value()? == 1;
        if commits {
            last.notify_one();
        }
        let step = store.stm(async |tx| -> TestResult {
            tx.ack(job);
            commits
                .then_some(())
                .ok_or("it has changed its mind".into())
        });
        assert_eq!(step.await.is_ok(), commits);
        tokio::time::sleep(Duration::from_millis(100)).await;
        txn! { put "/ended/{commits}" = "" }.commit(&store).await
    });
    run.await?;
    assert_eq!(
        (stats(&queue).await, count(&store, "/ended/").await),
        ([0, 1, 0, 0], 2)
    );
    let reason = listed(&queue).await.remove(0).reason.unwrap();
    assert_eq!(reason, "the handler's last `tx.ack` left the job claimed");
    Ok(())
}

async fn an_attempt_that_is_too_large_is_told_so_in_its_own_terms(world: World) -> TestResult {
    let store = world.store();
    let fill = txn! { for n in 0..200 { put "/k/{n}" = n } };
    fill.packed().commit(&store).await?;
    let reads = store.stm(async |tx: &mut Tx| {
        let all = tx.get_prefix::<u32>("/k/").await?;
        tx.put("/count", all.len());
        Ok::<_, Error>(())
    });
    let writes = async |keys: usize, bytes: usize| {
        let write = store.stm(async |tx: &mut Tx| {
            (0..keys).for_each(|n| tx.put(format!("/new/{n}"), vec![0_u8; bytes]));
            Ok::<_, Error>(())
        });
        write.await
    };
    for (result, kind, words) in [
        (
            reads.await,
            TooManyOps,
            "read 200 keys and written 1; the limit is etcd's --max-txn-ops",
        ),
        (
            writes(200, 1).await,
            TooManyOps,
            "read 0 keys and written 200",
        ),
        (writes(2, 900_000).await, TooLarge, "--max-request-bytes"),
    ] {
        assert!(!format!("{result:?}").contains("packed"), "{result:?}");
        assert_fails(result, kind, NotExecuted, words);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn after_a_lost_reply_only_exactly_once_knows_that_the_job_was_acknowledged() -> TestResult {
    let kv = MemoryKv::new();
    let store = Store::new(kv.clone());
    let (queue, session) = (store.queue::<u32>("/q"), store.session(TTL).await?);
    let ack = async |store: &Store, job| {
        let step = store.stm(async |tx| {
            tx.ack(job);
            Ok::<_, Error>(())
        });
        step.await
    };
    queue.push(&0).await?;
    queue.push(&1).await?;
    let (first, second) = (queue.claim(&session).await?, queue.claim(&session).await?);

    kv.lose_next_reply();
    assert_fails(
        ack(&store, &first).await,
        Unavailable,
        Unknown,
        "lost the reply",
    );
    assert_fails(
        ack(&store, &first).await,
        Fenced,
        Unknown,
        "may have settled it",
    );
    kv.lose_next_reply();
    ack(&store.clone().with_exactly_once("/once/"), &second).await?;
    assert_eq!(queue.len().await?, 0);
    Ok(())
}
