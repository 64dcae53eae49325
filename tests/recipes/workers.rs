//! The worker, and what many of them cost.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use support::{TestResult, count, eventually, value, within};
use tokio::sync::{Barrier, Notify, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::sleep;
use txn_runtime::recipes::{JobState, Queue};
use txn_runtime::testing::MemoryKv;
use txn_runtime::{Error, Store, txn};

use crate::jobs::{HOUR, drain, listed, stats};
use crate::{TTL, World};

on_both_back_ends!(
    the_handlers_result_settles_its_job,
    a_job_that_does_not_decode_is_left_for_a_newer_program,
    it_runs_as_many_at_once_as_it_may_and_finishes_them_at_shutdown,
    dropping_it_releases_its_jobs_with_no_failure,
    a_handler_whose_claim_is_lost_is_dropped_and_the_session_replaced,
    a_handler_that_settles_its_own_job_runs_to_its_end,
    a_job_that_kills_its_process_takes_no_others_with_it,
    with_40_stores_a_job_from_a_long_backlog_costs_at_most_6_requests,
    with_40_idle_stores_a_job_costs_at_most_6_requests,
    one_worker_claims_and_acknowledges_many_jobs_in_each_request,
    a_worker_claims_large_jobs_together,
    try_claim_catches_up_on_a_long_backlog,
);

async fn until_stats<V>(queue: &Queue<V>, wanted: [u64; 4]) {
    let what = format!("the counts are {wanted:?}");
    eventually(&what, async || stats(queue).await == wanted).await;
}

async fn the_handlers_result_settles_its_job(world: World) -> TestResult {
    let queue = world.store().queue::<u8>("/q").with_max_attempts(1);
    let ids = ["ok", "err", "panic", "unmet", "dropped", "buried", "later"];
    for id in ids {
        queue.job(&0).id(id).push().await?;
    }
    let worker = queue.worker().until(until_stats(&queue, [0, 1, 0, 4]));
    let unmet = || txn! { if "/stock" exists => delete "/stock" };
    let run = worker.run(async |job| -> TestResult {
        match job.id() {
            "err" => return Err("it went wrong".into()),
            "panic" => panic!("it went {}", "very wrong"),
            "unmet" => drop(job.ack_with(unmet()).await?),
            "dropped" => {
                let _ = job.ack_with(unmet()).await?;
                job.ack().await?;
            }
            "buried" => job.bury("it is hopeless").await?,
            "later" => {
                job.retry_after(HOUR).await?;
                return Err("this comes too late".into());
            }
            _ => {}
        }
        Ok(())
    });
    run.await?;

    queue.job(&0).id("slow").push().await?;
    let worker = queue.worker().timeout(Duration::from_millis(50));
    let worker = worker.until(until_stats(&queue, [0, 1, 0, 5]));
    worker.run(async |_| pending::<TestResult>().await).await?;

    let jobs = listed(&queue).await;
    let reasons = jobs.iter().map(|job| (&job.id[..], job.reason.as_deref()));
    let wanted = [
        ("later", None),
        ("buried", Some("it is hopeless")),
        ("err", Some("it went wrong")),
        ("panic", Some("the handler panicked: it went very wrong")),
        ("slow", Some("the handler timed out after 50ms")),
        (
            "unmet",
            Some("the handler's last `ack_with` left the job claimed"),
        ),
    ];
    assert_eq!(Vec::from_iter(reasons), wanted);
    Ok(())
}

async fn a_job_that_does_not_decode_is_left_for_a_newer_program(world: World) -> TestResult {
    let newer = world.store().queue::<String>("/q");
    newer.push(&"no number".to_owned()).await?;
    newer.push(&"7".to_owned()).await?;
    let backoff = Duration::from_millis(100);
    let older = world.store().queue::<u32>("/q").with_backoff(backoff, HOUR);
    let done = Notify::new();
    let run = older
        .worker()
        .until(done.notified())
        .run(async |job| job.value().map(|_| done.notify_one()));
    run.await?;
    let job = newer.claim(&world.session().await).await?;
    assert_eq!((job.value()?, newer.len().await?), ("no number".into(), 1));
    assert!(job.attempt() > 1);
    Ok(())
}

async fn it_runs_as_many_at_once_as_it_may_and_finishes_them_at_shutdown(
    world: World,
) -> TestResult {
    let store = world.store();
    let queue = store.queue::<u32>("/q");
    for number in 0..10 {
        queue.push(&number).await?;
    }
    let (stop, stopped) = tokio::sync::oneshot::channel();
    let (started, finish) = (Arc::new(Barrier::new(5)), watch::Sender::new(false));
    let (running, may_finish) = (Arc::clone(&started), finish.subscribe());
    let worker = queue
        .worker()
        .concurrency(4)
        .session_ttl(TTL)
        .until(stopped);
    let worker = tokio::spawn(worker.run(async move |_| {
        running.wait().await;
        let mut may_finish = may_finish;
        may_finish.wait_for(|may| *may).await.map(drop)
    }));
    started.wait().await;
    let claims = txn! { keys prefix "/q/.queue/claim/" }
        .commit(&store)
        .await?;
    let lease = claims.entries[0].lease.unwrap();
    stop.send(()).unwrap();
    assert_eq!(stats(&queue).await, [6, 0, 4, 0]);

    finish.send_replace(true);
    worker.await??;
    assert_eq!(
        drain(&queue, &world.session().await).await?,
        [4, 5, 6, 7, 8, 9]
    );
    let closed = txn! { put "/k" = 1 lease lease }.commit(&store).await;
    assert_eq!(
        closed.unwrap_err().kind(),
        txn_runtime::ErrorKind::LeaseNotFound
    );
    Ok(())
}

async fn dropping_it_releases_its_jobs_with_no_failure(world: World) -> TestResult {
    let queue = world.store().queue::<u32>("/q").with_max_attempts(1);
    queue.push(&0).await?;
    queue.push(&1).await?;
    for _ in 0..3 {
        let worker = queue.worker().concurrency(2).session_ttl(TTL);
        tokio::select! {
            ended = worker.run(async |_| pending::<TestResult>().await) => panic!("{ended:?}"),
            () = until_stats(&queue, [0, 0, 2, 0]) => {}
        }
        until_stats(&queue, [2, 0, 0, 0]).await;
    }
    let jobs = listed(&queue).await;
    assert!(
        jobs.iter()
            .all(|job| (job.state, job.failures) == (JobState::Ready, 0))
    );
    Ok(())
}

async fn a_handler_whose_claim_is_lost_is_dropped_and_the_session_replaced(
    world: World,
) -> TestResult {
    let store = world.store();
    let queue = store.queue::<u32>("/q");
    let (tell, mut told) = mpsc::unbounded_channel();
    let worker = tokio::spawn(queue.worker().session_ttl(TTL).run(async move |job| {
        tell.send((job.value()?, job.attempt())).unwrap();
        pending::<Result<(), Error>>().await
    }));
    // It has one slot, so each job that starts shows that the handler before it is gone.
    queue.job(&0).id("a").push().await?;
    assert_eq!(told.recv().await, Some((0, 1)));
    queue.push(&1).await?;
    queue.cancel("a").await?;
    assert_eq!(told.recv().await, Some((1, 1)));

    let claims = txn! { keys prefix "/q/.queue/claim/" }
        .commit(&store)
        .await?;
    world.revoke(claims.entries[0].lease.unwrap()).await;
    assert_eq!(told.recv().await, Some((1, 2)));
    worker.abort();
    Ok(())
}

async fn a_handler_that_settles_its_own_job_runs_to_its_end(world: World) -> TestResult {
    let store = world.store();
    let queue = store.queue::<u32>("/q");
    queue.push(&7).await?;
    let started = Notify::new();
    let run = queue.worker().until(started.notified()).run(async |job| {
        started.notify_one();
        sleep(Duration::from_millis(20)).await;
        job.ack().await?;
        sleep(Duration::from_millis(200)).await;
        txn! { put "/after" = "reached" }.commit(&store).await
    });
    run.await?;
    assert_eq!(value(&store, "/after").await.unwrap(), "reached");
    Ok(())
}

async fn a_job_that_kills_its_process_takes_no_others_with_it(world: World) -> TestResult {
    let store = world.store();
    let queue = store.queue::<u32>("/q").with_max_attempts(3);
    txn! { for number in 0..5 { run queue.enqueue(&number) } }
        .commit(&store)
        .await?;
    let worker = queue.worker().concurrency(8).session_ttl(TTL);
    let run = worker
        .until(until_stats(&queue, [0, 0, 0, 1]))
        .run(async |job| {
            if job.value()? == 2 {
                let claims = txn! { keys prefix "/q/.queue/claim/" }
                    .commit(&store)
                    .await?;
                world.revoke(claims.entries[0].lease.unwrap()).await;
            }
            // Only a job that runs with no killer beside it gets to its end.
            if job.value()? == 2 || job.attempt() < 3 {
                pending::<()>().await;
            }
            sleep(Duration::from_millis(50)).await;
            Ok::<_, Error>(())
        });
    run.await?;
    assert_eq!(listed(&queue).await[0].bytes, b"2");
    Ok(())
}

/// Starts a worker in each of 40 processes, and waits until each has a copy of the backlog. Each job
/// is reported as it is done.
async fn forty_workers(
    world: &World,
) -> TestResult<(JoinSet<Result<(), Error>>, mpsc::UnboundedReceiver<u32>)> {
    let (mut workers, (tell, told)) = (JoinSet::new(), mpsc::unbounded_channel());
    let session = world.session().await;
    for _ in 0..40 {
        let (queue, tell) = (world.store().queue::<u32>("/q"), tell.clone());
        assert!(queue.try_claim(&session).await?.is_none());
        workers.spawn(queue.worker().session_ttl(TTL).run(async move |job| {
            sleep(Duration::from_millis(2)).await;
            tell.send(job.value()?).unwrap();
            Ok::<_, Error>(())
        }));
    }
    Ok((workers, told))
}

async fn with_40_stores_a_job_from_a_long_backlog_costs_at_most_6_requests(
    world: World,
) -> TestResult {
    const JOBS: u32 = 600;
    let (store, (_workers, mut told)) = (world.store(), forty_workers(&world).await?);
    let (queue, before) = (store.queue::<u32>("/q"), world.requests().await);
    let all = txn! { for number in 0..JOBS { run queue.enqueue(&number) } };
    all.packed().commit(&store).await?;
    let mut done = Vec::new();
    for _ in 0..JOBS {
        done.extend(told.recv().await);
    }
    // Each job would have had a push of its own.
    let each = 1.0 + (world.requests().await - before) / f64::from(JOBS);
    println!("{each:.2} requests for each job");
    assert!((2.0..=6.0).contains(&each), "{each}");
    done.sort_unstable();
    assert_eq!(done, Vec::from_iter(0..JOBS));
    Ok(())
}

async fn with_40_idle_stores_a_job_costs_at_most_6_requests(world: World) -> TestResult {
    const JOBS: u32 = 120;
    let (_workers, mut told) = forty_workers(&world).await?;
    let (queue, before) = (world.store().queue::<u32>("/q"), world.requests().await);
    for number in 0..JOBS {
        queue.push(&number).await?;
        assert_eq!(told.recv().await, Some(number));
        sleep(Duration::from_millis(20)).await;
    }
    let each = (world.requests().await - before) / f64::from(JOBS);
    println!("{each:.2} requests for each job");
    assert!((2.0..=6.0).contains(&each), "{each}");
    Ok(())
}

async fn one_worker_claims_and_acknowledges_many_jobs_in_each_request(world: World) -> TestResult {
    const JOBS: usize = 1000;
    let store = world.store();
    let queue = store.queue::<usize>("/q");
    let all = txn! { for number in 0..JOBS { run queue.enqueue(&number) } };
    all.packed().commit(&store).await?;
    let (before, next, done) = (world.requests().await, AtomicUsize::new(0), Notify::new());
    let worker = queue.worker().concurrency(200).until(done.notified());
    let run = worker.session_ttl(TTL).run(async |job| {
        if next.fetch_add(1, SeqCst) == JOBS - 1 {
            done.notify_one();
        }
        job.value().map(drop)
    });
    run.await?;
    let requests = world.requests().await - before;
    assert!(requests < 200.0, "{requests}");
    assert_eq!((next.into_inner(), count(&store, "/q/").await), (JOBS, 0));
    Ok(())
}

async fn a_worker_claims_large_jobs_together(world: World) -> TestResult {
    let queue = world.store().queue::<Vec<u8>>("/q");
    for _ in 0..6 {
        queue.push(&vec![7; 1 << 20]).await?;
    }
    let worker = queue.worker().concurrency(6).session_ttl(TTL);
    let run = worker.until(until_stats(&queue, [0; 4])).run(async |job| {
        assert_eq!(job.bytes().len(), 1 << 20);
        job.ack().await
    });
    Ok(run.await?)
}

async fn try_claim_catches_up_on_a_long_backlog(world: World) -> TestResult {
    let (store, session) = (world.store(), world.session().await);
    let [ours, theirs] = [(); 2].map(|()| world.store().queue::<u32>("/q"));
    let later = txn! { for _ in 0..300 { run theirs.job(&0).delay(HOUR).enqueue() } };
    later.packed().commit(&store).await?;
    for number in 1..10 {
        theirs.job(&number).priority(-1).push().await?;
        theirs.push(&(100 + number)).await?;
        assert_eq!(drain(&ours, &session).await?, [100 + number, number]);
    }
    assert_eq!(stats(&ours).await, [0, 300, 0, 0]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_worker_waits_through_outages_and_stops_during_one() -> TestResult {
    let kv = MemoryKv::new();
    let (connection, producer) = (kv.connect(), Store::new(kv.clone()).queue::<u32>("/q"));
    let queue = Store::new(connection.clone()).queue::<u32>("/q");
    let (stop, stopped) = tokio::sync::oneshot::channel();
    connection.disconnect();
    let worker = queue.worker().until(stopped);
    let worker = tokio::spawn(worker.run(async |job| job.value().map(drop)));
    for number in 0..2 {
        producer.push(&number).await?;
        sleep(Duration::from_secs(100)).await;
        assert_eq!(producer.len().await?, 1);
        connection.reconnect();
        until_stats(&producer, [0; 4]).await;
        connection.disconnect();
    }
    stop.send(()).unwrap();
    Ok(within(worker).await??)
}
