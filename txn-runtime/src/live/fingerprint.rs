//! A small stand-in for some keys and their values, to tell whether a listing shows just the same.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use super::listing::Listed;
use crate::backend::driver::Change;
use crate::wire::KeyValue;

/// A hash of each entry, by a hash of its key.
#[derive(PartialEq)]
pub(super) struct Fingerprint {
    entries: HashMap<u64, u64>,
    /// Events have values and leases even where a listing has none.
    listed: Listed,
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

impl Fingerprint {
    pub(super) fn of(entries: &[KeyValue], listed: &Listed) -> Fingerprint {
        let mut fingerprint = Fingerprint {
            entries: HashMap::with_capacity(entries.len()),
            listed: listed.clone(),
        };
        entries.iter().for_each(|entry| fingerprint.put(entry));
        fingerprint
    }

    pub(super) fn keys(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn put(&mut self, entry: &KeyValue) {
        // A restore uses revisions again, so they alone do not name a value.
        let has_value = self.listed.has_value(&entry.key);
        let contents = has_value.then_some((&entry.value, entry.lease));
        let revisions = (entry.create_revision, entry.mod_revision, entry.version);
        self.entries
            .insert(hash(&entry.key), hash((revisions, contents)));
    }

    pub(super) fn apply(&mut self, changes: &[Change]) {
        for change in changes {
            if change.is_delete {
                self.entries.remove(&hash(&change.entry.key));
            } else {
                self.put(&change.entry);
            }
        }
    }
}
