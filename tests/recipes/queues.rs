//! Pushing and claiming jobs.

use std::time::Duration;

use support::{TestResult, assert_fails, assert_invalid, race, waits};
use txn_runtime::ErrorKind::{Decode, Fenced, LeaseNotFound};
use txn_runtime::Outcome::NotExecuted;
use txn_runtime::{Error, txn};

use crate::World;

on_both_back_ends!(
    jobs_pushed_with_no_consumer_all_arrive_in_commit_order,
    a_claim_waits_for_a_push_and_ends_with_its_session,
    the_job_of_a_dead_consumer_returns_and_its_ack_is_fenced,
    a_job_that_does_not_decode_blocks_nothing,
    try_claim_sees_every_push_and_release_that_came_before_it,
    consumers_in_several_processes_get_each_job_once,
    pushes_are_never_batched,
);

async fn jobs_pushed_with_no_consumer_all_arrive_in_commit_order(world: World) -> TestResult {
    let producers = [(); 3].map(|()| world.store().queue::<usize>("/q"));
    for number in 0..60 {
        producers[number % 3].push(&number).await?;
    }
    let (queue, session) = (world.store().queue::<usize>("/q"), world.session().await);
    for number in 0..60 {
        let job = queue.claim(&session).await?;
        assert_eq!((job.value()?, job.attempt()), (number, 1));
        assert_eq!(queue.len().await?, 60 - number as u64);
        job.ack().await?;
    }
    assert_eq!(support::count(world.store(), "/q").await, 0);
    assert_invalid(world.store().queue::<u8>("").len().await, "empty");
    Ok(())
}

async fn a_claim_waits_for_a_push_and_ends_with_its_session(world: World) -> TestResult {
    let store = world.store().with_deadline(Duration::from_secs(20));
    let (queue, session) = (store.queue::<u32>("/q"), world.session().await);
    let mut claim = Box::pin(queue.claim(&session));
    assert!(waits(&mut claim).await);
    world.store().queue("/q").push(&7).await?;
    let job = claim.await?;
    assert_eq!(job.value()?, 7);

    let other = world.session().await;
    let mut claim = Box::pin(queue.claim(&other));
    assert!(waits(&mut claim).await, "the job has a claimant");
    other.close().await?;
    assert_fails(claim.await, LeaseNotFound, NotExecuted, "claim a job");
    let late = queue.try_claim(&other).await;
    assert_fails(late, LeaseNotFound, NotExecuted, "claim a job");
    Ok(())
}

async fn the_job_of_a_dead_consumer_returns_and_its_ack_is_fenced(world: World) -> TestResult {
    let (store, dead) = (world.store(), world.session().await);
    let queue = store.queue::<u32>("/q");
    queue.push(&7).await?;
    let stale = queue.claim(&dead).await?;
    assert!(waits(stale.lost()).await);

    world.revoke(dead.id()).await;
    let (theirs, session) = (world.store().queue::<u32>("/q"), world.session().await);
    let job = theirs.claim(&session).await?;
    assert_eq!((job.value()?, job.attempt()), (7, 2));
    stale.lost().await;
    let ack = stale.ack_with(txn! { put "/effect" = "stale" }).await;
    assert_fails(ack, Fenced, NotExecuted, "is gone");
    assert_fails(stale.ack().await, Fenced, NotExecuted, "is gone");
    let stale_fence = stale.held();
    stale.release().await?;

    let intact = txn! { if job.held() && !(stale_fence) && "/effect" absent };
    assert!(intact.commit(&store).await?.succeeded());
    job.ack().await?;
    Ok(())
}

async fn a_job_that_does_not_decode_blocks_nothing(world: World) -> TestResult {
    let (store, session) = (world.store(), world.session().await);
    store.queue("/q").push(&"no number".to_owned()).await?;
    let queue = store.queue::<u32>("/q");
    queue.push(&7).await?;

    let bad = queue.claim(&session).await?;
    assert_eq!(bad.value().unwrap_err().kind(), Decode);
    assert_eq!(queue.claim(&session).await?.value()?, 7);
    bad.ack().await?;
    assert_eq!(queue.len().await?, 1);
    Ok(())
}

async fn try_claim_sees_every_push_and_release_that_came_before_it(world: World) -> TestResult {
    let [ours, theirs] = [(); 2].map(|()| world.store().queue::<u32>("/q"));
    let session = world.session().await;
    for number in 0..20 {
        assert!(ours.try_claim(&session).await?.is_none());
        theirs.push(&number).await?;
        let job = ours.try_claim(&session).await?.unwrap();
        assert!(theirs.try_claim(&session).await?.is_none());
        job.release().await?;
        let job = theirs.try_claim(&session).await?.unwrap();
        assert_eq!((job.value()?, job.attempt()), (number, 1));
        job.ack().await?;
    }
    Ok(())
}

async fn consumers_in_several_processes_get_each_job_once(world: World) -> TestResult {
    let queues = [(); 3].map(|()| world.store().queue::<u32>("/q"));
    let session = world.session().await;
    for number in 0..90 {
        queues[0].push(&number).await?;
    }
    let shares = race(9, |consumer| {
        let (queue, session) = (queues[consumer % 3].clone(), session.clone());
        async move {
            let mut share = Vec::new();
            for _ in 0..10 {
                let job = queue.claim(&session).await?;
                share.push((job.value()?, job.attempt()));
                job.ack().await?;
            }
            Ok::<_, Error>(share)
        }
    })
    .await;
    let mut all = shares.into_iter().collect::<Result<Vec<_>, _>>()?.concat();
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter((0..90).map(|number| (number, 1))));
    Ok(())
}

async fn pushes_are_never_batched(world: World) -> TestResult {
    let store = world.store().with_batching();
    for (name, store) in [
        ("/plain", store.clone()),
        ("/marked", store.clone().with_exactly_once("/once/")),
    ] {
        let queue = store.queue::<usize>(name);
        let pushes = race(20, |number| {
            let queue = queue.clone();
            async move { queue.push(&number).await }
        });
        pushes.await.into_iter().collect::<Result<(), _>>()?;
        let jobs = txn! { keys prefix name.as_bytes() }.commit(&store).await?;
        let revisions = jobs.iter().map(|job| job.create_revision.get());
        assert_eq!(std::collections::BTreeSet::from_iter(revisions).len(), 20);
    }
    Ok(())
}
