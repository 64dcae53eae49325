//! Semaphores.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use support::{TestResult, assert_invalid, count, race, waits};
use tokio::time::{sleep, timeout};
use txn_runtime::Error;

use crate::World;

on_both_back_ends!(
    no_more_than_the_permits_are_held_and_none_leaks,
    the_release_of_any_holder_admits_the_next,
    more_permits_than_one_page_holds_are_counted,
    zero_permits_are_invalid,
);

async fn no_more_than_the_permits_are_held_and_none_leaks(world: World) -> TestResult {
    let mut sessions = Vec::new();
    for _ in 0..3 {
        sessions.push(world.session().await);
    }
    let inside = Arc::new(AtomicUsize::new(0));
    let crowds = race(12, |task| {
        let (session, inside) = (sessions[task % 3].clone(), Arc::clone(&inside));
        async move {
            let mut crowd = 0;
            for round in 0..6 {
                // This one is dropped at some point on its way, or as soon as it is admitted.
                let patience = Duration::from_millis(round * 2);
                drop(timeout(patience, session.permit("/s", 3)).await);

                let permit = session.permit("/s", 3).await?;
                crowd = crowd.max(inside.fetch_add(1, SeqCst) + 1);
                sleep(Duration::from_millis(5)).await;
                inside.fetch_sub(1, SeqCst);
                if round % 2 == 0 {
                    permit.unlock().await?;
                }
            }
            Ok::<_, Error>(crowd)
        }
    })
    .await;
    for crowd in crowds {
        assert!(crowd? <= 3);
    }
    // The sessions are still alive, so no expiry hides a leak.
    world.until_count("/s/", 0).await;
    assert!(sessions.iter().all(|session| !session.is_lost()));
    Ok(())
}

async fn the_release_of_any_holder_admits_the_next(world: World) -> TestResult {
    let session = world.session().await;
    let (mut holders, mut waiting) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        holders.push(session.permit("/s", 3).await?);
    }
    for _ in 0..3 {
        let session = world.session().await;
        let acquire = async move { session.permit("/s", 3).await };
        waiting.push(world.line_up("/s/", acquire).await);
    }
    // The middle one goes, then the newest, and then the oldest.
    for leaving in [1, 2, 0] {
        assert!(waits(&mut waiting[0]).await);
        assert!(waiting.iter().all(|waiter| !waiter.is_finished()));
        holders.remove(leaving).unlock().await?;
        holders.push(waiting.remove(0).await??);
    }
    assert!(session.try_permit("/s", 3).await?.is_none());
    Ok(())
}

async fn more_permits_than_one_page_holds_are_counted(world: World) -> TestResult {
    let (session, mut holders) = (world.session().await, Vec::new());
    for _ in 0..19 {
        holders.push(session.permit("/s", 20).await?);
    }
    holders.push(session.try_permit("/s", 20).await?.unwrap());
    assert!(session.try_permit("/s", 20).await?.is_none());
    assert_eq!(count(world.store(), "/s/").await, 20);
    assert!(waits(session.permit("/s", 20)).await);
    assert!(session.try_permit("/s", usize::MAX).await?.is_some());
    Ok(())
}

async fn zero_permits_are_invalid(world: World) -> TestResult {
    let session = world.session().await;
    assert_invalid(session.permit("/s", 0).await, "0 permits");
    assert_invalid(session.try_permit("/s", 0).await, "0 permits");
    assert_eq!(count(world.store(), "/s/").await, 0);
    Ok(())
}
