//! Acknowledging a job, alone or with its effect.

use futures_util::FutureExt;
use support::{TestResult, assert_fails, assert_invalid, count, value};
use txn_runtime::Branch::{Else, Then};
use txn_runtime::ErrorKind::{Fenced, Unavailable};
use txn_runtime::Outcome::{NotExecuted, Unknown};
use txn_runtime::testing::MemoryKv;
use txn_runtime::{Store, txn};

use crate::{TTL, World};

on_both_back_ends!(
    ack_with_runs_in_the_namespace_of_the_queue_and_gives_its_output,
    the_job_stays_claimed_if_no_condition_holds,
    the_job_goes_with_any_arm_that_takes_effect,
    acks_in_one_batch_are_each_decided_on_their_own,
    an_ack_that_is_refused_keeps_the_claim,
);

async fn ack_with_runs_in_the_namespace_of_the_queue_and_gives_its_output(
    world: World,
) -> TestResult {
    let root = world.store();
    let (queue, next) = (root.namespace("/a").queue("/q"), root.queue("/next"));
    queue.push(&7).await?;
    let job = queue.claim(&world.session().await).await?;
    let effect = txn! { put "/k" = "v", get "/k" as String, run next.enqueue(&8) };
    let (entry, ()) = job.ack_with(effect).await?;

    assert_eq!(entry.unwrap().key, b"/k");
    assert_eq!(value(&root, "/a/k").await.unwrap(), "v");
    assert_eq!((queue.len().await?, next.len().await?), (0, 1));
    assert_fails(job.ack().await, Fenced, Unknown, "an earlier `ack`");
    Ok(())
}

/// A store with each of the settings that change how a commit is sent.
fn stores(world: &World) -> [Store; 4] {
    let once = || world.store().with_exactly_once("/once/");
    [
        world.store(),
        world.store().with_batching(),
        once(),
        once().with_batching(),
    ]
}

async fn the_job_stays_claimed_if_no_condition_holds(world: World) -> TestResult {
    let session = world.session().await;
    for store in stores(&world) {
        let queue = store.queue("/q");
        queue.push(&7).await?;
        let job = queue.claim(&session).await?;
        let ship = txn! {
            if "/stock" exists => delete "/stock";
            else if "/spare" exists || "/loan" value == "yes" => delete "/spare";
            else => count "/stock"
        };
        assert_eq!(job.ack_with(ship.clone()).await?, Else(Else(0)));
        let spliced = txn! { run ship.clone() };
        assert_eq!(job.ack_with(spliced).await?, Else(Else(0)));
        let decided = txn! { if for key in [""; 0] { key exists } && "/stock" exists };
        assert_eq!(job.ack_with(decided).await?, Else(()));
        assert_eq!(queue.len().await?, 1);
        assert!(txn! { if job.held() }.commit(&store).await?.succeeded());
        assert!(job.lost().now_or_never().is_none());

        txn! { put "/spare" = 1 }.commit(&store).await?;
        assert_eq!(job.ack_with(ship).await?, Else(Then(())));
        assert_eq!(count(&store, "/q/").await, 0);
        assert!(job.lost().now_or_never().is_some());
    }
    Ok(())
}

async fn the_job_goes_with_any_arm_that_takes_effect(world: World) -> TestResult {
    let session = world.session().await;
    for store in stores(&world) {
        let queue = store.queue("/q");
        for number in 0..4 {
            queue.push(&number).await?;
        }
        let claim = async || queue.claim(&session).await;
        let only_holds = txn! { if "/stock" absent };
        assert_eq!(claim().await?.ack_with(only_holds).await?, Then(()));
        let else_writes = txn! { if "/stock" exists => delete "/stock"; else => put "/short" = 1 };
        assert_eq!(claim().await?.ack_with(else_writes).await?, Else(()));
        let fails = txn! { if "/stock" exists => delete "/stock" };
        let beside = txn! { put "/tried" = 1, run fails.clone() };
        assert_eq!(claim().await?.ack_with(beside).await?, Else(()));
        let inside = txn! { if "/stock" absent => run fails };
        assert_eq!(claim().await?.ack_with(inside).await?, Then(Else(())));
        assert_eq!(count(&store, "/q/").await, 0);
    }
    Ok(())
}

async fn acks_in_one_batch_are_each_decided_on_their_own(world: World) -> TestResult {
    let store = world.store().with_batching();
    let (queue, session) = (store.queue("/q"), world.session().await);
    txn! { put "/stock/0" = 1, run queue.enqueue(&0), run queue.enqueue(&1) }
        .commit(&store)
        .await?;
    let (first, second) = (queue.claim(&session).await?, queue.claim(&session).await?);
    let ship = |n: u32| txn! { if "/stock/{n}" exists => delete "/stock/{n}" };
    let shipped = tokio::try_join!(first.ack_with(ship(0)), second.ack_with(ship(1)))?;
    assert_eq!((shipped, queue.len().await?), ((Then(()), Else(())), 1));

    // The try that left it claimed puts nothing in doubt.
    world.revoke(session.id()).await;
    assert_fails(second.ack().await, Fenced, NotExecuted, "is gone");
    Ok(())
}

async fn an_ack_that_is_refused_keeps_the_claim(world: World) -> TestResult {
    let queue = world.store().queue("/q");
    queue.push(&7).await?;
    let job = queue.claim(&world.session().await).await?;
    let no_key = String::new();
    assert_invalid(job.ack_with(txn! { put no_key = "v" }).await, "empty");
    assert_eq!(queue.len().await?, 1);
    job.ack().await?;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn after_a_lost_reply_a_second_ack_is_fenced_as_unknown() -> TestResult {
    let kv = MemoryKv::new();
    let store = Store::new(kv.clone());
    let queue = store.queue("/q");
    queue.push(&7).await?;
    let job = queue.claim(&store.session(TTL).await?).await?;

    kv.lose_next_reply();
    assert_fails(job.ack().await, Unavailable, Unknown, "lost the reply");
    assert_fails(job.ack().await, Fenced, Unknown, "an earlier `ack`");
    assert_eq!(queue.len().await?, 0);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn with_exactly_once_a_push_a_claim_and_an_ack_get_over_lost_replies() -> TestResult {
    let kv = MemoryKv::new();
    let store = Store::new(kv.clone()).with_exactly_once("/once/");
    let (queue, session) = (store.queue::<u32>("/q"), store.session(TTL).await?);

    kv.lose_next_reply();
    queue.push(&7).await?;
    assert_eq!(queue.len().await?, 1);

    kv.lose_next_reply();
    let job = queue.claim(&session).await?;
    assert_eq!((job.value()?, job.attempt()), (7, 1));

    kv.lose_next_reply();
    let revision = job.ack_with(txn! { put "/k" = "v", revision }).await?;
    let effect = support::entry(&kv, "/k").await.unwrap();
    assert_eq!((effect.mod_revision, effect.version.get()), (revision, 1));
    assert_eq!(queue.len().await?, 0);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn with_exactly_once_a_lost_reply_still_tells_whether_the_job_stayed() -> TestResult {
    let kv = MemoryKv::new();
    let store = Store::new(kv.clone()).with_exactly_once("/once/");
    let queue = store.queue::<u32>("/q");
    queue.push(&7).await?;
    let job = queue.claim(&store.session(TTL).await?).await?;
    let ship = txn! { if "/a" exists => delete "/a"; else if "/b" exists => delete "/b" };

    kv.lose_next_reply();
    assert_eq!(job.ack_with(ship.clone()).await?, Else(Else(())));
    assert_eq!(queue.len().await?, 1);

    txn! { put "/b" = 1 }.commit(&store).await?;
    kv.lose_next_reply();
    assert_eq!(job.ack_with(ship).await?, Else(Then(())));
    assert_eq!(queue.len().await?, 0);
    Ok(())
}
