//! One fault at a time, against reads, sessions and locks.

use std::time::Duration;

use support::cluster::Cluster;
use support::{TestResult, assert_fails, count, entry, eventually, value, within};
use tokio::time::timeout;
use txn_runtime::{ErrorKind, Outcome, Store, txn};

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test(flavor = "multi_thread")]
async fn a_member_that_is_cut_off_never_answers_from_stale_state() -> TestResult {
    let cluster = Cluster::start().await;
    // The leader is the hard case: for a while it believes that it still leads.
    let cut = cluster.leader().await;
    let (stale, healthy) = (
        cluster.members[cut].client().await,
        cluster.members[(cut + 1) % 3].client().await,
    );
    let healthy = Store::new(healthy).with_timeout(SECOND);
    let guard = healthy.session(60 * SECOND).await?.lock("/lock").await?;
    txn! { put "/k" = 1 }.commit(&stale).await?;

    cluster.isolate(cut);
    let tests = || {
        [
            txn! { if "/k" exists },
            txn! { if guard.held() },
            txn! { if "/k" exists || "/k" value == "" },
        ]
    };
    let early = tests().map(|test| tokio::spawn(timeout(3 * SECOND, test.commit(stale.clone()))));
    eventually("the others go on", async || {
        txn! { delete range (..) }.commit(&healthy).await.is_ok()
    })
    .await;
    for test in tests() {
        assert!(!matches!(
            timeout(SECOND, test.commit(&stale)).await,
            Ok(Ok(_))
        ));
    }
    assert!(!matches!(
        timeout(SECOND, txn! { revision }.commit(&stale)).await,
        Ok(Ok(_))
    ));
    for answer in early {
        assert!(!matches!(answer.await?, Ok(Ok(_))));
    }
    assert!(
        txn! { if guard.held() }
            .serializable()
            .commit(&stale)
            .await?
            .succeeded(),
        "the member is indeed stale"
    );

    cluster.heal();
    assert!(
        !txn! { if guard.held() }
            .commit(Store::new(stale).with_timeout(SECOND))
            .await?
            .succeeded()
    );
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn one_dead_endpoint_is_invisible() -> TestResult {
    let mut cluster = Cluster::start().await;
    cluster.members[0].front = None;
    let store = Store::new(cluster.client().await);
    for _ in 0..60 {
        txn! { put "/k" = "" }.commit(&store).await?;
    }
    assert_eq!(entry(&store, "/k").await.unwrap().version.get(), 60);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn with_markers_so_is_one_that_dies_while_in_use() -> TestResult {
    let mut cluster = Cluster::start().await;
    let counter = Store::new(cluster.client().await)
        .with_exactly_once("/once/")
        .counter("/n");
    for expected in 1..=60 {
        if expected == 30 {
            cluster.members[0].front = None;
        }
        assert_eq!(counter.add(1).await?, expected);
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_and_its_waiter_outlive_broken_streams_and_leader_changes() -> TestResult {
    let mut cluster = Cluster::start().await;
    let store = Store::new(cluster.client().await).with_timeout(SECOND);
    let session = store.session(8 * SECOND).await?;
    let (guard, waiter) = (session.lock("/lock").await?, session.clone());
    let waiter = tokio::spawn(async move { waiter.lock("/lock").await });
    eventually("the waiter is queued", async || {
        count(&store, "/lock/").await == 2
    })
    .await;

    cluster.fronts().for_each(|front| front.cut());
    let paused = cluster.leader().await;
    cluster.members[paused].pause();
    assert!(timeout(4 * SECOND, guard.lost()).await.is_err());
    assert_ne!(cluster.leader().await, paused);
    cluster.members[paused].resume();
    assert!(timeout(2 * SECOND, guard.lost()).await.is_err());

    let killed = cluster.leader().await;
    cluster.members[killed].kill();
    assert!(timeout(9 * SECOND, guard.lost()).await.is_err());
    assert!(txn! { if guard.held() }.commit(&store).await?.succeeded() && !waiter.is_finished());
    guard.unlock().await?;
    Ok(within(waiter).await??.unlock().await?)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_holder_and_a_waiter_that_are_cut_off_past_their_leases_lose_out() -> TestResult {
    let cluster = Cluster::start().await;
    let (cut_off, direct) = (
        Store::new(cluster.client().await),
        Store::new(cluster.members[0].client().await),
    );
    let (holder, waiter) = (
        cut_off.session(3 * SECOND).await?,
        cut_off.session(3 * SECOND).await?,
    );
    let former = holder.lock("/lock").await?;
    let waiter = tokio::spawn(async move { waiter.lock("/lock").await });
    eventually("the waiter is queued", async || {
        count(&direct, "/lock/").await == 2
    })
    .await;

    cluster.fronts().for_each(|front| front.silence(""));
    let successor = within(direct.session(60 * SECOND).await?.lock("/lock")).await?;
    // Had this waited, there would have been a moment with two holders that both believed in the lock.
    tokio::select! { biased; () = holder.lost() => {}, () = async {} => panic!("the loss is reported after the takeover") }
    within(former.lost()).await;
    cluster.fronts().for_each(|front| front.resume());

    // The waiter gave up by its own clock, with no word from etcd on its key.
    assert_fails(
        within(waiter).await?,
        ErrorKind::LeaseNotFound,
        Outcome::Unknown,
        "",
    );
    assert!(successor.token() > former.token());
    assert!(
        !txn! { if former.held() => put "/k" = "stale" }
            .commit(&cut_off)
            .await?
            .succeeded()
    );
    assert_eq!(value(&direct, "/k").await, None);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_holder_that_was_paused_past_its_lease_cannot_write() -> TestResult {
    let cluster = Cluster::start().await;
    let (client, runtime) = (
        cluster.client().await,
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?,
    );
    let (locked, is_locked) = tokio::sync::oneshot::channel();
    let (wake, woken) = std::sync::mpsc::channel();
    let store = Store::new(client.clone());
    let holder = std::thread::spawn(move || {
        runtime.block_on(async {
            let guard = store.session(2 * SECOND).await?.lock("/lock").await?;
            locked.send(guard.token()).unwrap();
            // Blocks this runtime's one thread, and with it the renewals.
            woken.recv().unwrap();
            let stm = store.stm(async |tx| {
                tx.require(guard.held());
                tx.put("/k", "stale");
                Ok(())
            });
            assert_fails(
                stm.await,
                ErrorKind::Fenced,
                Outcome::NotExecuted,
                "createrev",
            );
            txn! { if guard.held() => put "/k" = "stale" }
                .commit(&store)
                .await
        })
    });
    let former = is_locked.await?;
    let successor = within(
        Store::new(client.clone())
            .session(60 * SECOND)
            .await?
            .lock("/lock"),
    )
    .await?;
    wake.send(())?;
    assert!(
        !tokio::task::spawn_blocking(|| holder.join().unwrap())
            .await??
            .succeeded()
    );
    assert!(successor.token() > former && value(&client, "/k").await.is_none());
    Ok(())
}
