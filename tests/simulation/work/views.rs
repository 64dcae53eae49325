//! Caches, watches and observers.

use std::collections::BTreeMap;
use std::rc::Rc;

use txn_runtime::live::Event;
use txn_runtime::{Error, txn};

use super::{ELECTION, cells};
use crate::history::{Fact, Id, View, assert_is_due_to_a_fault};
use crate::process::Process;

fn text(key: &[u8]) -> String {
    String::from_utf8(key.to_vec()).unwrap()
}

pub(super) async fn sync(process: &Process, id: Id) -> Result<bool, Error> {
    let snapshot = process.cache.sync().await?;
    for key in cells() {
        let value = snapshot.get(&key)?.map(|entry| entry.value);
        process.history.note(id, Fact::Read { key, value });
    }
    let cells = snapshot
        .iter()
        .map(Result::unwrap)
        .map(|entry| (text(&entry.key), entry.value));
    process.history.views.borrow_mut().push(View {
        revision: snapshot.revision().get(),
        cells: cells.collect(),
        follows: None,
    });
    Ok(false)
}

pub(super) async fn watch(process: Rc<Process>) {
    let mut watch = process.store.watch(txn! { get prefix "/data/cell/" as Id });
    let (mut cells, mut last) = (BTreeMap::new(), None);
    loop {
        let Ok(changes) = watch.recv().await.inspect_err(assert_is_due_to_a_fault) else {
            continue;
        };
        if changes.reset {
            (cells, last) = (BTreeMap::new(), None);
        }
        for event in changes.events {
            let Event::Put(entry) = event else {
                panic!("no cell is ever deleted: {event:?}");
            };
            cells.insert(text(&entry.key), entry.value);
        }
        let revision = changes.revision.get();
        process.history.views.borrow_mut().push(View {
            revision,
            cells: cells.clone(),
            follows: last.replace(revision),
        });
    }
}

/// Keeps the cells as two listings. A batch writes to both in one revision.
pub(super) async fn cache_all(process: Rc<Process>) {
    let listings = txn! {
        get range "/data/cell/0"..="/data/cell/2" as Id, get range "/data/cell/3"..="/data/cell/9" as Id
    };
    let mut caches = process.store.cache_all(listings).await.unwrap();
    loop {
        let seen = match fastrand::u8(..8) {
            0 => caches.sync().await,
            _ => caches.changed().await,
        };
        let Ok((low, high)) = seen.inspect_err(assert_is_due_to_a_fault) else {
            continue;
        };
        assert_eq!(low.revision(), high.revision());
        let entries = low.iter().chain(high.iter()).map(Result::unwrap);
        process.history.views.borrow_mut().push(View {
            revision: low.revision().get(),
            cells: entries
                .map(|entry| (text(&entry.key), entry.value))
                .collect(),
            follows: None,
        });
    }
}

pub(super) async fn observe(process: Rc<Process>) {
    let mut leaders = process.store.observe(ELECTION);
    loop {
        if let Ok(leader) = leaders.recv().await.inspect_err(assert_is_due_to_a_fault) {
            process.leader.replace(leader.map(|leader| leader.value));
        }
    }
}
