//! What really happened to the keys under `/data/`, as a watch with no faults saw it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;

use tokio::time::Instant;
use txn_runtime::live::Event;
use txn_runtime::{Store, txn};

use crate::history::Id;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Change {
    pub(crate) revision: i64,
    /// `None` is a delete.
    pub(crate) value: Option<Id>,
    pub(crate) time: Instant,
}

/// Each key's changes, oldest first.
#[derive(Default)]
pub(crate) struct Truth(pub(crate) BTreeMap<String, Vec<Change>>);

impl Truth {
    pub(crate) async fn record(truth: Rc<RefCell<Truth>>, auditor: Store) {
        let mut watch = auditor.watch(txn! { get prefix "/data/" as Id });
        assert!(watch.recv().await.unwrap().events.is_empty());
        loop {
            let changes = watch.recv().await.unwrap();
            assert!(!changes.reset, "the auditor has missed changes");
            for event in changes.events {
                let (key, value) = match event {
                    Event::Put(entry) => (entry.key, Some(entry.value)),
                    Event::Delete(key) => (key, None),
                    other => panic!("{other:?}"),
                };
                let (key, keys) = (String::from_utf8(key).unwrap(), &mut truth.borrow_mut().0);
                keys.entry(key).or_default().push(Change {
                    revision: changes.revision.get(),
                    value,
                    time: Instant::now(),
                });
            }
        }
    }

    pub(crate) fn changes(&self, key: &str) -> &[Change] {
        self.0.get(key).map_or(&[], Vec::as_slice)
    }

    /// The changes of `key` at these revisions.
    pub(crate) fn changes_in(&self, key: &str, revisions: RangeInclusive<i64>) -> &[Change] {
        let all = self.changes(key);
        let first = all.partition_point(|change| change.revision < *revisions.start());
        let end = all.partition_point(|change| change.revision <= *revisions.end());
        &all[first..end.max(first)]
    }

    pub(crate) fn value_at(&self, key: &str, revision: i64) -> Option<Id> {
        self.changes_in(key, 0..=revision).last()?.value
    }
}
