//! Restores from backup. They use revisions again, so they come after the history has been checked.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};
use txn_runtime::live::{Event, Watch};
use txn_runtime::testing::MemoryKv;
use txn_runtime::{Entry, Error, Store, txn};

use crate::faults;
use crate::history::{Id, assert_is_due_to_a_fault};
use crate::network::{Weather, millis};
use crate::process::Process;
use crate::work::cells;

const ROUNDS: usize = 3;

const LOCK: &str = "/lines/restored";

/// Longer than a silent stream goes unnoticed.
const RECOVERY: Duration = Duration::from_secs(4);

/// Replaces the latest writes by others, and checks that every view forgets the first.
///
/// A lock and a claim end after each backup, so they come back with the restore, and must go again.
pub(crate) async fn every_view_comes_right(
    kv: &MemoryKv,
    auditor: &Store,
    processes: &[Rc<Process>],
) -> Result<(), Error> {
    let listing = txn! { get prefix "/data/cell/" as Id };
    let watch = |process: &Rc<Process>| (process.store.watch(listing.clone()), BTreeMap::new());
    let mut watches: Vec<_> = processes.iter().map(watch).collect();
    for round in 0..ROUNDS {
        let (holder, heir) = (
            &processes[round % processes.len()],
            &processes[(round + 1) % processes.len()],
        );
        let session = holder.live_session().await?;
        let guard = session.lock(LOCK).await?;
        holder.queue.push(&0).await?;
        let job = holder.queue.claim(&session).await?;
        let backup = kv.back_up();
        guard.unlock().await?;
        job.ack().await?;
        // These begin in the history that is lost, and must end in the other.
        let (store, mark) = (heir.store.clone(), round.to_string());
        let wait =
            tokio::spawn(async move { store.wait(txn! { if "/restored" value == mark }).await });
        let mut follow = heir.store.follow(listing.clone());
        let lost = fastrand::usize(1..5);
        write(auditor, lost).await?;
        join_all(watches.iter_mut().map(|(watch, seen)| read(watch, seen))).await;
        follow.recv().await?;

        for process in processes {
            match fastrand::u8(..3) {
                0 => process.connection.disconnect(),
                1 => process.network.set(Weather::Lossy),
                _ => {}
            }
        }
        kv.restore(&backup);
        txn! { put "/restored" = round }.commit(auditor).await?;
        // The revision ends up below the old one, at it, or above it.
        write(auditor, lost + fastrand::usize(..3)).await?;
        let stored = listing.clone().commit(auditor).await?.entries;
        let syncs = join_all(processes.iter().map(async |process| {
            let synced = process.cache.sync().await;
            if let Ok(snapshot) = synced.inspect_err(assert_is_due_to_a_fault) {
                let entries = snapshot.iter().map(Result::unwrap);
                assert!(entries.eq(&stored), "`sync` missed a restore");
            }
        }));
        tokio::join!(syncs, async {
            sleep(millis(0..=500)).await;
            processes.iter().for_each(|process| faults::heal(process));
        });

        join_all(watches.iter_mut().map(|(watch, seen)| read(watch, seen))).await;
        for (process, (_, seen)) in processes.iter().zip(&watches) {
            let snapshot = process.cache.snapshot();
            let cached = snapshot.iter().map(Result::unwrap);
            assert!(cached.eq(&stored), "a cache missed a restore");
            assert!(seen.values().eq(&stored), "a watch missed a restore");
        }
        assert!(wait.is_finished(), "a wait missed a restore");
        wait.await.unwrap()?;
        let mut followed = None;
        while let Ok(page) = timeout(RECOVERY, follow.recv()).await {
            followed = Some(page?.entries);
        }
        assert_eq!(followed, Some(stored), "a follow missed a restore");

        let session = heir.live_session().await?;
        let guard = timeout(RECOVERY, session.lock(LOCK)).await;
        guard
            .expect("a lock that was released has stayed")?
            .unlock()
            .await?;
        let job = timeout(RECOVERY, heir.queue.claim(&session)).await;
        job.expect("a job that came back is not served")?
            .ack()
            .await?;
    }
    Ok(())
}

async fn write(auditor: &Store, count: usize) -> Result<(), Error> {
    for _ in 0..count {
        // With so few keys, the two histories often differ only in a value.
        let key = cells().nth(fastrand::usize(..2)).unwrap();
        txn! { put key = fastrand::u64(..) }.commit(auditor).await?;
    }
    Ok(())
}

/// Applies all that `watch` gives to `seen`, until it falls quiet.
async fn read(watch: &mut Watch<Id>, seen: &mut BTreeMap<Vec<u8>, Entry<Id>>) {
    while let Ok(changes) = timeout(RECOVERY, watch.recv()).await {
        let Ok(changes) = changes.inspect_err(assert_is_due_to_a_fault) else {
            continue;
        };
        if changes.reset {
            seen.clear();
        }
        for event in changes.events {
            let Event::Put(entry) = event else {
                panic!("no cell is ever deleted: {event:?}");
            };
            seen.insert(entry.key.clone(), entry);
        }
    }
}
