//! `wait`.

use support::proxy::Fault;
use support::{TestResult, assert_invalid, count, entry, value, waits, within};
use txn_runtime::{Outcome, txn};

use crate::rig::{Rig, Scope, TTL};

in_each_scope!(
    a_condition_that_holds_commits_with_no_watch,
    the_arm_runs_once_every_part_of_the_condition_holds,
    a_span_is_waited_for_until_its_last_key_expires,
    each_token_goes_to_one_of_many_waiters,
    a_wait_that_cannot_work_is_invalid,
    a_lost_reply_is_unknown_unless_exactly_once_is_on,
);

async fn a_condition_that_holds_commits_with_no_watch(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    let claim = txn! { if "/k" absent => put "/k" = 1, get "/k" as u32 };
    let claimed = within(rig.store.wait(claim)).await?.unwrap();
    assert_eq!((claimed.key_str()?, claimed.value), ("/k", 1));
    let opened = r#"grpc_server_started_total{grpc_method="Watch""#;
    assert_eq!(rig.metric(opened).await, 0);
    Ok(())
}

async fn the_arm_runs_once_every_part_of_the_condition_holds(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    rig.put("/owner", 1).await;
    let store = rig.store.clone();
    let mut waiter = tokio::spawn(async move {
        let claim = txn! {
            if ("/job" exists || "/spare" exists) && "/owner" absent
            => put "/owner" = "mine", get "/spare" as u32
        };
        store.wait(claim).await
    });
    rig.until_watches(3).await;
    rig.put("/spare", 7).await;
    assert!(waits(&mut waiter).await);
    assert_eq!(rig.proxy.take_requests("mine"), 0, "a write was sent early");

    rig.delete("/owner").await;
    assert_eq!(within(waiter).await??.unwrap().value, 7);
    assert_eq!(value(&rig.writer, "/owner").await.unwrap(), "mine");
    rig.until_watches(0).await;
    Ok(())
}

async fn a_span_is_waited_for_until_its_last_key_expires(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    let session = rig.writer.session(TTL).await?;
    let fill = txn! { put "/k/a" = 1, put "/k/b" = 1 lease session };
    fill.commit(&rig.writer).await?;
    let mut emptied = Box::pin(rig.store.wait(txn! { if prefix "/k/" absent }));
    assert!(waits(&mut emptied).await);
    rig.delete("/k/a").await;
    assert!(waits(&mut emptied).await);
    session.close().await?;
    Ok(within(emptied).await?)
}

async fn each_token_goes_to_one_of_many_waiters(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    let take = |n: u32| {
        let store = rig.store.clone();
        let take = txn! { if "/token" exists => get "/token" as u32, delete "/token", put "/took/{n}" = 1 };
        tokio::spawn(async move { store.wait(take).await })
    };
    let takers: Vec<_> = (0..8).map(take).collect();
    for token in 0..8_u32 {
        let offer = txn! { if "/token" absent => put "/token" = token };
        within(rig.writer.wait(offer)).await?;
    }
    let mut taken = Vec::new();
    for taker in takers {
        taken.push(within(taker).await??.unwrap().value);
    }
    taken.sort_unstable();
    assert_eq!(taken, [0, 1, 2, 3, 4, 5, 6, 7]);
    assert_eq!(count(&rig.writer, "/took/").await, 8);
    Ok(())
}

async fn a_wait_that_cannot_work_is_invalid(scope: Scope) -> TestResult {
    let Rig {
        store,
        server: _server,
        proxy: _proxy,
        ..
    } = Rig::start(scope).await;
    let (never, from, to) = (false, "/b", "/a");
    let constant = txn! { if never => put "/x" = 1 };
    assert_invalid(within(store.wait(constant)).await, "never end");
    let partly_constant = txn! { if "/x" exists && never };
    assert_invalid(within(store.wait(partly_constant)).await, "never end");
    let of_no_key = txn! { if range from..to version > 0 };
    assert_invalid(within(store.wait(of_no_key)).await, "");
    let write_in_else = txn! { if "/y" exists => put "/x" = 1; else => put "/x" = 2 };
    assert_invalid(within(store.wait(write_in_else)).await, "`else`");
    let op_beside = txn! { put "/x" = 1, { if "/y" exists => put "/z" = 1 } };
    assert_invalid(within(store.wait(op_beside)).await, "beside");
    assert_eq!(count(&store, "/x").await, 0);
    Ok(())
}

async fn a_lost_reply_is_unknown_unless_exactly_once_is_on(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    let write = |key: &str| txn! { if "/stop" absent => put key = "payload" };
    rig.proxy.inject(Fault::DropReply, "payload");
    let error = within(rig.store.wait(write("/a"))).await.unwrap_err();
    assert_eq!(error.outcome(), Outcome::Unknown);

    rig.proxy.inject(Fault::DropReply, "payload");
    let exact = rig.store.clone().with_exactly_once("/once/");
    within(exact.wait(write("/b"))).await?;
    assert_eq!(rig.proxy.disarm(), 0);
    for key in ["/a", "/b"] {
        assert_eq!(entry(&rig.writer, key).await.unwrap().version.get(), 1);
    }
    Ok(())
}
