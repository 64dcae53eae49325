//! Jobs that are added inside a user's transaction.

use support::spy::Spy;
use support::{TestResult, assert_invalid, count, value};
use txn_runtime::testing::MemoryKv;
use txn_runtime::{Store, txn};

use crate::World;
use crate::jobs::drain;

on_both_back_ends!(
    a_job_is_added_only_if_its_arm_runs,
    each_use_and_each_commit_adds_a_job_in_source_order,
    a_job_reaches_its_queue_through_any_namespace,
);

async fn a_job_is_added_only_if_its_arm_runs(world: World) -> TestResult {
    let store = world.store();
    let queue = store.queue("/q");
    let order = txn! {
        if "/order" absent || "/order" value == "open" => put "/order" = "placed", run queue.enqueue(&1);
        else => run queue.enqueue(&2)
    };
    assert!(order.clone().commit(&store).await?.succeeded());
    assert!(!order.commit(&store).await?.succeeded());
    assert_eq!(drain::<u32>(&queue, &world.session().await).await?, [1, 2]);
    Ok(())
}

async fn each_use_and_each_commit_adds_a_job_in_source_order(world: World) -> TestResult {
    let store = world.store();
    let queue = store.queue("/q");
    let same = queue.enqueue(&99);
    let many = txn! {
        run same.clone(), run same, for number in (0..18).rev() { run queue.enqueue(&number) }
    };
    many.clone().commit(&store).await?;
    many.commit(&store).await?;

    let once = Vec::from_iter([99, 99].into_iter().chain((0..18).rev()));
    assert_eq!(
        drain::<u32>(&queue, &world.session().await).await?,
        once.repeat(2)
    );
    Ok(())
}

async fn a_job_reaches_its_queue_through_any_namespace(world: World) -> TestResult {
    let root = world.store();
    let (ours, theirs) = (root.namespace("/a"), root.namespace("/b"));
    let queue = ours.queue("/q");
    for (number, store) in [(0, &root), (1, &ours), (2, &theirs)] {
        txn! { put "/k" = number, run queue.enqueue(&number) }
            .commit(store)
            .await?;
    }
    assert_eq!(value(&root, "/b/k").await.unwrap(), "2");
    assert_eq!(theirs.queue::<u32>("/q").len().await?, 0);
    assert_eq!(
        drain::<u32>(&root.queue("/a/q"), &world.session().await).await?,
        [0, 1, 2]
    );
    Ok(())
}

#[tokio::test]
async fn enqueue_works_on_a_bare_back_end_and_is_refused_elsewhere() -> TestResult {
    let kv = MemoryKv::new();
    let enqueue = Store::new(kv.clone()).queue("/q").enqueue(&7);
    let own = Spy::on(kv.clone());
    assert_invalid(enqueue.clone().commit(&own).await, "`enqueue`");
    let store = Store::from_kv(own.clone());
    assert_invalid(enqueue.clone().commit(&store).await, "`enqueue`");
    assert_invalid(enqueue.clone().into_request().map(drop), "`enqueue`");
    assert_eq!(own.take().len(), 0);

    enqueue.commit(&kv).await?;
    assert_eq!(count(&kv, "/q/").await, 1);
    Ok(())
}
