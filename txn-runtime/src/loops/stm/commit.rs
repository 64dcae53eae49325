//! Turning a finished attempt into one guarded request.

use std::collections::BTreeMap;

use txn_core::error::{Error, ErrorKind, Outcome, not_executed};
use txn_core::key::Given;
use txn_core::key::range::{Keys, ZERO, entries_under};
use txn_core::write_set::Pending;

use super::tx::{Attempt, Snapshot};
use crate::loops::guarded::{Commit, commit_guarded};
use crate::loops::key_state::KeyState;
use crate::send::call::Call;
use crate::txn::{Cond, Txn};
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
        let verdict = self.try_commit(call).await;
        verdict.map_err(|error| self.explain_size(error))
    }

    async fn try_commit(&self, call: &Call) -> Result<Verdict, Error> {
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
                    for start in &self.reads.prefixes { prefix Given::subtree(start) modrev <= snapshot }
                }
                && for (key, found) in &unread { match found { true => { key exists }, false => { key absent } } }
                && fences
                && for job in &self.additions.jobs { job.held() }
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
            },
            run self.additions.writes()
        };
        if !self.has_writes() {
            if call.read(txn! { if guard }).await?.succeeded() {
                return Ok(Verdict::Held);
            }
        } else if let Commit::Applied(revision) = self.send(call, guard, writes).await? {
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
        for job in &self.additions.jobs {
            if !call.read(txn! { if job.held() }).await?.succeeded() {
                return Err(job.fenced());
            }
        }
        self.check_fences(call).await?;
        Ok(Verdict::Conflict)
    }

    /// Sends the writes, and tells each job that they acknowledge how that went.
    async fn send(&self, call: &Call, guard: Cond, writes: Txn<()>) -> Result<Commit<()>, Error> {
        let reports = Vec::from_iter(self.additions.jobs.iter().map(|job| job.begin()));
        let sent = commit_guarded(call, guard, writes, txn! { () }).await;
        let outcome = match &sent {
            Ok(Commit::Applied(_)) => Outcome::Executed,
            Ok(Commit::Refused(()) | Commit::Void) => Outcome::NotExecuted,
            Err(error) => error.outcome(),
        };
        reports.into_iter().for_each(|report| report(outcome));
        sent
    }

    /// Restates a refusal for size in terms of the closure, whose user has no request to look at.
    fn explain_size(&self, error: Error) -> Error {
        let limit = match (error.kind(), error.outcome()) {
            (ErrorKind::TooManyOps, _) => {
                "--max-txn-ops (128 by default), toward which each key that it reads or writes counts, also under a prefix"
            }
            (ErrorKind::TooLarge, Outcome::NotExecuted) => {
                "--max-request-bytes (1.5 MiB by default)"
            }
            _ => return error,
        };
        let more = if self.additions.is_empty() {
            ""
        } else {
            ", besides what `tx.run` and `tx.ack` add"
        };
        error.reworded(format!(
            "this `stm` attempt is too large to commit: it has read {} keys and written {}{more}; \
             the limit is etcd's {limit}; split the work among several calls, or raise that flag",
            self.reads.keys.len(),
            self.writes.len(),
        ))
    }

    pub(super) fn has_writes(&self) -> bool {
        !self.writes.is_empty() || !self.cleared.is_empty() || !self.additions.is_empty()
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
