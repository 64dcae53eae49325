//! Large values on a line that takes its time.

use std::time::Duration;

use support::{TestResult, eventually, within};
use txn_runtime::txn;

use crate::rig::{Rig, Scope, next};

const MIB: u64 = 1 << 20;

#[tokio::test]
async fn a_page_that_takes_longer_than_the_timeout_is_made_smaller() -> TestResult {
    let rig = Rig::start(Scope::Root).await;
    let value = vec![0_u8; 256 << 10];
    for n in 0..64 {
        txn! { put "/k/{n}" = value }.commit(&rig.writer).await?;
    }
    rig.proxy.throttle(10 * MIB);
    let store = rig.store.clone().with_timeout(Duration::from_secs(1));
    let (mut scan, mut scanned) = (store.scan(txn! { get prefix "/k/" }), 0);
    while within(scan.recv()).await?.is_some() {
        scanned += 1;
    }
    assert_eq!(scanned, 64);
    let cache = within(store.cache(txn! { get prefix "/k/" })).await?;
    assert_eq!(cache.snapshot().len(), 64);
    Ok(())
}

#[tokio::test]
async fn a_backlog_comes_in_pieces_and_holds_up_no_other_watch() -> TestResult {
    let rig = Rig::start(Scope::Root).await;
    let mut other = rig.store.watch(txn! { get "/other" as u32 });
    assert_eq!(next(&mut other).await, "reset");
    let (start, value) = (rig.put("/k", 0).await, vec![0_u8; 1 << 20]);
    for _ in 0..24 {
        txn! { put "/k" = value }.commit(&rig.writer).await?;
    }

    rig.proxy.throttle(2 * MIB);
    let mut behind = rig.store.watch(txn! { get "/k" }).after(start);
    let meanwhile = async {
        eventually("the backlog is on its way", async || {
            rig.proxy.reply_bytes() > MIB
        })
        .await;
        rig.put("/other", 1).await;
        assert_eq!(next(&mut other).await, "/other=1");
        assert!(
            rig.proxy.reply_bytes() < 20 * MIB,
            "it waited for the backlog"
        );
    };
    let (first, ()) = tokio::join!(within(behind.recv()), meanwhile);
    assert_eq!(first?.revision.get(), start.get() + 1);
    assert!(rig.proxy.reply_bytes() < 20 * MIB, "the backlog came whole");

    rig.proxy.throttle(0);
    for n in 2..=24 {
        let changes = within(behind.recv()).await?;
        assert_eq!(
            (changes.revision.get(), changes.reset),
            (start.get() + n, false)
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_backlog_that_is_cut_into_pieces_still_gives_whole_revisions() -> TestResult {
    let rig = Rig::start(Scope::Root).await;
    let (start, value) = (rig.put("/other", 0).await, vec![0_u8; 300 << 10]);
    for _ in 0..5 {
        txn! { for n in 0..4 { put "/k/{n}" = value } }
            .commit(&rig.writer)
            .await?;
    }
    let mut watch = rig.store.watch(txn! { get prefix "/k/" }).after(start);
    for n in 1..=5 {
        let changes = within(watch.recv()).await?;
        assert_eq!(
            (changes.revision.get(), changes.events.len()),
            (start.get() + n, 4)
        );
    }
    Ok(())
}
