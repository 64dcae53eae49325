//! Single transactions. A *cell* is a key to which each call writes its own id.

use std::time::Duration;

use txn_runtime::{Branch, Error, Output, Txn, txn};

use crate::history::{Fact, Id};
use crate::network::millis;
use crate::process::Process;

const CELLS: usize = 6;

pub(crate) fn cells() -> impl Iterator<Item = String> {
    (0..CELLS).map(|number| format!("/data/cell/{number}"))
}

fn some_cell() -> String {
    cells().nth(fastrand::usize(..CELLS)).unwrap()
}

async fn send<R: Output>(process: &Process, txn: Txn<R>) -> Result<R, Error> {
    if process.options.exactly_once && fastrand::u8(..4) > 0 {
        process.store.commit_once(txn).await
    } else {
        txn.commit(&process.store).await
    }
}

/// Writes a cell: blindly, or if some cell still has the value that the cache shows.
pub(super) async fn commit(process: &Process, id: Id) -> Result<bool, Error> {
    let note = |fact| process.history.note(id, fact);
    let (key, other) = (some_cell(), some_cell());
    note(Fact::Writes);
    let cached = process
        .cache
        .snapshot()
        .get(&other)?
        .map(|entry| entry.value);
    let Some(expected) = cached.filter(|_| fastrand::u8(..3) > 0) else {
        let revision = send(process, txn! { put key = id, revision }).await?.get();
        note(Fact::Wrote { key, revision });
        return Ok(true);
    };
    let swap =
        txn! { if other value == expected => put key = id, revision; else => get other as Id };
    match send(process, swap).await? {
        Branch::Then(revision) => {
            let (revision, value) = (revision.get(), Some(expected));
            note(Fact::Wrote { key, revision });
            note(Fact::Required {
                key: other,
                value,
                revision,
            });
            Ok(true)
        }
        Branch::Else(found) => {
            let value = found.map(|entry| entry.value);
            assert_ne!(value, Some(expected), "a true condition failed");
            note(Fact::Read { key: other, value });
            Ok(false)
        }
    }
}

/// Reads every cell, each as a single key, so that batching takes the request.
pub(super) async fn read(process: &Process, id: Id) -> Result<bool, Error> {
    let read = txn! { for key in cells() { get key as Id } };
    let found = read.commit(&process.store).await?;
    for (key, entry) in cells().zip(found) {
        let value = entry.map(|entry| entry.value);
        process.history.note(id, Fact::Read { key, value });
    }
    Ok(false)
}

pub(super) async fn put_with_ttl(process: &Process, id: Id) -> Result<bool, Error> {
    let (key, lifetime) = (format!("/data/ttl/{id}"), millis(1..=3000));
    let put = txn! { put key = id ttl lifetime };
    process.history.note(id, Fact::Writes);
    process.history.note(id, Fact::Lives { key, ttl: lifetime });
    send(process, put).await.map(|()| true)
}

/// Waits for a baton, and hands it back. Its `ttl` does that if we cannot.
pub(super) async fn wait(process: &Process, id: Id) -> Result<bool, Error> {
    let (key, lifetime) = ("/data/baton".to_owned(), Duration::from_millis(100));
    process.history.note(id, Fact::Writes);
    let take = txn! { if key absent => put key = id ttl lifetime, revision };
    let revision = process.store.wait(take).await?.get();
    let hand_back = txn! { if key value == id => delete key };
    let value = None;
    process.history.note(
        id,
        Fact::Required {
            key,
            value,
            revision,
        },
    );
    let _ = hand_back.commit(&process.store).await;
    Ok(true)
}
