//! The rate of work once the faults have ended.

use std::collections::BTreeMap;
use std::ops::Range;

use tokio::time::Instant;
use txn_runtime::ErrorKind;

use crate::history::{Call, History};
use crate::work::Kind;

/// Each kind of call is answered at least half as often `after` the faults as `before` them.
pub(crate) fn progress(history: &History, before: Range<Instant>, after: Range<Instant>) {
    let answered = |calm: Range<Instant>| {
        let (calls, mut counts) = (history.calls.borrow(), BTreeMap::<Kind, usize>::new());
        // A call that waits on into the storm may well fail there.
        let is_in_calm = |call: &&Call| {
            calm.contains(&call.began) && call.ended.is_some_and(|ended| ended <= calm.end)
        };
        for call in calls.values().filter(is_in_calm) {
            if let Some(error) = &call.error {
                let is_second_ack = (call.kind, error.kind()) == (Kind::Ack, ErrorKind::Fenced);
                assert!(is_second_ack, "a call failed with no fault: {call:?}");
            }
            *counts.entry(call.kind).or_default() += usize::from(call.is_answered);
        }
        counts
    };
    let (before, after) = (answered(before), answered(after));
    for (kind, normal) in &before {
        assert!(
            *normal > 0 && after.get(kind).is_some_and(|now| 2 * now >= *normal),
            "{kind:?} has not recovered: {before:?} before, and {after:?} after"
        );
    }
}
