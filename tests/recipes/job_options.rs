//! Jobs with ids, priorities and delays, and looking after a queue.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::select_all;
use support::{TestResult, assert_fails, assert_invalid, count, eventually, waits};
use tokio::time::{Instant, sleep};
use txn_runtime::ErrorKind::Fenced;
use txn_runtime::Outcome::NotExecuted;
use txn_runtime::recipes::JobState::{Claimed, Dead, Delayed, Ready};
use txn_runtime::recipes::Queue;
use txn_runtime::testing::MemoryKv;
use txn_runtime::{Branch, Session, Store, txn};

use crate::jobs::{HOUR, drain, listed, stats};
use crate::{TTL, World};

on_both_back_ends!(
    an_id_is_taken_while_its_job_waits_or_runs,
    any_text_is_an_id_and_no_two_share_a_key,
    one_id_twice_in_a_commit_is_invalid,
    a_recurring_job_queues_itself_again,
    one_consumer_serves_by_priority_and_then_by_age,
    a_delayed_job_waits_out_its_delay,
    a_short_delay_ends_by_its_lease,
    a_consumer_frees_a_job_whose_lease_lives_on,
    jobs_with_different_delays_share_leases,
    a_consumer_that_has_lost_a_race_goes_back_to_the_order,
    an_idle_consumer_that_has_lost_a_race_keeps_to_priorities,
    cancel_removes_a_job_in_any_state,
    a_running_job_whose_key_goes_is_lost,
    jobs_lists_every_state_through_many_pages,
);

async fn an_id_is_taken_while_its_job_waits_or_runs(world: World) -> TestResult {
    let (store, session) = (world.store().namespace("/app"), world.session().await);
    let queue = store.queue::<u32>("/q");
    assert!(queue.job(&1).id("a").push().await?);
    assert!(!queue.job(&2).id("a").priority(5).push().await?);
    let job = queue.claim(&session).await?;
    assert_eq!((job.id(), job.value()?), ("a", 1));

    // An enqueue that does nothing leaves the outputs around it as they are.
    let again = queue.job(&3).id("a").enqueue();
    let both = txn! { put "/k" = 1, run again, run txn! { if "/k" absent => count "/k" } };
    assert_eq!(both.commit(&store).await?, ((), Branch::Then(1)));
    assert_eq!(stats(&queue).await, [0, 0, 1, 0]);

    job.bury("no use").await?;
    assert!(queue.job(&4).id("a").push().await?);
    assert_eq!(stats(&queue).await, [1, 0, 0, 0], "it replaces the dead");
    assert_eq!(drain(&queue, &session).await?, [4]);
    assert_eq!(count(world.store(), "/app/q/").await, 0);
    Ok(())
}

async fn any_text_is_an_id_and_no_two_share_a_key(world: World) -> TestResult {
    let (queue, session) = (world.store().queue::<usize>("/q"), world.session().await);
    let longest = "/".repeat(16_384);
    let ids = [
        "a", "a#0", "a/b", "a b", "a%20b", "a$", "a-1", "\0\n", "é☃", "{x}", &longest,
    ];
    for (number, id) in ids.iter().enumerate() {
        assert!(queue.job(&number).id(id).push().await?, "{id:?}");
    }
    assert!(queue.cancel("a").await?);
    for id in &ids[1..] {
        let job = queue.claim(&session).await?;
        assert_eq!(job.id(), *id);
        job.bury("to be revived").await?;
    }
    for id in &ids[1..] {
        assert!(queue.revive(id).await?, "{id:?}");
    }
    assert_eq!(drain(&queue, &session).await?, Vec::from_iter(1..ids.len()));

    assert_invalid(queue.job(&0).id("").push().await, "id of a job is empty");
    assert_invalid(queue.cancel("").await, "id of a job is empty");
    let too_long = queue.job(&0).id(longest + "x").push().await;
    assert_invalid(too_long, "at most 16384 bytes");
    Ok(())
}

async fn one_id_twice_in_a_commit_is_invalid(world: World) -> TestResult {
    let store = world.store();
    let [queue, other] = ["/q", "/other"].map(|name| store.queue::<u32>(name));
    let with = |priority| queue.job(&1).id("a").priority(priority).enqueue();
    let twice = txn! { run with(0), run txn! { if "/k" absent => run with(1) } };
    assert_invalid(twice.commit(&store).await, "enqueued twice");
    assert_eq!(queue.len().await?, 0);

    let either = txn! { if "/k" absent => run with(0); else => run with(1) };
    let apart = txn! { run either, run other.job(&1).id("a").enqueue() };
    let _ = apart.commit(&store).await?;
    assert_eq!((queue.len().await?, other.len().await?), (1, 1));
    Ok(())
}

async fn a_recurring_job_queues_itself_again(world: World) -> TestResult {
    let (queue, session) = (world.store().queue::<u32>("/q"), world.session().await);
    queue.job(&0).id("tick").push().await?;
    queue.job(&99).id("other").delay(HOUR).push().await?;
    for round in 0..3 {
        let job = queue.claim(&session).await?;
        assert_eq!((job.id(), job.value()?, job.attempt()), ("tick", round, 1));
        let next = queue.job(&(round + 1)).id(job.id()).enqueue();
        let taken = queue.job(&98).id("other").enqueue();
        job.ack_with(txn! { run next, run taken }).await?;
        assert_eq!(stats(&queue).await, [1, 1, 0, 0]);
    }
    Ok(())
}

async fn one_consumer_serves_by_priority_and_then_by_age(world: World) -> TestResult {
    let (store, session) = (world.store(), world.session().await);
    let queue = store.queue::<u32>("/q");
    assert!(queue.try_claim(&session).await?.is_none());
    queue.job(&6).priority(i8::MIN).push().await?;
    queue.push(&2).await?;
    let together = [
        queue.job(&3).id("z"),
        queue.job(&4),
        queue.job(&5).id("a"),
        queue.job(&1).priority(1),
    ];
    let _ = txn! { for job in together { run job.enqueue() } }
        .commit(&store)
        .await?;
    queue.job(&0).id("m").priority(i8::MAX).push().await?;
    assert_eq!(drain(&queue, &session).await?, [0, 1, 2, 3, 4, 5, 6]);

    // Jobs that vanish under it are no reason to leave that order.
    for number in 0..20 {
        queue.job(&number).id(number).push().await?;
    }
    assert_eq!(
        queue
            .try_claim(&session)
            .await?
            .unwrap()
            .bury("")
            .await
            .ok(),
        Some(())
    );
    for number in (1..19).step_by(3) {
        assert!(queue.cancel(number).await? && queue.cancel(number + 1).await?);
        let job = queue.claim(&session).await?;
        assert_eq!(job.value()?, number + 2);
        job.ack().await?;
    }
    Ok(())
}

async fn a_delayed_job_waits_out_its_delay(world: World) -> TestResult {
    let (queue, session) = (world.store().queue::<u32>("/q"), world.session().await);
    let (began, delay) = (Instant::now(), Duration::from_millis(700));
    queue.job(&0).delay(HOUR).priority(9).push().await?;
    queue.job(&1).delay(delay).push().await?;
    assert_eq!(queue.claim(&session).await?.value()?, 1);
    assert!(began.elapsed() >= delay);
    assert_eq!(queue.len().await?, 2);

    let never = queue.job(&2).delay(Duration::MAX).push().await;
    assert_invalid(never, "a job's delay may be at most");
    Ok(())
}

async fn a_short_delay_ends_by_its_lease(world: World) -> TestResult {
    let (queue, began) = (world.store().queue::<u32>("/q"), Instant::now());
    queue.job(&7).delay(Duration::from_secs(1)).push().await?;
    eventually("it is ready", async || stats(&queue).await == [1, 0, 0, 0]).await;
    assert!(began.elapsed() >= Duration::from_secs(1));
    assert_eq!(count(world.store(), "/q/").await, 1);
    Ok(())
}

async fn a_consumer_frees_a_job_whose_lease_lives_on(world: World) -> TestResult {
    let (store, session) = (world.store(), world.session().await);
    // This lease is renewed, like one that each new etcd leader starts again.
    let lease = world.session().await;
    txn! {
        put "/q/.queue/job/a#0#x" = 7,
        put "/q/.queue/claim/a#0#x" = "delayed" lease lease,
        put "/q/.queue/delay/a#0#x#300" = "" lease lease
    }
    .commit(&store)
    .await?;
    let (queue, began) = (store.queue::<u32>("/q"), Instant::now());
    let job = queue.claim(&session).await?;
    assert!(began.elapsed() >= Duration::from_millis(300));
    assert_eq!((job.attempt(), stats(&queue).await), (1, [0, 0, 1, 0]));

    lease.close().await?;
    job.ack().await?;
    assert_eq!(count(&store, "/q/").await, 0);
    Ok(())
}

async fn jobs_with_different_delays_share_leases(world: World) -> TestResult {
    let store = world.store();
    let queue = store.queue::<u64>("/q");
    let jobs = match world {
        World::Etcd { .. } => 4000,
        World::Memory(_) => support::load(100_000) as u64,
    };
    for first in (0..jobs).step_by(40) {
        let job = |number: u64| queue.job(&number).delay(HOUR + Duration::from_secs(number));
        let some = txn! { for number in first..first + 40 { run job(number).enqueue() } };
        some.commit(&store).await?;
    }
    let keys = txn! { keys prefix "/q/.queue/delay/" }
        .commit(&store)
        .await?;
    let leases = BTreeSet::from_iter(keys.iter().map(|key| key.lease.unwrap()));
    assert_eq!(keys.total, jobs);
    assert!(leases.len() as u64 <= jobs / 30, "{} leases", leases.len());
    Ok(())
}

/// The queues of two processes, which have had time to hear of `jobs` jobs. Both will try for the first.
async fn rivals(world: &World, session: &Session, jobs: u32) -> TestResult<[Queue<u32>; 2]> {
    let queues = [(); 2].map(|()| world.store().queue::<u32>("/q"));
    for queue in &queues {
        assert!(queue.try_claim(session).await?.is_none());
    }
    let all = txn! { for number in 0..jobs { run queues[0].enqueue(&number) } };
    all.commit(world.store()).await?;
    sleep(Duration::from_millis(100)).await;
    Ok(queues)
}

async fn a_consumer_that_has_lost_a_race_goes_back_to_the_order(world: World) -> TestResult {
    let session = world.session().await;
    let queues = rivals(&world, &session, 40).await?;
    let (first, second) = tokio::try_join!(queues[0].claim(&session), queues[1].claim(&session))?;
    let taken = [first.value()?, second.value()?];
    let loser = &queues[usize::from(taken[0] == 0)];
    let rest = Vec::from_iter((0..40).filter(|number| !taken.contains(number)));
    assert_eq!(drain(loser, &session).await?, rest);
    Ok(())
}

async fn an_idle_consumer_that_has_lost_a_race_keeps_to_priorities(world: World) -> TestResult {
    let session = world.session().await;
    let queues = rivals(&world, &session, 1).await?;
    let claims = queues.iter().map(|queue| Box::pin(queue.claim(&session)));
    let (won, _, mut losers) = select_all(claims).await;
    won?.ack().await?;
    let mut loser = losers.remove(0);
    assert!(waits(&mut loser).await);

    let urgent = queues[0].job(&7).priority(1).enqueue();
    let all = txn! { for _ in 0..100 { run queues[0].enqueue(&0) }, run urgent };
    all.commit(world.store()).await?;
    assert_eq!(loser.await?.value()?, 7);
    Ok(())
}

async fn cancel_removes_a_job_in_any_state(world: World) -> TestResult {
    let (store, session) = (world.store(), world.session().await);
    let queue = store.queue::<u32>("/q").with_backoff(HOUR, HOUR);
    for id in ["failed", "dead", "claimed", "ready"] {
        queue.job(&0).id(id).push().await?;
    }
    queue.claim(&session).await?.fail("oops").await?;
    queue.claim(&session).await?.bury("oops").await?;
    let _running = queue.claim(&session).await?;
    queue.job(&0).priority(-3).delay(HOUR).push().await?;
    assert_eq!(stats(&queue).await, [1, 2, 1, 1]);
    assert!(!queue.revive("ready").await?);

    for job in listed(&queue).await {
        assert!(queue.cancel(&job.id).await?, "{job:?}");
        assert!(!queue.cancel(&job.id).await?, "{job:?}");
    }
    assert_eq!(count(&store, "/q/").await, 0);
    Ok(())
}

async fn a_running_job_whose_key_goes_is_lost(world: World) -> TestResult {
    let (store, session) = (world.store(), world.session().await);
    let queue = store.queue::<u32>("/q");
    for is_by_hand in [false, true] {
        queue.job(&7).id("a").push().await?;
        let job = queue.claim(&session).await?;
        assert!(waits(job.lost()).await);
        if is_by_hand {
            txn! { delete prefix "/q/.queue/job/" }
                .commit(&store)
                .await?;
        } else {
            queue.cancel("a").await?;
        }
        // A new job of the same id is not the one that was claimed.
        assert!(queue.job(&8).id("a").push().await?);

        job.lost().await;
        assert!(!txn! { if job.held() }.commit(&store).await?.succeeded());
        let ack = job.ack_with(txn! { put "/effect" = 1 }).await;
        assert_fails(ack, Fenced, NotExecuted, "is gone");
        assert_fails(job.fail("late").await, Fenced, NotExecuted, "is gone");
        assert_fails(job.bury("late").await, Fenced, NotExecuted, "is gone");
        assert_fails(job.retry_after(HOUR).await, Fenced, NotExecuted, "is gone");
        drop(job);
        assert_eq!(drain(&queue, &session).await?, [8]);
        world.until_count("/", 0).await;
    }
    Ok(())
}

async fn jobs_lists_every_state_through_many_pages(world: World) -> TestResult {
    let (store, session) = (world.store(), world.session().await);
    let queue = store.queue::<u32>("/q").with_backoff(HOUR, HOUR);
    let (mut wanted, mut running) = (Vec::new(), Vec::new());
    for number in 0..210 {
        let id = format!("job-{number:03}");
        queue.job(&number).id(&id).push().await?;
        let job = queue.claim(&session).await?;
        let (state, failures, reason) = match number % 3 {
            0 => job
                .fail(&id)
                .await
                .map(|()| (Delayed, 1, Some(id.clone())))?,
            1 => job.bury(&id).await.map(|()| (Dead, 0, Some(id.clone())))?,
            _ => (Claimed, 0, None),
        };
        running.push(job);
        wanted.push((id, state, failures, reason, number.to_string().into_bytes()));
    }
    queue.job(&7).id("last").push().await?;
    wanted.push(("last".into(), Ready, 0, None, b"7".into()));
    wanted.sort_by_key(|job| job.1 == Dead);

    let mut jobs = queue.jobs();
    let mut found = Vec::new();
    while let Some(job) = jobs.recv().await? {
        // The listing stays at its first revision.
        if found.is_empty() {
            assert!(queue.cancel("last").await? && queue.revive("job-001").await?);
        }
        found.push((job.id, job.state, job.failures, job.reason, job.bytes));
    }
    assert_eq!(found, wanted);
    assert!(jobs.recv().await?.is_none());
    assert_invalid(store.queue::<u32>("").jobs().recv().await, "empty");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_delay_ends_by_its_lease_with_nobody_watching() -> TestResult {
    let store = Store::new(MemoryKv::new());
    let queue = store.queue::<u32>("/q");
    queue.job(&7).delay(HOUR).push().await?;
    sleep(HOUR - Duration::from_millis(1)).await;
    assert_eq!(stats(&queue).await, [0, 1, 0, 0]);
    sleep(HOUR / 20 + Duration::from_secs(1)).await;
    assert_eq!(stats(&queue).await, [1, 0, 0, 0]);
    assert_eq!(drain(&queue, &store.session(TTL).await?).await?, [7]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_consumer_goes_on_counting_a_delay_when_its_watch_breaks() -> TestResult {
    let kv = MemoryKv::new();
    let store = Store::new(kv.clone());
    let queue = store.queue::<u32>("/q");
    // This lease never ends, like one that each new etcd leader starts again.
    let lease = kv.grant_lease();
    txn! {
        put "/q/.queue/job/a#0#x" = 7,
        put "/q/.queue/claim/a#0#x" = "delayed" lease lease,
        put "/q/.queue/delay/a#0#x#60000" = "" lease lease
    }
    .commit(&store)
    .await?;
    let (session, began) = (store.session(HOUR).await?, Instant::now());
    let broken_watch = async {
        sleep(Duration::from_secs(30)).await;
        kv.disconnect();
        kv.compact();
        kv.reconnect();
    };
    let (job, ()) = tokio::join!(queue.claim(&session), broken_watch);
    assert_eq!(began.elapsed().as_secs(), 60);

    kv.revoke_lease(lease);
    assert_eq!(stats(&queue).await, [0, 0, 1, 0]);
    job?.ack().await?;
    assert_eq!(count(&kv, "/q/").await, 0);
    Ok(())
}
