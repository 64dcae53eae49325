//! Turning a finished attempt into one guarded request.

use std::collections::BTreeMap;

use txn_core::error::{Error, ErrorKind, not_executed};
use txn_core::key::range::{Keys, ZERO, entries_under};
use txn_core::write_set::Pending;

use super::tx::{Attempt, Snapshot};
use crate::loops::guarded::{Commit, commit_guarded};
use crate::loops::key_state::KeyState;
use crate::send::call::Call;
use crate::{cond, txn};

/// What became of an attempt.
pub(crate) enum Verdict {
    /// It went through, and left the store so.
    Wrote(Snapshot),
    /// It had nothing to write, and its conditions held.
    Held,
    /// Something that it read has changed, or its write was settled as not run.
    Conflict,
}

impl Attempt {
    /// Applies the writes, if all that was read and required still holds.
    pub(crate) async fn commit(&self, call: &Call) -> Result<Verdict, Error> {
        let unread = self.unread_puts(call).await?;
        let leased = |key: &Vec<u8>| match self.reads.keys.get(key) {
            Some(seen) => seen.leased,
            None => unread.get(key) == Some(&true),
        };
        let fences = cond! { for fence in &self.fences { fence } };
        // The compare of a prefix notices inserts and updates, and those of its keys notice deletes.
        let guard = cond! {
            for (key, seen) in &self.reads.keys { key modrev == seen.modrev }
                && when let Some(snapshot) = self.snapshot {
                    for start in &self.reads.prefixes { prefix start modrev <= snapshot }
                }
                && for (key, found) in &unread { match found { true => { key exists }, false => { key absent } } }
                && fences
        };
        let writes = txn! {
            for (key, write) in &self.writes {
                match write {
                    Pending::Put(value) if leased(key) => { put key = value keep lease }
                    Pending::Put(value) | Pending::Recreate(value) => { put key = value lease self.leases.get(key) }
                    Pending::Delete => { delete key }
                }
            },
            for Keys { key, range_end } in self.cleared_ranges() {
                match &range_end[..] { ZERO => { delete range (key..) }, _ => { delete range key..range_end } }
            }
        };
        if !self.has_writes() {
            if call.read(txn! { if guard }).await?.succeeded() {
                return Ok(Verdict::Held);
            }
        } else if let Commit::Applied(revision) =
            commit_guarded(call, guard, writes, txn! { () }).await?
        {
            let put = |value: &Vec<u8>, leased| KeyState {
                value: Some(value.clone()),
                modrev: revision.get(),
                leased,
            };
            let written = self.writes.iter().map(|(key, write)| {
                let seen = match write {
                    Pending::Put(value) => put(value, leased(key)),
                    Pending::Recreate(value) => put(value, self.leases.contains_key(key)),
                    Pending::Delete => KeyState::default(),
                };
                (key.clone(), seen)
            });
            return Ok(Verdict::Wrote(Snapshot {
                revision,
                known: written.collect(),
            }));
        }
        self.check_fences(call).await?;
        Ok(Verdict::Conflict)
    }

    pub(super) fn has_writes(&self) -> bool {
        !self.writes.is_empty() || !self.cleared.is_empty()
    }

    /// The deleted prefixes, cut around the keys that were put since. A request writes a key once.
    fn cleared_ranges(&self) -> Vec<Keys> {
        let mut ranges = Vec::new();
        for start in &self.cleared {
            let mut rest = Keys::under(start);
            let written = entries_under(&self.writes, start);
            for (key, _) in written.filter(|(_, write)| !matches!(write, Pending::Delete)) {
                if rest.key < *key {
                    ranges.push(Keys::new(&rest.key, key));
                }
                rest.key = [key, ZERO].concat();
            }
            ranges.push(rest);
        }
        ranges
    }

    /// Fails with `Fenced` unless the conditions given to `require` hold.
    pub(crate) async fn check_fences(&self, call: &Call) -> Result<(), Error> {
        let fences = cond! { for fence in &self.fences { fence } };
        if self.fences.is_empty() || call.read(txn! { if fences }).await?.succeeded() {
            return Ok(());
        }
        Err(not_executed(
            ErrorKind::Fenced,
            format!("the required condition `{fences}` does not hold"),
        ))
    }

    /// The keys that are put but were not read, and whether each exists. `keep lease` fails on a
    /// missing key, so we have to know.
    async fn unread_puts(&self, call: &Call) -> Result<BTreeMap<&Vec<u8>, bool>, Error> {
        let is_unread = |(key, write): &(&Vec<u8>, &Pending)| {
            matches!(write, Pending::Put(_)) && !self.reads.keys.contains_key(*key)
        };
        let keys: Vec<&Vec<u8>> = self
            .writes
            .iter()
            .filter(is_unread)
            .map(|(key, _)| key)
            .collect();
        if keys.is_empty() {
            return Ok(BTreeMap::new());
        }
        let counts = call.read(txn! { for key in &keys { count key } }).await?;
        Ok(keys
            .into_iter()
            .zip(counts)
            .map(|(key, count)| (key, count > 0))
            .collect())
    }
}
