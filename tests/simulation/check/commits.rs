//! Commits, jobs and views.

use std::collections::HashMap;
use std::time::Duration;

use txn_runtime::Outcome;

use crate::history::{Fact, History, Id};
use crate::truth::Truth;
use crate::work::cells;

/// How much longer than its `ttl` a key may live: the rounding to seconds, and the shared lease.
const TTL_SLACK: Duration = Duration::from_millis(2100);

pub(super) fn each_write_ran_as_often_as_its_outcome_says(history: &History, truth: &Truth) {
    let mut written: HashMap<Id, Vec<i64>> = HashMap::new();
    for change in truth.0.values().flatten() {
        if let Some(id) = change.value {
            written.entry(id).or_default().push(change.revision);
        }
    }
    let calls = history.calls.borrow();
    for (id, fact) in history.facts.borrow().iter() {
        if !matches!(fact, Fact::Writes | Fact::Pushes) {
            continue;
        }
        let (call, revisions) = (&calls[id], written.remove(id).unwrap_or_default());
        let allowed = match call.outcome {
            Outcome::Executed => 1..=1,
            Outcome::NotExecuted => 0..=0,
            Outcome::Unknown => 0..=1,
        };
        assert!(
            allowed.contains(&revisions.len()),
            "call {id} took effect at {revisions:?}: {call:?}"
        );
        if let (Fact::Writes, [revision]) = (fact, &revisions[..]) {
            assert!(
                call.during.contains(revision) && revision > call.during.start(),
                "call {id} took effect outside its time, at {revision}: {call:?}"
            );
        }
    }
}

pub(super) fn each_answer_was_true_during_its_call(history: &History, truth: &Truth) {
    let calls = history.calls.borrow();
    for (id, fact) in history.facts.borrow().iter() {
        let call = &calls[id];
        let is_true = match fact {
            Fact::Wrote { key, revision } => {
                matches!(truth.changes_in(key, *revision..=*revision), [only] if only.value == Some(*id))
            }
            Fact::Read { key, value } => {
                let later = truth.changes_in(key, call.during.clone());
                truth.value_at(key, *call.during.start()) == *value
                    || later.iter().any(|change| change.value == *value)
            }
            // No neighbour in its batch may have changed the key either.
            Fact::Required {
                key,
                value,
                revision,
            } => {
                let beside = truth.changes_in(key, *revision..=*revision);
                truth.value_at(key, revision - 1) == *value
                    && beside.iter().all(|change| change.value == Some(*id))
            }
            Fact::Lives { key, ttl } => match truth.changes(key) {
                [] => true,
                [put, gone] => {
                    // After a grant that was too slow, the next lease is longer by as many seconds.
                    let slow_grant = match (put.time - call.began).as_secs() {
                        0 => Duration::ZERO,
                        seconds => Duration::from_secs(seconds + 1),
                    };
                    let latest = put.time + *ttl + TTL_SLACK + slow_grant;
                    (call.began + *ttl..=latest).contains(&gone.time)
                }
                _ => false,
            },
            _ => continue,
        };
        assert!(
            is_true,
            "call {id} was told what is false: {fact:?} in {call:?}"
        );
    }
}

pub(super) fn each_view_is_of_one_revision(history: &History, truth: &Truth) {
    let keys: Vec<String> = cells().collect();
    for view in history.views.borrow().iter() {
        assert!(
            view.follows < Some(view.revision),
            "a watch went back: {view:?}"
        );
        for key in &keys {
            let value = truth.value_at(key, view.revision);
            assert_eq!(view.cells.get(key).copied(), value, "{key} in {view:?}");
            if let Some(last) = view.follows {
                let skipped = truth.changes_in(key, last + 1..=view.revision - 1);
                assert!(skipped.is_empty(), "{skipped:?} is missing before {view:?}");
            }
        }
    }
}
