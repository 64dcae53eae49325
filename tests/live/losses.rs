//! Events that a compaction takes from a watch that is behind, of which old servers give no notice.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::{join_all, select_all};
use support::network::slow;
use support::{TestResult, assert_fails, count, eventually, race, waits, within};
use tokio::time::{sleep, timeout};
use txn_runtime::live::{Event, Watch};
use txn_runtime::testing::MemoryKv;
use txn_runtime::{ErrorKind, Outcome, Revision, Session, Store, txn};

use crate::rig::{Rig, Scope, TTL, contents, despite_outages, next, put, text};

/// The default of a store.
const TIMEOUT: Duration = Duration::from_secs(5);

const TXNS: &str = r#"grpc_server_started_total{grpc_method="Txn""#;

/// Reads a watch of every write from `first` to `last`, and gives the keys that are left.
async fn keys_with_no_gap<V>(
    watch: &mut Watch<V>,
    mut keys: BTreeSet<String>,
    [first, last]: [Revision; 2],
) -> BTreeSet<String> {
    let mut due = first.get();
    while due <= last.get() {
        let changes = despite_outages!(watch.recv());
        match changes.reset {
            true => keys.clear(),
            false => assert_eq!(changes.revision.get(), due, "a gap with no reset"),
        }
        due = changes.revision.get() + 1;
        for event in changes.events {
            match event {
                Event::Put(entry) => keys.insert(text(&entry.key)),
                Event::Delete(key) => keys.remove(&text(&key)),
                _ => panic!("a value did not decode"),
            };
        }
    }
    keys
}

#[tokio::test]
async fn watches_on_a_crowded_stream_skip_nothing_without_a_reset() -> TestResult {
    let rig = Rig::start(Scope::Root).await;
    let listing = txn! { keys prefix "/k/" };
    let mut watches: Vec<_> = (0..300).map(|_| rig.store.watch(listing.clone())).collect();
    within(join_all(watches.iter_mut().map(Watch::recv))).await;
    let cache = within(rig.store.cache(listing)).await?;

    rig.proxy.throttle(5 << 20);
    let (value, mut written) = (vec![0_u8; 8000], Vec::new());
    for n in 1..=40 {
        let put = txn! { put "/k/{n}" = value, revision };
        written.push(put.commit(&rig.writer).await?);
        if n % 10 == 0 {
            rig.compact(written[n - 1]).await;
            sleep(Duration::from_millis(300)).await;
        }
    }
    rig.proxy.throttle(0);
    let span = [written[0], rig.put("/k/last", 0).await];
    let read = |watch| keys_with_no_gap(watch, BTreeSet::new(), span);
    for keys in join_all(watches.iter_mut().map(read)).await {
        assert_eq!(keys.len(), 41);
    }
    eventually("the cache has every key", async || {
        cache.snapshot().len() == 41
    })
    .await;
    Ok(())
}

#[tokio::test]
async fn lock_waiters_on_a_crowded_stream_wake_and_let_unseen_rivals_go_first() -> TestResult {
    let rig = Rig::start(Scope::Root).await;
    let (ours, theirs) = (
        rig.store.session(TTL).await?,
        rig.writer.session(TTL).await?,
    );
    let line_up = async |session: &Session| {
        let before = count(&rig.writer, "/l/").await;
        let lock = |n| {
            let session = session.clone();
            tokio::spawn(async move { session.lock(format!("/l/{n}")).await })
        };
        let waiters: Vec<_> = (0..5).map(lock).collect();
        eventually("all have joined", async || {
            count(&rig.writer, "/l/").await == before + 5
        })
        .await;
        waiters
    };
    let holders = join_all(line_up(&theirs).await).await;
    let first = line_up(&ours).await;
    rig.until_watches(5).await;
    let listing = txn! { keys prefix "/k/" };
    let mut crowd: Vec<_> = (0..300).map(|_| rig.store.watch(listing.clone())).collect();
    within(join_all(crowd.iter_mut().map(Watch::recv))).await;

    rig.proxy.throttle(5 << 20);
    let value = vec![0_u8; 8000];
    let write_ten = async || {
        for n in 0..10 {
            txn! { put "/k/{n}" = value }
                .commit(&rig.writer)
                .await
                .unwrap();
        }
    };
    write_ten().await;
    let rivals = line_up(&theirs).await;
    for holder in holders {
        holder??.unlock().await?;
    }
    write_ten().await;
    rig.compact(rig.put("/k/last", 0).await).await;
    sleep(Duration::from_millis(300)).await;
    rig.proxy.throttle(0);

    let mut last = line_up(&ours).await;
    for waiter in first {
        within(waiter).await??.unlock().await?;
    }
    let rivals = within(join_all(rivals)).await;
    assert!(waits(select_all(&mut last)).await, "two hold a lock");
    for (rival, waiter) in rivals.into_iter().zip(last) {
        rival??.unlock().await?;
        within(waiter).await??.unlock().await?;
    }
    Ok(())
}

/// etcd catches a watch up by 1,000 revisions at a time, and the second batch starts at the delete.
#[tokio::test]
async fn a_delete_that_is_compacted_between_two_catch_up_replies_leaves_no_ghost() -> TestResult {
    let rig = Rig::start(Scope::Root).await;
    let start = rig.put("/k/ghost", 0).await;
    let listing = txn! { get prefix "/k/" as u32 };
    let cache = within(rig.store.cache(listing.clone())).await?;
    let mut watch = rig.store.watch(listing);
    assert_eq!(next(&mut watch).await, "reset /k/ghost=0");

    rig.disconnect().await;
    race(9, |_| {
        let writer = rig.writer.clone();
        async move {
            for n in 0..111 {
                put(&writer, "/k/a", n).await;
            }
        }
    })
    .await;
    let deleted = rig.delete("/k/ghost").await;
    let last = rig.put("/k/a", 1000).await;
    let before = rig.proxy.reply_bytes();
    rig.reconnect();
    // The second batch follows the first by 100 ms.
    let compaction = async {
        while rig.proxy.reply_bytes() < before + 5000 {
            sleep(Duration::from_millis(1)).await;
        }
        rig.compact(deleted).await;
    };
    let known = ["/k/ghost".to_owned()].into();
    let read = keys_with_no_gap(&mut watch, known, [(start.get() + 1).into(), last]);
    let (keys, ()) = tokio::join!(read, within(compaction));

    assert_eq!(contents(&within(cache.sync()).await?), "/k/a=1000");
    assert_eq!(keys, ["/k/a".to_owned()].into());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn every_reader_comes_right_though_no_event_follows_the_loss() -> TestResult {
    let kv = MemoryKv::new();
    let connection = slow(&kv, 10).0;
    let (store, read) = (Store::new(connection.clone()), txn! { get "/k" as u32 });
    let (mut watch, mut follow) = (store.watch(read.clone()), store.follow(read.clone()));
    let mut cache = store.cache(read).await?;
    watch.recv().await?;
    follow.recv().await?;
    let wait = tokio::spawn(async move { store.wait(txn! { if "/k" exists }).await });
    sleep(3 * TIMEOUT).await;

    connection.stall_watches();
    put(&kv, "/k", 1).await;
    put(&kv, "/other", 1).await;
    kv.compact();
    assert_eq!(connection.resume_watches(), 3);
    timeout(TIMEOUT, async {
        assert_eq!(next(&mut watch).await, "reset /k=1");
        assert_eq!(follow.recv().await?.unwrap().value, 1);
        assert_eq!(contents(&cache.changed().await?), "/k=1");
        Ok(wait.await??)
    })
    .await?
}

#[tokio::test(start_paused = true)]
async fn a_key_that_came_and_went_in_the_gap_gives_a_reset() -> TestResult {
    let kv = MemoryKv::new();
    let mut watch = Store::new(kv.clone()).watch(txn! { get prefix "/k/" as u32 });
    assert_eq!(next(&mut watch).await, "reset");
    kv.stall_watches();
    put(&kv, "/k/brief", 1).await;
    txn! { delete "/k/brief" }.commit(&kv).await?;
    kv.compact();
    assert_eq!(kv.resume_watches(), 1);
    put(&kv, "/k/next", 2).await;
    assert_eq!(next(&mut watch).await, "reset /k/next=2");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn only_the_watches_that_a_compaction_may_have_overtaken_are_reset() -> TestResult {
    let kv = MemoryKv::new();
    let store = Store::new(kv.clone());
    let mut watch = store.watch(txn! { get "/k" as u32 });
    assert_eq!(next(&mut watch).await, "reset");
    put(&kv, "/other", 0).await;
    sleep(3 * TIMEOUT).await;
    kv.compact();

    kv.stall_watches();
    put(&kv, "/k", 1).await;
    put(&kv, "/k", 2).await;
    assert_eq!(kv.resume_watches(), 0);
    assert_eq!(next(&mut watch).await, "/k=1");
    assert_eq!(next(&mut watch).await, "/k=2");
    Ok(())
}

#[tokio::test]
async fn watches_that_keep_up_pay_nothing_for_compactions() -> TestResult {
    let rig = Rig::start(Scope::Root).await;
    let mut busy = rig.store.watch(txn! { get "/busy" as u32 });
    let mut quiet = rig.store.watch(txn! { get "/quiet" as u32 });
    assert_eq!(next(&mut busy).await, "reset");
    assert_eq!(next(&mut quiet).await, "reset");
    let (before, began) = (rig.metric(TXNS).await, std::time::Instant::now());
    for n in 0..300 {
        let revision = rig.put("/busy", n).await;
        if n % 30 == 0 {
            rig.compact(revision).await;
        }
        assert_eq!(next(&mut busy).await, format!("/busy={n}"));
    }
    let reads = rig.metric(TXNS).await - before - 300;
    let routine_checks = 1 + began.elapsed().div_duration_f64(TIMEOUT) as i64;
    assert!(reads <= 2 * routine_checks, "{reads} reads");
    rig.put("/quiet", 1).await;
    assert_eq!(next(&mut quiet).await, "/quiet=1");
    Ok(())
}

#[tokio::test]
async fn a_quiet_watch_resumes_after_a_compaction_of_what_it_did_not_miss() -> TestResult {
    let rig = Rig::start(Scope::Root).await;
    let store = rig.store.clone().with_timeout(Duration::from_millis(600));
    let mut watch = store.watch(txn! { get "/quiet" as u32 });
    assert!(despite_outages!(watch.recv()).reset);
    rig.put("/other", 1).await;
    let passed = rig.put("/other", 2).await;
    // Each routine check of the stream reads the watched key.
    rig.proxy.take_requests("");
    for _ in 0..4 {
        eventually("the stream is checked", async || {
            rig.proxy.take_requests("/quiet") > 0
        })
        .await;
    }
    rig.compact(passed).await;

    rig.disconnect().await;
    rig.put("/quiet", 1).await;
    rig.reconnect();
    assert_eq!(next(&mut watch).await, "/quiet=1");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_listing_that_compactions_keep_overtaking_is_reported_at_the_deadline() -> TestResult {
    let kv = MemoryKv::new();
    txn! { for n in 0..100 { put "/k/{n}" = n } }
        .commit(&kv)
        .await?;
    let store = Store::new(slow(&kv, 100).0).with_deadline(TIMEOUT);
    let compactions = async {
        for n in 0..1000 {
            put(&kv, "/other", n).await;
            kv.compact();
            sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::select! {
        cache = store.cache(txn! { get prefix "/k/" }) => {
            assert_fails(cache, ErrorKind::Timeout, Outcome::NotExecuted, "kept compacting");
        }
        () = compactions => panic!("it went on listing"),
    }
    Ok(())
}
