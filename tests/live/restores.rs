//! A restore from an older backup, which takes the store's revision back.

use std::time::Duration;

use support::cluster::Cluster;
use support::server::Server;
use support::{TestResult, eventually, waits, within};
use txn_runtime::testing::MemoryKv;
use txn_runtime::{Error, Store, txn};

use crate::rig::{Rig, Scope, TTL, contents, despite_outages, next, put};

in_each_scope!(
    a_watch_is_reset,
    a_cache_is_reset_even_if_only_sync_had_moved_it_on,
    a_follow_that_was_behind_gives_the_restored_output_once,
    a_wait_sees_a_write_at_a_revision_that_it_had_passed,
    a_lock_still_excludes_when_the_revision_has_caught_up,
);

/// A server whose backup has `/k/a=1`.
async fn backed_up(scope: Scope) -> Rig {
    let rig = Rig::start(scope).await;
    rig.put("/k/a", 1).await;
    rig.server.back_up();
    rig
}

async fn pass_revisions(rig: &Rig) {
    for n in 0..10 {
        rig.put("/other", n).await;
    }
}

async fn a_watch_is_reset(scope: Scope) -> TestResult {
    let mut rig = backed_up(scope).await;
    let mut watch = rig.store.watch(txn! { get prefix "/k/" as u32 });
    assert_eq!(next(&mut watch).await, "reset /k/a=1");
    pass_revisions(&rig).await;
    rig.put("/k/b", 2).await;
    assert_eq!(next(&mut watch).await, "/k/b=2");

    rig.restore().await;
    assert_eq!(next(&mut watch).await, "reset /k/a=1");
    rig.put("/k/c", 3).await;
    assert_eq!(next(&mut watch).await, "/k/c=3");
    Ok(())
}

async fn a_cache_is_reset_even_if_only_sync_had_moved_it_on(scope: Scope) -> TestResult {
    let mut rig = backed_up(scope).await;
    let cache = within(rig.store.cache(txn! { get prefix "/k/" as u32 })).await?;
    pass_revisions(&rig).await;
    let synced = within(cache.sync()).await?.revision();

    rig.restore().await;
    assert!(rig.put("/k/b", 2).await < synced);
    eventually("the cache has the new key", async || {
        contents(&cache.snapshot()) == "/k/a=1 /k/b=2"
    })
    .await;
    assert!(within(cache.sync()).await?.revision() < synced);
    Ok(())
}

async fn a_follow_that_was_behind_gives_the_restored_output_once(scope: Scope) -> TestResult {
    let mut rig = backed_up(scope).await;
    rig.put("/k/a", 2).await;
    let mut follow = rig.store.follow(txn! { get "/k/a" as u32 });
    assert_eq!(within(follow.recv()).await?.unwrap().value, 2);
    pass_revisions(&rig).await;
    rig.put("/k/a", 3).await;
    // A later event on the same stream shows that the follow's own has arrived.
    let start = rig.put("/mark", 0).await;
    let mut mark = rig
        .store
        .watch(txn! { get "/mark" as u32 })
        .after(start.get() - 1);
    assert_eq!(next(&mut mark).await, "/mark=0");

    rig.restore().await;
    assert_eq!(within(follow.recv()).await?.unwrap().value, 1);
    assert!(waits(follow.recv()).await);
    rig.put("/k/a", 4).await;
    assert_eq!(within(follow.recv()).await?.unwrap().value, 4);
    Ok(())
}

async fn a_wait_sees_a_write_at_a_revision_that_it_had_passed(scope: Scope) -> TestResult {
    let mut rig = backed_up(scope).await;
    pass_revisions(&rig).await;
    let store = rig.store.clone();
    let plain = store.wait(txn! { if "/k/a" value == "2" });
    let by_prefix = store.stm_until(async |tx| {
        let entries = tx.get_prefix::<u32>("/k/").await?;
        Ok::<_, Error>(entries.iter().any(|(_, value)| *value == 2).then_some(()))
    });
    let restored = async {
        rig.until_watches(2).await;
        rig.restore().await;
        rig.until_watches(2).await;
        Ok(rig.put("/k/a", 2).await)
    };
    within(async { tokio::try_join!(plain, by_prefix, restored) }).await?;
    Ok(())
}

async fn a_lock_still_excludes_when_the_revision_has_caught_up(scope: Scope) -> TestResult {
    let mut rig = Rig::start(scope).await;
    let (ours, theirs) = (
        rig.store.session(TTL).await?,
        rig.writer.session(TTL).await?,
    );
    let reader = rig.writer.clone();
    #[expect(
        clippy::async_yields_async,
        reason = "the waiter is awaited once its turn has come"
    )]
    let line_up = async |session: &txn_runtime::Session| {
        let (before, session) = (support::count(&reader, "/l/").await, session.clone());
        let waiter = tokio::spawn(async move { session.lock("/l").await });
        eventually("it has joined", async || {
            support::count(&reader, "/l/").await > before
        })
        .await;
        waiter
    };
    let holder = ours.lock("/l").await?;
    let first = line_up(&ours).await;
    rig.until_watches(1).await;
    rig.server.back_up();
    // These take our copy of the line past the backup.
    for _ in 0..3 {
        assert!(theirs.try_lock("/l").await?.is_none());
    }
    tokio::time::sleep(std::time::Duration::from_millis(300)).await;

    rig.disconnect().await;
    rig.restore().await;
    let rival = line_up(&theirs).await;
    pass_revisions(&rig).await;
    rig.reconnect();
    support::count(&rig.store, "/l/").await;
    let mut last = line_up(&ours).await;
    holder.unlock().await?;
    within(first).await??.unlock().await?;
    let rival = within(rival).await??;
    assert!(waits(&mut last).await, "two hold the lock");
    rival.unlock().await?;
    Ok(within(last).await?.map(drop)?)
}

#[tokio::test]
async fn a_restore_is_noticed_even_if_only_a_value_tells_the_histories_apart() -> TestResult {
    let mut rig = backed_up(Scope::Root).await;
    let listing = txn! { get prefix "/k/" as u32 };
    let start = rig.put("/k/b", 2).await;
    rig.put("/k/c", 3).await;
    let cache = within(rig.store.cache(listing.clone())).await?;
    let mut listed = rig.store.watch(listing.clone());
    assert_eq!(next(&mut listed).await, "reset /k/a=1 /k/b=2 /k/c=3");
    let mut unlisted = rig.store.watch(listing).after(start);
    assert_eq!(next(&mut unlisted).await, "/k/c=3");
    let store = rig.store.clone();
    let until_restored = tokio::spawn(async move {
        let body = async |tx: &mut txn_runtime::Tx| {
            Ok::<_, Error>(tx.get::<u32>("/k/b").await?.filter(|b| *b == 20))
        };
        store.stm_until(body).await
    });
    rig.until_watches(4).await;

    rig.disconnect().await;
    rig.restore().await;
    assert_eq!(rig.put("/k/b", 20).await, start);
    rig.put("/k/c", 3).await;
    pass_revisions(&rig).await;
    rig.reconnect();
    let restored = "/k/a=1 /k/b=20 /k/c=3";
    assert_eq!(contents(&despite_outages!(cache.sync())), restored);
    assert_eq!(next(&mut listed).await, format!("reset {restored}"));
    assert_eq!(next(&mut unlisted).await, format!("reset {restored}"));
    assert_eq!(within(until_restored).await??, 20);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn sync_is_right_before_the_cache_has_heard_that_its_stream_broke() -> TestResult {
    let kv = MemoryKv::new();
    let (connection, delays) = support::network::slow(&kv, 0);
    let backup = kv.back_up();
    put(&kv, "/k", 1).await;
    let cache = Store::new(connection)
        .cache(txn! { get "/k" as u32 })
        .await?;
    // The news of the break waits behind this event.
    delays.next([2000]);
    put(&kv, "/k", 2).await;
    tokio::time::sleep(Duration::from_millis(100)).await;

    kv.restore(&backup);
    put(&kv, "/k", 10).await;
    assert_eq!(contents(&within(cache.sync()).await?), "/k=10");
    Ok(())
}

#[tokio::test]
async fn caches_leave_a_survivor_of_the_old_cluster() -> TestResult {
    let mut cluster = Cluster::start().await;
    let writer = Store::new(cluster.members[0].client().await);
    for n in 0..20 {
        despite_outages!(txn! { put "/k/old" = n }.commit(&writer));
    }
    let mut caches = Vec::new();
    for _ in 0..8 {
        let store = Store::new(cluster.client().await).with_timeout(Duration::from_secs(1));
        caches.push(despite_outages!(
            store.cache(txn! { get prefix "/k/" as u32 })
        ));
    }

    let successor = Server::with_flags(&[]).await;
    put(successor.client().await, "/k/new", 1).await;
    let port = successor.endpoint.rsplit(':').next().unwrap().parse()?;
    for member in &mut cluster.members[1..] {
        member.front.as_ref().unwrap().redirect(port);
        member.kill();
    }
    eventually("every cache has the new cluster's keys", async || {
        caches
            .iter()
            .all(|cache| contents(&cache.snapshot()) == "/k/new=1")
    })
    .await;
    put(successor.client().await, "/k/new", 2).await;
    eventually("every cache follows the new cluster", async || {
        caches
            .iter()
            .all(|cache| contents(&cache.snapshot()) == "/k/new=2")
    })
    .await;
    Ok(())
}
