//! Locks, permits and elections.

use std::collections::BTreeMap;

use crate::history::{History, Tenure};

/// A guard whose fence let two writes through was held at every revision between them.
pub(super) fn no_name_had_too_many_holders(history: &History) {
    let tenures = history.tenures.borrow();
    let mut in_order: Vec<&Tenure> = tenures.values().collect();
    in_order.sort_by_key(|tenure| *tenure.writes.start());
    let mut holders: BTreeMap<&str, Vec<&Tenure>> = BTreeMap::new();
    let mut last_token = BTreeMap::new();
    for tenure in in_order {
        let holders = holders.entry(tenure.name).or_default();
        holders.retain(|holder| holder.writes.end() >= tenure.writes.start());
        holders.push(tenure);
        assert!(
            holders.iter().all(|holder| holders.len() <= holder.limit),
            "too many held at once: {holders:?}"
        );
        if tenure.limit == 1 {
            let last = last_token.insert(tenure.name, tenure.token);
            assert!(last < Some(tenure.token), "a token went back: {tenure:?}");
        }
    }
    assert_eq!(holders.len(), 3, "some name was never held");
}
