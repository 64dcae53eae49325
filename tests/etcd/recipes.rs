//! Common jobs, written as a user would first write them.

use support::spy::Spy;
use support::{TestResult, count, etcd, lease, value};
use txn_runtime::Branch::{self, Else, Then};
use txn_runtime::wire::RequestOp;
use txn_runtime::{Entry, Error, Kv, Output, Txn, cond, txn};

#[tokio::test]
async fn take_the_leader_key_if_it_is_mine_or_absent() -> TestResult {
    let (_etcd, client) = etcd().await;
    for (me, wins) in [("a", true), ("a", true), ("b", false)] {
        let take = txn! { if "/leader" value == me || "/leader" absent => put "/leader" = me };
        assert_eq!(take.commit(&client).await?.succeeded(), wins);
    }
    assert_eq!(value(&client, "/leader").await.as_deref(), Some("a"));
    Ok(())
}

#[tokio::test]
async fn create_or_accept_an_equal_value_or_return_the_other() -> TestResult {
    let (_etcd, client) = etcd().await;
    let ensure = |v: &str| txn! { if "/k" absent => put "/k" = v; else if "/k" value == v => (); else => get "/k" as String };
    assert_eq!(ensure("a").commit(&client).await?, Then(()));
    assert_eq!(ensure("a").commit(&client).await?, Else(Then(())));
    assert!(
        matches!(ensure("b").commit(&client).await?, Else(Else(Some(other))) if other.value == "a")
    );
    Ok(())
}

#[tokio::test]
async fn check_128_reads_and_apply_128_changes_in_one_flat_request() -> TestResult {
    enum Change {
        Put(String, u32),
        Delete(String),
    }
    let (_etcd, client) = etcd().await;
    let reads = txn! { for n in 0..128 { put "/k/{n}" = n } };
    reads.commit(&client).await?;
    let reads = txn! { get prefix "/k/" }.commit(&client).await?;
    let changes: Vec<Change> = (0..128)
        .map(|n| {
            if n % 2 == 0 {
                Change::Put(format!("/k/{n}"), 7)
            } else {
                Change::Delete(format!("/k/{n}"))
            }
        })
        .collect();
    let apply = txn! {
        if for seen in &reads { seen.key unchanged since seen }
        => for change in &changes {
            match change {
                Change::Put(key, value) => { put key = value },
                Change::Delete(key) => { delete key },
            }
        }
    };
    let spy = Spy::on(&client);
    assert_eq!(
        (
            apply.clone().commit(&spy).await?,
            apply.commit(&client).await?
        ),
        (Then(()), Else(()))
    );
    let request = &spy.take()[0];
    assert_eq!((request.compare.len(), request.success.len()), (128, 128));
    assert!(
        !request
            .success
            .iter()
            .any(|op| matches!(op, RequestOp::Txn(_)))
    );
    assert_eq!(count(&client, "/k/").await, 64);
    Ok(())
}

#[tokio::test]
async fn fence_a_write_only_if_a_lease_was_configured() -> TestResult {
    let (_etcd, client) = etcd().await;
    let mine = lease(&client).await;
    txn! { put "/leader" = "me" lease mine }
        .commit(&client)
        .await?;
    for (configured, goes_through) in [(None, true), (Some(mine), true), (Some(mine + 1), false)] {
        let write =
            txn! { if when let Some(id) = configured { "/leader" lease == id } => put "/k" = "v" };
        assert_eq!(write.commit(&client).await?.succeeded(), goes_through);
    }
    Ok(())
}

#[tokio::test]
async fn read_the_current_value_on_failure_only_if_asked() -> TestResult {
    let (_etcd, client) = etcd().await;
    let create = |asked: bool| txn! { if "/k" absent => put "/k" = 1; else => when asked { get "/k" as u8 } };
    assert_eq!(create(true).commit(&client).await?, Then(()));
    assert_eq!(create(false).commit(&client).await?, Else(None));
    assert!(matches!(
        create(true).commit(&client).await?,
        Else(Some(Some(Entry { value: 1, .. })))
    ));
    Ok(())
}

#[tokio::test]
async fn under_one_fence_delete_each_stale_key_that_is_unchanged() -> TestResult {
    let (_etcd, client) = etcd().await;
    let stale = txn! { put "/leader" = "me", for n in 0..3 { put "/s/{n}" = n }, get prefix "/s/" }
        .commit(&client)
        .await?;
    txn! { put "/s/1" = "fresh" }.commit(&client).await?;
    let sweep = |me: &str| {
        let fence = cond! { "/leader" value == me };
        txn! { if fence => for entry in &stale { if entry.key unchanged since entry => delete entry.key } }
    };
    assert_eq!(sweep("other").commit(&client).await?, Else(()));
    assert_eq!(
        sweep("me").commit(&client).await?,
        Then(vec![Then(()), Else(()), Then(())])
    );
    assert_eq!(count(&client, "/s/").await, 1);
    Ok(())
}

fn guarded_move(job: u32) -> Txn<Branch<(), u64>> {
    txn! { if "/todo/{job}" exists => delete "/todo/{job}", put "/done/{job}" = ""; else => count "/todo/{job}" }
}

async fn commit_any<R: Output>(txn: Txn<R>, kv: &impl Kv) -> Result<R, Error> {
    txn.commit(kv).await
}

#[tokio::test]
async fn one_stale_guard_stops_all_merged_moves() -> TestResult {
    let (_etcd, client) = etcd().await;
    txn! { for job in 1..=5 { put "/todo/{job}" = "" } }
        .commit(&client)
        .await?;
    assert_eq!(
        commit_any(Txn::all([1, 9, 2].map(guarded_move)), &client).await?,
        Else(vec![1, 0, 1])
    );
    assert_eq!(count(&client, "/done/").await, 0);
    assert_eq!(
        commit_any(Txn::all([1, 2].map(guarded_move)), &client).await?,
        Then(vec![(), ()])
    );
    assert_eq!(
        commit_any(Txn::all([].map(guarded_move)), &client).await?,
        Then(vec![])
    );

    let wrapped = txn! { match 3 { job => { { run guarded_move(job) } } } };
    assert_eq!(
        wrapped.clone().and(guarded_move(1)).commit(&client).await?,
        Else((1, 0))
    );
    assert_eq!(
        wrapped
            .and(txn! { if "/done/1" exists => count prefix "/done/" })
            .commit(&client)
            .await?,
        Then(((), 3))
    );

    let each = txn! { for job in [4, 9] { run guarded_move(job) } };
    assert_eq!(each.commit(&client).await?, [Then(()), Else(0)]);
    Ok(())
}

#[tokio::test]
async fn join_a_queue_and_read_its_oldest_entry_in_one_trip() -> TestResult {
    let (_etcd, client) = etcd().await;
    for me in ["z", "a"] {
        let join = txn! { if "/q/{me}" absent => put "/q/{me}" = me, get prefix "/q/" as String order by createrev limit 1 };
        assert_eq!(
            join.commit(&client).await?.into_result().unwrap().entries[0].value,
            "z"
        );
    }
    Ok(())
}
