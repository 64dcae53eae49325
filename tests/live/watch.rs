//! `watch`.

use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use support::{TestResult, assert_invalid, eventually, race, setting, waits, within};
use tokio::task::yield_now;
use tokio::time::timeout;
use txn_runtime::live::Event;
use txn_runtime::testing::MemoryKv;
use txn_runtime::{ErrorKind, txn};

use crate::rig::{Rig, Scope, TTL, next, put, summary};

in_each_scope!(
    a_listing_comes_first_and_then_each_revision_whole,
    one_key_or_only_keys_or_everything_can_be_watched,
    after_starts_with_no_listing_if_the_history_is_there,
    what_is_not_a_listing_is_invalid_on_every_call,
    one_value_that_does_not_decode_hides_no_other,
    a_break_before_the_first_event_leaves_no_gap,
    a_key_deleted_at_exactly_the_compacted_revision_is_not_missed,
    a_backlog_of_over_1000_revisions_and_4_mib_comes_in_order,
    a_reader_that_stops_is_cut_loose_and_holds_up_nobody,
    recv_can_be_dropped_at_any_point,
);

async fn a_listing_comes_first_and_then_each_revision_whole(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    rig.put("/k/b", 2).await;
    let listed = rig.put("/k/a", 1).await;
    let mut watch = rig.store.watch(txn! { get prefix "/k/" as u32 });
    let first = within(watch.recv()).await?;
    assert_eq!(
        (first.revision, &*summary(&first)),
        (listed, "reset /k/a=1 /k/b=2")
    );

    let session = rig.writer.session(TTL).await?;
    let mixed = txn! {
        put "/k/d" = 4 lease session, delete "/k/a", put "/other" = 0, put "/k/c" = 3 lease session, revision
    };
    let mixed = mixed.commit(&rig.writer).await?;
    rig.put("/other", 1).await;
    session.close().await?;
    let second = within(watch.next()).await.unwrap()?;
    assert_eq!(
        (second.revision, &*summary(&second)),
        (mixed, "/k/d=4 -/k/a /k/c=3")
    );
    assert_eq!(next(&mut watch).await, "-/k/c -/k/d");

    assert!(waits(watch.recv()).await);
    drop(watch);
    rig.until_watches(0).await;
    Ok(())
}

async fn one_key_or_only_keys_or_everything_can_be_watched(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    let mut one = rig.store.watch(txn! { get "/k" as u32 });
    let mut all = rig.store.watch(txn! { get range (..) as u32 });
    let mut keys = rig.store.watch(txn! { keys prefix "/k/" });
    assert_eq!(next(&mut one).await, "reset");
    assert_eq!(next(&mut all).await, "reset");
    assert!(within(keys.recv()).await?.events.is_empty());

    rig.put("/k/a", 1).await;
    rig.put("/k", 2).await;
    assert_eq!(next(&mut one).await, "/k=2");
    assert_eq!(next(&mut all).await, "/k/a=1");
    let events = within(keys.recv()).await?.events;
    assert!(matches!(&events[..], [Event::Put(entry)] if entry.key == b"/k/a"));
    Ok(())
}

async fn after_starts_with_no_listing_if_the_history_is_there(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    let first = rig.put("/k/a", 1).await;
    let second = rig.put("/k/b", 2).await;
    let third = rig.put("/k/a", 3).await;
    let after = |revision: i64| {
        rig.store
            .watch(txn! { get prefix "/k/" as u32 })
            .after(revision)
    };
    assert_eq!(next(&mut after(0)).await, "/k/a=1");
    assert_eq!(next(&mut after(first.get())).await, "/k/b=2");
    assert!(waits(after(third.get()).recv()).await);
    assert_eq!(
        next(&mut after(third.get() + 1)).await,
        "reset /k/a=3 /k/b=2"
    );
    assert_eq!(next(&mut after(i64::MAX)).await, "reset /k/a=3 /k/b=2");
    assert_invalid(after(-1).recv().await, "below zero");

    rig.compact(second).await;
    assert_eq!(next(&mut after(second.get())).await, "/k/a=3");
    assert_eq!(next(&mut after(first.get())).await, "reset /k/a=3 /k/b=2");
    Ok(())
}

async fn what_is_not_a_listing_is_invalid_on_every_call(scope: Scope) -> TestResult {
    let store = scope.store(MemoryKv::new());
    for listing in [
        txn! { get prefix "/k/" limit 5 },
        txn! { get prefix "/k/" order by modrev desc },
        txn! { get prefix "/k/" where modrev > 3 },
        txn! { get prefix "/k/", put "/x" = 1 },
    ] {
        assert_invalid(
            store.cache(listing.clone()).await,
            "`cache` takes a listing",
        );
        assert_invalid(
            store.scan(listing.clone()).recv().await,
            "`scan` takes a listing",
        );
        let mut watch = store.watch(listing);
        assert_invalid(watch.recv().await, "`watch` takes a listing");
        assert_invalid(watch.next().await.unwrap(), "`watch` takes a listing");
        assert!(watch.next().await.is_none());
    }
    let of_a_write = txn! { put "/k" = 1 returning prev };
    assert_invalid(store.watch(of_a_write).recv().await, "takes a listing");
    let of_the_past = txn! { get prefix "/k/" at 1 };
    assert_invalid(store.watch(of_the_past).recv().await, "no `at`");
    Ok(())
}

async fn one_value_that_does_not_decode_hides_no_other(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    txn! { put "/k/a" = "text", put "/k/b" = 1 }
        .commit(&rig.writer)
        .await?;
    let mut watch = rig.store.watch(txn! { get prefix "/k/" as u32 });
    assert_eq!(next(&mut watch).await, "reset /k/a=? /k/b=1");

    txn! { put "/k/b" = "text", put "/k/a" = 2 }
        .commit(&rig.writer)
        .await?;
    let changes = within(watch.recv()).await?;
    assert_eq!(summary(&changes), "/k/b=? /k/a=2");
    assert!(matches!(
        &changes.events[0],
        Event::Undecodable(entry, error) if entry.value == b"text" && error.kind() == ErrorKind::Decode
    ));
    Ok(())
}

async fn a_break_before_the_first_event_leaves_no_gap(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    let mut watch = rig.store.watch(txn! { get prefix "/k/" as u32 });
    assert_eq!(next(&mut watch).await, "reset");
    rig.disconnect().await;
    rig.put("/k/a", 1).await;
    rig.delete("/k/a").await;
    rig.reconnect();
    assert_eq!(next(&mut watch).await, "/k/a=1");
    assert_eq!(next(&mut watch).await, "-/k/a");
    Ok(())
}

/// Old servers accept a watch that starts at the compacted revision, and leave out its deletes.
async fn a_key_deleted_at_exactly_the_compacted_revision_is_not_missed(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    txn! { put "/k/a" = 1, put "/k/b" = 2 }
        .commit(&rig.writer)
        .await?;
    let mut watch = rig.store.watch(txn! { get prefix "/k/" as u32 });
    assert_eq!(next(&mut watch).await, "reset /k/a=1 /k/b=2");
    rig.disconnect().await;
    rig.compact(rig.delete("/k/a").await).await;
    rig.put("/k/c", 3).await;
    rig.reconnect();
    assert_eq!(next(&mut watch).await, "reset /k/b=2 /k/c=3");
    Ok(())
}

async fn a_backlog_of_over_1000_revisions_and_4_mib_comes_in_order(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    let mut watch = rig.store.watch(txn! { get prefix "/k/" });
    let listed = within(watch.recv()).await?.revision.get();
    rig.disconnect().await;
    race(20, |task| {
        let (writer, value) = (rig.writer.clone(), vec![0_u8; 5000]);
        async move {
            for _ in 0..55 {
                let write = txn! { put "/k/{task}/a" = value, put "/k/{task}/b" = 1 };
                write.commit(&writer).await.unwrap();
            }
        }
    })
    .await;
    rig.reconnect();
    for n in 1..=1100 {
        let changes = within(watch.recv()).await?;
        let found = (changes.revision.get(), changes.reset, changes.events.len());
        assert_eq!(found, (listed + n, false, 2));
        // etcd sends 1,000 revisions at a time, under a header that has its latest revision.
        if n == 1 {
            rig.proxy.cut();
        }
    }
    Ok(())
}

async fn a_reader_that_stops_is_cut_loose_and_holds_up_nobody(scope: Scope) -> TestResult {
    const RENEWALS: &str = "etcd_debugging_lease_renewed_total";
    let rig = Rig::start(scope).await;
    let session = rig.store.session(Duration::from_secs(12)).await?;
    let [mut stopped, mut reading] = [(); 2].map(|()| rig.store.watch(txn! { get "/k" }));
    within(stopped.recv()).await?;
    within(reading.recv()).await?;

    let (mebibyte, mut written) = (vec![0_u8; 1 << 20], Vec::new());
    for _ in 0..12 {
        let revision = txn! { put "/k" = mebibyte, revision }
            .commit(&rig.writer)
            .await?;
        assert_eq!(within(reading.recv()).await?.revision, revision);
        written.push(revision);
    }
    // With its watch gone from the server, nothing more can pile up for the one that stopped.
    rig.until_watches(1).await;
    let before = rig.metric(RENEWALS).await;
    eventually("the session is renewed", async || {
        rig.metric(RENEWALS).await > before
    })
    .await;
    assert!(!session.is_lost());

    for revision in written {
        let changes = within(stopped.recv()).await?;
        assert_eq!((changes.revision, changes.reset), (revision, false));
    }
    Ok(())
}

async fn recv_can_be_dropped_at_any_point(scope: Scope) -> TestResult {
    let seed = setting("TXN_SEED", 1);
    println!("TXN_SEED={seed}");
    let mut rng = fastrand::Rng::with_seed(seed);
    let rig = Rig::start(scope).await;
    let start = rig.put("/k", 0).await;
    let mut watch = rig.store.watch(txn! { get "/k" as u32 }).after(start);
    let writer = rig.writer.clone();
    let writing = tokio::spawn(async move {
        for n in 1..=100 {
            put(&writer, "/k", n).await;
        }
    });
    let mut drops = 0;
    for n in 1..=100 {
        let changes = within(async {
            loop {
                let pause = Duration::from_micros(rng.u64(..2000));
                let received = match rng.bool() {
                    true => watch.recv().now_or_never(),
                    false => timeout(pause, watch.recv()).await.ok(),
                };
                if let Some(changes) = received {
                    break changes;
                }
                drops += 1;
                yield_now().await;
            }
        });
        assert_eq!(summary(&changes.await?), format!("/k={n}"));
        if rng.u8(..20) == 0 {
            rig.proxy.cut();
        }
    }
    assert!(drops > 0);
    Ok(writing.await?)
}
