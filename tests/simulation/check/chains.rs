//! Updates and counters.
//!
//! Under batching, most values of an update are never written. But each value is known to have been
//! made from one other. So the last one leads back through a *chain* of all that took effect.

use std::collections::{BTreeMap, HashMap};

use txn_runtime::Outcome;

use crate::history::{Fact, History, Id};
use crate::truth::{Change, Truth};
use crate::work::Kind;

/// One value that a key had.
struct Link {
    /// The revision that wrote it, or that wrote a value made from it.
    revision: i64,
    /// The same for the next value.
    replaced: i64,
}

/// The values that a key with these `changes` has had, from its absence on.
fn chain(history: &History, changes: &[Change]) -> BTreeMap<Option<Id>, Link> {
    let (steps, mut written) = (history.steps.borrow(), changes.iter().rev().peekable());
    let mut links = BTreeMap::new();
    let (mut next, mut revision) = (changes.last().and_then(|last| last.value), i64::MAX);
    while let Some(value) = next {
        let replaced = revision;
        if let Some(change) = written.next_if(|change| change.value == next) {
            revision = change.revision;
        }
        links.insert(next, Link { revision, replaced });
        next = steps[&value].from;
    }
    assert!(
        written.peek().is_none(),
        "an update was lost: {:?}",
        written.peek()
    );
    links.insert(
        None,
        Link {
            revision: 0,
            replaced: revision,
        },
    );
    links
}

pub(super) fn updates_are_linearizable(history: &History, truth: &Truth) {
    let (calls, steps) = (history.calls.borrow(), history.steps.borrow());
    let chains: BTreeMap<_, _> = (truth.0.iter())
        .filter(|(key, _)| key.starts_with("/data/chain/"))
        .map(|(key, changes)| (key, chain(history, changes)))
        .collect();
    let mut applied = HashMap::new();
    for (value, link) in chains.values().flatten() {
        let Some(value) = value else { continue };
        let id = steps[value].call;
        let call = &calls[&id];
        assert_eq!(
            applied.insert(id, *value),
            None,
            "call {id} ran twice: {call:?}"
        );
        assert_ne!(
            call.outcome,
            Outcome::NotExecuted,
            "call {id} ran: {call:?}"
        );
        assert!(
            call.during.contains(&link.revision) && link.revision > *call.during.start(),
            "call {id} took effect outside its time, at {}: {call:?}",
            link.revision
        );
    }
    for (id, fact) in history.facts.borrow().iter() {
        let during = &calls[id].during;
        let is_true = match fact {
            Fact::Updated { key, value } => {
                applied.get(id) == Some(value) && chains[key].contains_key(&Some(*value))
            }
            Fact::Refused { key, value } => chains[key].get(value).is_some_and(|link| {
                link.revision <= *during.end() && link.replaced > *during.start()
            }),
            _ => continue,
        };
        assert!(
            is_true,
            "call {id} was told what is false: {fact:?} in {during:?}"
        );
    }
}

pub(super) fn adds_are_counted_once(history: &History, count: i64) {
    let (calls, mut returned) = (history.calls.borrow(), BTreeMap::new());
    for (id, fact) in history.facts.borrow().iter() {
        if let Fact::Counted(count) = fact {
            assert!(
                returned.insert(*count, &calls[id]).is_none(),
                "two adds returned {count}"
            );
        }
    }
    let mut latest_start = 0;
    for (count, call) in &returned {
        assert!(
            *call.during.end() > latest_start,
            "{count} came before a lower count"
        );
        latest_start = latest_start.max(*call.during.start());
    }
    let in_doubt = (calls.values())
        .filter(|call| (call.kind, call.outcome) == (Kind::Add, Outcome::Unknown))
        .count();
    let possible = returned.len()..=returned.len() + in_doubt;
    assert!(
        possible.contains(&(count as usize)),
        "the counter is {count}, not in {possible:?}"
    );
}
