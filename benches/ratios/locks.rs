//! Lock and unlock, against etcd's own lock service.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use txn_runtime::Store;
use txn_runtime::etcd_client::{Client, LockOptions};

use crate::{Spell, interleave, row};

pub(crate) async fn run() {
    let (_etcd, client) = support::etcd().await;
    for (what, tasks, stores) in [
        ("Lock and unlock, 1 task, against etcd's lock service", 1, 1),
        ("The same, 64 tasks on one store", 64, 1),
        ("The same, 64 tasks on 16 stores", 64, 16),
    ] {
        let figures = interleave(9, async |is_ours| {
            if is_ours {
                ours(&client, tasks, stores).await
            } else {
                service(&client, tasks).await
            }
        });
        row(what, figures.await, "a second");
    }
}

/// A name that no spell has used. etcd walks the deleted keys under a name until it is compacted, so
/// with one name each side would pay for the other's.
fn new_name() -> &'static str {
    format!("/lock/{:x}", fastrand::u64(..)).leak()
}

/// The work under the lock, which checks that nobody else is at it.
async fn exclusively(is_held: &AtomicBool) {
    assert!(!is_held.swap(true, SeqCst));
    tokio::task::yield_now().await;
    is_held.store(false, SeqCst);
}

async fn ours(client: &Client, tasks: usize, stores: usize) -> f64 {
    let stores: Vec<_> = (0..stores).map(|_| Store::new(client.clone())).collect();
    let mut sessions = Vec::new();
    for store in stores.iter().cycle().take(tasks) {
        sessions.push(store.session(Duration::from_secs(600)).await.unwrap());
    }
    let (sessions, is_held) = (Arc::new(sessions), Arc::default());
    let name = new_name();
    let closing = Arc::clone(&sessions);
    let step = move |task: usize, _| {
        let (session, is_held) = (sessions[task].clone(), Arc::clone(&is_held));
        async move {
            let guard = session.lock(name).await.unwrap();
            exclusively(&is_held).await;
            guard.unlock().await.unwrap();
        }
    };
    let rate = Spell::of(tasks, step).await.rate();
    for session in closing.iter() {
        session.close().await.unwrap();
    }
    rate
}

async fn service(client: &Client, tasks: usize) -> f64 {
    let mut leases = Vec::new();
    for _ in 0..tasks {
        leases.push(client.lease_client().grant(600, None).await.unwrap().id());
    }
    let name = new_name();
    let (locks, leases, is_held) = (client.lock_client(), Arc::new(leases), Arc::default());
    let step = move |task: usize, _| {
        let (mut locks, lease, is_held) = (locks.clone(), leases[task], Arc::clone(&is_held));
        async move {
            let held = locks
                .lock(name, Some(LockOptions::new().with_lease(lease)))
                .await
                .unwrap();
            exclusively(&is_held).await;
            locks.unlock(held.key()).await.unwrap();
        }
    };
    Spell::of(tasks, step).await.rate()
}
