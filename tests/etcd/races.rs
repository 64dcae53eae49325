//! One transaction is atomic, whoever else is writing.

use support::{etcd, race, value};
use txn_runtime::Branch::{Else, Then};
use txn_runtime::txn;

#[tokio::test(flavor = "multi_thread")]
async fn of_sixteen_claimants_one_wins_and_the_rest_learn_who() {
    let (_etcd, client) = etcd().await;
    let claims = race(16, |me| {
        txn! { if "/owner" absent => put "/owner" = me; else => get "/owner" as usize }
            .commit(client.clone())
    });
    let claims: Vec<_> = claims.await.into_iter().map(Result::unwrap).collect();
    let winners: Vec<usize> = (0..16).filter(|me| claims[*me].succeeded()).collect();
    assert_eq!(winners.len(), 1);
    assert!(
        claims
            .into_iter()
            .filter_map(|claim| claim.into_result().err())
            .all(|held| held.unwrap().value == winners[0])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn sixteen_cas_loops_lose_no_increment() {
    let (_etcd, client) = etcd().await;
    race(16, |_| {
        let client = client.clone();
        async move {
            let (mut seen, mut left) = (txn! { get "/n" as u32 }.commit(&client).await.unwrap(), 5);
            // An attempt fails only because one of the 80 increments went through.
            for _ in 0..=160 {
                let next = seen.as_ref().map_or(1, |entry| entry.value + 1);
                let swap = txn! { if "/n" unchanged since seen => put "/n" = next, get "/n" as u32; else => get "/n" as u32 };
                match swap.commit(&client).await.unwrap() {
                    Then(_) if left == 1 => return,
                    Then(now) => (seen, left) = (now, left - 1),
                    Else(now) => seen = now,
                }
            }
        }
    })
    .await;
    assert_eq!(value(&client, "/n").await.as_deref(), Some("80"));
}
