//! Elections, as leaders and observers see them.

use std::time::Duration;

use support::{TestResult, assert_invalid, eventually, value, waits};
use tokio::time::sleep;
use txn_runtime::live::Follow;
use txn_runtime::{Entry, Error, txn};

use crate::{TTL, World};

on_both_back_ends!(
    an_observer_sees_a_new_leader_a_new_value_and_then_nobody,
    an_observer_ignores_deeper_names_and_strips_its_namespace,
    a_deposed_leader_stops_and_the_next_takes_over,
);

async fn next_value(observer: &mut Follow<Option<Entry>>) -> Option<String> {
    let leader = observer.recv().await.unwrap()?;
    Some(leader.decode().unwrap())
}

async fn an_observer_sees_a_new_leader_a_new_value_and_then_nobody(world: World) -> TestResult {
    let mut observer = world.store().observe("/e");
    assert_eq!(next_value(&mut observer).await, None);
    let first = world.session().await.campaign("/e", "a").await?;
    assert_eq!(next_value(&mut observer).await.unwrap(), "a");

    let session = world.session().await;
    let second = async move { session.campaign("/e", "a").await };
    let second = world.line_up("/e/", second).await;
    assert!(waits(observer.recv()).await, "a candidate is no news");

    // The value is the same, but the leader is another.
    first.unlock().await?;
    let second = second.await??;
    assert_eq!(observer.recv().await?.unwrap().key, second.key());

    second.proclaim("b").await?;
    assert_eq!(next_value(&mut observer).await.unwrap(), "b");
    second.unlock().await?;
    assert_eq!(next_value(&mut observer).await, None);
    assert_invalid(world.store().observe("").recv().await, "empty");
    Ok(())
}

async fn an_observer_ignores_deeper_names_and_strips_its_namespace(world: World) -> TestResult {
    let store = world.store().namespace("/tenant");
    let (session, mut deeper) = (store.session(TTL).await?, Vec::new());
    for index in 0..20 {
        deeper.push(session.campaign(format!("/e/{index}"), "deeper").await?);
    }
    let mut observer = store.observe("/e");
    assert_eq!(next_value(&mut observer).await, None);
    let leader = session.campaign("/e", "ours").await?;
    assert_eq!(observer.recv().await?.unwrap().key, leader.key());
    assert_eq!(store.leader("/e").await?.unwrap().key, leader.key());
    Ok(())
}

async fn a_deposed_leader_stops_and_the_next_takes_over(world: World) -> TestResult {
    let (store, session) = (world.store(), world.session().await);
    let term = session.campaign("/e", "old").await?;
    let (key, old_fence) = (term.key().to_vec(), term.held());
    let leading = tokio::spawn(async move {
        for _ in 0..100_000 {
            tokio::select! {
                () = term.lost() => return Ok(true),
                () = sleep(Duration::from_millis(5)) => {}
            }
            let _ = txn! { if term.held() => put "/plan" = "old" }
                .commit(&store)
                .await?;
        }
        Ok::<_, Error>(false)
    });
    let (store, rival) = (world.store(), world.session().await);
    let next = async move { rival.campaign("/e", "new").await };
    let next = world.line_up("/e/", next).await;
    eventually("it leads", async || value(&store, "/plan").await.is_some()).await;

    // Its session lives on, so only the guard's watch can tell it.
    txn! { delete key }.commit(&store).await?;
    let next = next.await??;
    let plan = txn! { if next.held() => put "/plan" = "new" };
    assert!(plan.commit(&store).await?.succeeded());
    assert!(leading.await??);
    assert!(!txn! { if old_fence }.commit(&store).await?.succeeded());
    assert_eq!(value(&store, "/plan").await.unwrap(), "new");
    Ok(())
}
