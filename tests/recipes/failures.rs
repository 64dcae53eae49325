//! What counts as a job's failure, and what follows from one.

use std::time::Duration;

use futures_util::FutureExt;
use support::{TestResult, assert_fails, assert_invalid, count, eventually};
use tokio::time::{Instant, sleep, timeout};
use txn_runtime::ErrorKind::{Fenced, TooLarge, Unavailable};
use txn_runtime::Outcome::{NotExecuted, Unknown};
use txn_runtime::recipes::{JobState, NewJob};
use txn_runtime::testing::MemoryKv;
use txn_runtime::{Store, txn};

use crate::jobs::{HOUR, drain, listed, stats};
use crate::{TTL, World};

/// etcd's default `--max-request-bytes`.
const MAX_REQUEST: usize = 3 << 19;

on_both_back_ends!(
    a_job_that_fails_or_is_dropped_holds_up_no_other,
    a_job_that_keeps_failing_is_kept_dead_and_can_be_revived,
    a_job_whose_session_ends_each_time_returns_at_once_and_ends_dead,
    giving_a_job_back_is_no_failure,
    a_dropped_claim_keeps_no_job_and_is_no_failure,
    a_released_job_goes_to_others_first,
    a_reason_of_any_length_is_cut_and_kept,
    the_largest_job_that_is_accepted_can_die_and_be_revived,
    a_job_of_the_first_release_that_is_too_large_to_bury_is_set_aside,
    settings_that_cannot_work_are_refused,
    a_worker_of_the_first_release_gets_only_ready_jobs,
);

async fn a_job_that_fails_or_is_dropped_holds_up_no_other(world: World) -> TestResult {
    let session = world.session().await;
    let queue = world.store().queue::<u32>("/q").with_backoff(HOUR, HOUR);
    for number in 0..4 {
        queue.job(&number).id(number).push().await?;
    }
    queue.claim(&session).await?.fail("no luck").await?;
    drop(queue.claim(&session).await?);
    assert_eq!(drain(&queue, &session).await?, [2, 3]);

    eventually("both wait", async || stats(&queue).await == [0, 2, 0, 0]).await;
    let jobs = listed(&queue).await;
    let seen = Vec::from_iter(jobs.iter().map(|job| (job.failures, job.reason.as_deref())));
    let dropped = Some("the job was dropped before it was settled");
    assert_eq!(seen, [(1, Some("no luck")), (1, dropped)]);
    Ok(())
}

async fn a_job_that_keeps_failing_is_kept_dead_and_can_be_revived(world: World) -> TestResult {
    let (store, session) = (world.store(), world.session().await);
    let backoff = Duration::from_millis(20);
    // The settings that count are those of the queue that claims.
    let producer = store.queue::<u32>("/q").with_max_attempts(1);
    let queue = store.queue::<u32>("/q").with_max_attempts(3);
    let queue = queue.with_backoff(backoff, backoff);
    producer.job(&7).id("a").priority(2).push().await?;
    for attempt in 1..=3 {
        let job = queue.claim(&session).await?;
        assert_eq!(job.attempt(), attempt);
        job.fail(format_args!("try {attempt}")).await?;
    }
    assert!(queue.try_claim(&session).await?.is_none());
    assert_eq!((stats(&queue).await, queue.len().await?), ([0, 0, 0, 1], 0));
    let dead = listed(&queue).await.remove(0);
    assert_eq!((dead.state, dead.failures), (JobState::Dead, 3));
    assert_eq!(
        (dead.reason.unwrap(), dead.bytes),
        ("try 3".into(), b"7".into())
    );

    queue.push(&8).await?;
    assert!(producer.revive("a").await? && !producer.revive("a").await?);
    let job = queue.try_claim(&session).await?.unwrap();
    assert_eq!((job.id(), job.attempt()), ("a", 1));
    job.ack().await?;
    assert_eq!(drain(&queue, &session).await?, [8]);
    assert_eq!(count(&store, "/q/").await, 0);
    Ok(())
}

async fn a_job_whose_session_ends_each_time_returns_at_once_and_ends_dead(
    world: World,
) -> TestResult {
    let queue = || world.store().queue::<u32>("/q").with_max_attempts(3);
    queue().push(&7).await?;
    for attempt in 1..=3 {
        let session = world.session().await;
        // A release in between hides no failure, and adds none.
        queue()
            .try_claim(&session)
            .await?
            .unwrap()
            .release()
            .await?;
        let job = queue().try_claim(&session).await?.unwrap();
        assert_eq!(job.attempt(), attempt);
        world.revoke(session.id()).await;
        assert_eq!(listed(&queue()).await[0].failures, attempt);
    }
    queue().push(&8).await?;
    assert_eq!(drain(&queue(), &world.session().await).await?, [8]);
    let dead = listed(&queue()).await.remove(0);
    assert_eq!((dead.state, dead.failures), (JobState::Dead, 3));
    assert_eq!(dead.reason.unwrap(), "the session of its worker ended");
    Ok(())
}

async fn giving_a_job_back_is_no_failure(world: World) -> TestResult {
    let queue = world.store().queue::<u32>("/q").with_max_attempts(1);
    queue.push(&7).await?;
    for _ in 0..3 {
        let session = world.session().await;
        queue.try_claim(&session).await?.unwrap().release().await?;
        session.close().await?;
    }
    let session = world.session().await;
    drop(queue.try_claim(&session).await?.unwrap().release());
    eventually("it is back", async || stats(&queue).await == [1, 0, 0, 0]).await;

    let job = queue.try_claim(&session).await?.unwrap();
    let (began, delay) = (Instant::now(), Duration::from_millis(300));
    job.retry_after(delay).await?;
    assert_eq!(queue.claim(&session).await?.attempt(), 1);
    assert!(began.elapsed() >= delay);
    assert_fails(job.ack().await, Fenced, Unknown, "may have settled it");
    Ok(())
}

async fn a_dropped_claim_keeps_no_job_and_is_no_failure(world: World) -> TestResult {
    let (queue, session) = (world.store().queue::<u32>("/q"), world.session().await);
    queue.push(&7).await?;
    for micros in (0..4000).step_by(200) {
        let mut claims = [(); 2].map(|()| Box::pin(queue.claim(&session)));
        let [first, second] = &mut claims;
        let won = (&mut *first).now_or_never();
        let won = match won {
            Some(job) => Some(job),
            None => timeout(Duration::from_micros(micros), second).await.ok(),
        };
        drop(claims);
        // This would wait for ever if a claim had been left behind.
        let job = match won {
            Some(job) => job?,
            None => queue.claim(&session).await?,
        };
        assert_eq!((job.value()?, job.attempt()), (7, 1));
        job.retry_after(Duration::ZERO).await?;
    }
    Ok(())
}

async fn a_released_job_goes_to_others_first(world: World) -> TestResult {
    let (queue, session) = (world.store().queue::<u32>("/q"), world.session().await);
    queue.push(&0).await?;
    let began = Instant::now();
    queue.claim(&session).await?.release().await?;
    let job = queue.claim(&session).await?;
    assert!(began.elapsed() >= Duration::from_secs(1));

    queue.push(&1).await?;
    let began = Instant::now();
    job.release().await?;
    let order = drain(&queue, &session).await?;
    assert!(order == [1, 0] || order == [0, 1] && began.elapsed() >= Duration::from_secs(1));
    Ok(())
}

async fn a_reason_of_any_length_is_cut_and_kept(world: World) -> TestResult {
    let session = world.session().await;
    let queue = world
        .store()
        .queue::<Vec<u8>>("/q")
        .with_backoff(HOUR, HOUR);
    let (bytes, reason) = (
        b"1 2 \xff\0".to_vec(),
        "\0 3\n ".to_owned() + &"☃".repeat(1 << 20),
    );
    queue.push(&bytes).await?;
    queue.push(&bytes).await?;
    queue.claim(&session).await?.fail(&reason).await?;
    queue.claim(&session).await?.bury(&reason).await?;
    let jobs = listed(&queue).await;
    assert_eq!(jobs.len(), 2);
    for job in jobs {
        assert_eq!(
            (&job.reason.unwrap()[..], &job.bytes),
            (&reason[..1022], &bytes)
        );
    }
    Ok(())
}

async fn the_largest_job_that_is_accepted_can_die_and_be_revived(world: World) -> TestResult {
    let session = world.session().await;
    // The producer's requests are as short as can be, and the consumer's carry markers.
    let producer = world.store().queue::<Vec<u8>>("/q");
    let consumer = world.store().with_batching().with_exactly_once("/once/");
    let queue = consumer.queue::<Vec<u8>>("/q").with_max_attempts(2);
    let queue = queue.with_backoff(Duration::ZERO, Duration::ZERO);
    let reason = "x".repeat(1024);
    for id in [None, Some("i".repeat(600))] {
        let mut accepted = None;
        for size in (0..100).map(|step| MAX_REQUEST - 200 * step) {
            let job = id.iter().fold(producer.job(&vec![7; size]), NewJob::id);
            match job.push().await {
                Ok(_) => accepted = Some(size),
                Err(error) => assert_eq!((error.kind(), error.outcome()), (TooLarge, NotExecuted)),
            }
            if accepted.is_some() {
                break;
            }
        }
        for _ in 0..2 {
            queue.claim(&session).await?.fail(&reason).await?;
        }
        let dead = listed(&queue).await.remove(0);
        assert_eq!(
            (dead.state, Some(dead.bytes.len())),
            (JobState::Dead, accepted)
        );
        assert_eq!(dead.reason.as_ref(), Some(&reason));
        assert!(queue.revive(&dead.id).await?);
        assert!(drain(&queue, &session).await? == [dead.bytes]);
    }
    Ok(())
}

async fn a_job_of_the_first_release_that_is_too_large_to_bury_is_set_aside(
    world: World,
) -> TestResult {
    let (store, session) = (world.store(), world.session().await);
    let queue = store.queue::<Vec<u8>>("/q").with_max_attempts(1);
    txn! { put "/q/.queue/job/0123456789abcdef0123456789abcdef-0000" = vec![0_u8; MAX_REQUEST - 200] }
        .commit(&store)
        .await?;
    queue.push(&vec![1]).await?;
    let doomed = world.session().await;
    let _job = queue.claim(&doomed).await?;
    world.revoke(doomed.id()).await;
    assert_eq!(drain(&queue, &session).await?, [[1]]);
    assert_eq!(stats(&queue).await, [0, 1, 0, 0]);
    Ok(())
}

async fn settings_that_cannot_work_are_refused(world: World) -> TestResult {
    let queue = world.store().queue::<u32>("/q");
    let no_attempts = queue.clone().with_max_attempts(0);
    assert_invalid(no_attempts.push(&7).await, "at least 1 attempt");
    let swapped = queue.clone().with_backoff(HOUR, TTL);
    assert_invalid(swapped.len().await, "3600s is above 60s");
    for (worker, words) in [
        (no_attempts.worker(), "at least 1 attempt"),
        (
            queue.worker().concurrency(0),
            "concurrency must be at least 1",
        ),
        (
            queue.worker().timeout(Duration::ZERO),
            "timeout must be above zero",
        ),
        (
            queue.worker().session_ttl(Duration::ZERO),
            "ttl must be above zero",
        ),
    ] {
        assert_invalid(worker.run(async |job| job.ack().await).await, words);
    }
    Ok(())
}

/// It sends the requests that 0.1 sent.
async fn a_worker_of_the_first_release_gets_only_ready_jobs(world: World) -> TestResult {
    let (store, session) = (world.store(), world.session().await);
    let queue = store.queue::<u32>("/q").with_backoff(HOUR, HOUR);
    for number in 0..5 {
        queue.job(&number).id(number).priority(1).push().await?;
    }
    queue.claim(&session).await?.fail("delayed").await?;
    queue.claim(&session).await?.bury("dead").await?;
    let _running = queue.claim(&session).await?;
    queue.claim(&session).await?.release().await?;
    queue.job(&5).delay(HOUR).push().await?;

    let mut served = Vec::new();
    for job in txn! { get prefix "/q/.queue/job/" as u32 }
        .commit(&store)
        .await?
    {
        let claim = [b"/q/.queue/claim/", &job.key[b"/q/.queue/job/".len()..]].concat();
        let take = txn! {
            if job.key modrev == job.mod_revision && claim absent
            => put job.key keep value, put claim = "old" lease session
        };
        if take.commit(&store).await?.succeeded() {
            served.push(job.value);
            txn! { delete job.key, delete claim }.commit(&store).await?;
        }
    }
    assert_eq!(served, [3, 4]);

    // It leaves the history of job 3 behind, and the next claim removes that.
    assert_eq!(count(&store, "/q/.queue/returned/").await, 1);
    queue.push(&6).await?;
    assert_eq!(drain(&queue, &session).await?, [6]);
    assert_eq!(count(&store, "/q/.queue/returned/").await, 0);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn by_default_the_backoff_doubles_to_ten_minutes_and_the_25th_failure_is_the_last()
-> TestResult {
    let store = Store::new(MemoryKv::new());
    let (queue, session) = (store.queue::<u32>("/q"), store.session(HOUR).await?);
    queue.push(&7).await?;
    let mut job = queue.claim(&session).await?;
    for failures in 1..25 {
        let failed = Instant::now();
        job.fail("again").await?;
        job = queue.claim(&session).await?;
        let least = 2_f64.powi(failures).min(600.0);
        let waited = failed.elapsed().as_secs_f64();
        let most = (1.25 * least).min(600.0) + 0.01;
        assert!(
            (least..=most).contains(&waited),
            "{waited} s after {failures}"
        );
    }
    job.fail("again").await?;
    assert_eq!(stats(&queue).await, [0, 0, 0, 1]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_is_dropped_while_its_reply_is_late_is_no_failure() -> TestResult {
    let (connection, delays) = support::network::slow(&MemoryKv::new(), 0);
    let store = Store::new(connection);
    let (queue, session) = (store.queue::<u32>("/q"), store.session(TTL).await?);
    assert!(queue.try_claim(&session).await?.is_none());
    queue.push(&7).await?;
    sleep(Duration::from_millis(10)).await;

    let ending = store.session(TTL).await?;
    delays.next([1000]);
    let claim = timeout(Duration::from_millis(100), queue.claim(&ending));
    assert!(claim.await.is_err());
    ending.close().await?;
    assert_eq!(queue.claim(&session).await?.attempt(), 1);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_failure_whose_reply_is_lost_counts_once() -> TestResult {
    for is_exactly_once in [false, true] {
        let kv = MemoryKv::new();
        let mut store = Store::new(kv.clone());
        if is_exactly_once {
            store = store.with_exactly_once("/once/");
        }
        let (queue, session) = (store.queue::<u32>("/q"), store.session(TTL).await?);
        queue.push(&7).await?;
        let job = queue.claim(&session).await?;
        kv.lose_next_reply();
        let failed = job.fail("once").await;
        if is_exactly_once {
            failed?;
            kv.lose_next_reply();
            assert!(queue.job(&8).id("a").delay(HOUR).push().await?);
            kv.lose_next_reply();
            assert!(queue.cancel("a").await?);
        } else {
            assert_fails(failed, Unavailable, Unknown, "lost the reply");
        }
        drop(job);
        assert_eq!(queue.claim(&session).await?.attempt(), 2);
    }
    Ok(())
}
