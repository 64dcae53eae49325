//! Acknowledging a job, alone or with its effect.

use support::{TestResult, assert_fails, assert_invalid, value};
use txn_runtime::ErrorKind::{Fenced, Unavailable};
use txn_runtime::Outcome::Unknown;
use txn_runtime::testing::MemoryKv;
use txn_runtime::{Branch, Store, txn};

use crate::{TTL, World};

on_both_back_ends!(
    ack_with_runs_in_the_namespace_of_the_queue_and_gives_its_output,
    the_job_goes_whichever_arm_runs,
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

async fn the_job_goes_whichever_arm_runs(world: World) -> TestResult {
    let store = world.store();
    let queue = store.queue("/q");
    queue.push(&7).await?;
    let job = queue.claim(&world.session().await).await?;
    let effect = txn! { if "/stock" exists => delete "/stock" };

    let tried = effect.clone().guarded_by(job.held()).commit(&store).await?;
    assert_eq!((tried, queue.len().await?), (Branch::Else(()), 1));
    let acked = job.ack_with(effect).await?;
    assert_eq!((acked, queue.len().await?), (Branch::Else(()), 0));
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
