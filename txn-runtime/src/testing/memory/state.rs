//! The store itself, with its history.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use txn_core::error::{Error, ErrorKind, not_executed};
use txn_core::key::range::KeyRange;

use crate::backend::driver::Change;
use crate::wire::{
    Compare, CompareResult, CompareTarget, DeleteRangeResponse, KeyValue, PutRequest, PutResponse,
    RangeRequest, RangeResponse, Request, RequestOp, Response, ResponseHeader, ResponseOp,
    SortOrder, SortTarget,
};

/// As a revision to read at, "including what the running transaction has written".
const LATEST: i64 = i64::MAX;

#[derive(Clone)]
pub(crate) struct State {
    /// The last finished revision. A running transaction writes at the next.
    revision: i64,
    /// Whether the running transaction has written.
    changed: bool,
    /// Each key's changes, oldest first, by revision. `None` is a delete.
    history: BTreeMap<Vec<u8>, Vec<(i64, Option<KeyValue>)>>,
    /// The keys that each revision wrote, in order, from the compacted revision on.
    log: BTreeMap<i64, Vec<Vec<u8>>>,
    /// The oldest revision that can still be read.
    pub(super) compacted: i64,
    /// The keys of each lease.
    leases: BTreeMap<i64, BTreeSet<Vec<u8>>>,
    last_lease: i64,
}

impl Default for State {
    fn default() -> State {
        State {
            revision: 1,
            changed: false,
            history: BTreeMap::new(),
            log: BTreeMap::new(),
            compacted: 0,
            leases: BTreeMap::new(),
            last_lease: 0,
        }
    }
}

impl State {
    pub(super) fn revision(&self) -> i64 {
        self.revision
    }

    pub(super) fn grant(&mut self) -> i64 {
        // Far from the small numbers that a test might make up for a lease that does not exist.
        self.last_lease = self.last_lease.max(1 << 60) + 1;
        self.leases.insert(self.last_lease, BTreeSet::new());
        self.last_lease
    }

    /// Goes back to `backup`. As on etcd, no lease id is given out a second time.
    pub(super) fn restore(&mut self, backup: &State) {
        *self = State {
            last_lease: self.last_lease.max(backup.last_lease),
            ..backup.clone()
        };
    }

    pub(super) fn has_lease(&self, lease: i64) -> bool {
        self.leases.contains_key(&lease)
    }

    pub(super) fn keys_of(&self, lease: i64) -> Option<Vec<Vec<u8>>> {
        Some(self.leases.get(&lease)?.iter().cloned().collect())
    }

    /// Deletes the keys of `lease` in one revision.
    pub(super) fn revoke(&mut self, lease: i64) {
        for key in self.leases.remove(&lease).unwrap_or_default() {
            self.write(key, None);
        }
        self.finish();
    }

    /// Drops all history before the current revision.
    pub(super) fn compact(&mut self) {
        let kept = self.log.split_off(&self.revision);
        for key in std::mem::replace(&mut self.log, kept)
            .into_values()
            .flatten()
        {
            if let Some(changes) = self.history.get_mut(&key) {
                changes.drain(..changes.len().saturating_sub(1));
                if changes
                    .iter()
                    .all(|(at, entry)| *at < self.revision && entry.is_none())
                {
                    self.history.remove(&key);
                }
            }
        }
        self.compacted = self.revision;
    }

    /// The events from the revision `start` on.
    pub(super) fn changes_from(&self, start: i64) -> impl Iterator<Item = Change> {
        self.log.range(start..).flat_map(move |(&revision, keys)| {
            keys.iter().map(move |key| {
                match self.entries(KeyRange::new(key, &[]), revision).next() {
                    Some(entry) => Change {
                        entry: entry.clone(),
                        is_delete: false,
                    },
                    None => Change {
                        entry: KeyValue {
                            key: key.clone(),
                            mod_revision: revision,
                            ..KeyValue::default()
                        },
                        is_delete: true,
                    },
                }
            })
        })
    }

    pub(crate) fn execute(&mut self, request: &Request) -> Result<Response, Error> {
        let mut ops = Vec::new();
        self.ops_taken(request, &mut ops);
        self.check(&ops)?;
        let response = self.apply(request);
        self.finish();
        Ok(Response {
            header: ResponseHeader {
                revision: self.revision,
            },
            ..response
        })
    }

    fn write(&mut self, key: Vec<u8>, entry: Option<KeyValue>) {
        let before = self
            .entries(KeyRange::new(&key, &[]), LATEST)
            .next()
            .map(|entry| entry.lease);
        if let Some(keys) = before.and_then(|lease| self.leases.get_mut(&lease)) {
            keys.remove(&key);
        }
        if let Some(keys) = entry
            .as_ref()
            .and_then(|entry| self.leases.get_mut(&entry.lease))
        {
            keys.insert(key.clone());
        }
        self.log
            .entry(self.revision + 1)
            .or_default()
            .push(key.clone());
        self.history
            .entry(key)
            .or_default()
            .push((self.revision + 1, entry));
        self.changed = true;
    }

    fn finish(&mut self) {
        self.revision += i64::from(std::mem::take(&mut self.changed));
    }

    fn entries<'a>(
        &'a self,
        span: KeyRange<'a>,
        revision: i64,
    ) -> impl Iterator<Item = &'a KeyValue> {
        self.history
            .range::<[u8], _>((Bound::Included(span.key), Bound::Unbounded))
            .take_while(move |(key, _)| span.contains(key))
            .filter_map(move |(_, changes)| {
                changes[..changes.partition_point(|(at, _)| *at <= revision)]
                    .last()?
                    .1
                    .as_ref()
            })
    }

    fn current(&self, key: &[u8]) -> Option<KeyValue> {
        self.entries(KeyRange::new(key, &[]), LATEST)
            .next()
            .cloned()
    }

    /// Every compare, however deep, sees the store as it was before the transaction.
    fn holds(&self, compare: &Compare) -> bool {
        let test = |kv: &KeyValue| {
            let order = match &compare.target {
                CompareTarget::Version(version) => kv.version.cmp(version),
                CompareTarget::Create(revision) => kv.create_revision.cmp(revision),
                CompareTarget::Mod(revision) => kv.mod_revision.cmp(revision),
                CompareTarget::Value(value) => kv.value.cmp(value),
                CompareTarget::Lease(lease) => kv.lease.cmp(lease),
            };
            match compare.result {
                CompareResult::Equal => order.is_eq(),
                CompareResult::Greater => order.is_gt(),
                CompareResult::Less => order.is_lt(),
                CompareResult::NotEqual => order.is_ne(),
            }
        };
        let mut entries = self
            .entries(
                KeyRange::new(&compare.key, &compare.range_end),
                self.revision,
            )
            .peekable();
        match entries.peek() {
            Some(_) => entries.all(test),
            None => {
                !matches!(compare.target, CompareTarget::Value(_)) && test(&KeyValue::default())
            }
        }
    }

    fn arm<'r>(&self, request: &'r Request) -> (bool, &'r [RequestOp]) {
        let succeeded = request.compare.iter().all(|compare| self.holds(compare));
        (
            succeeded,
            if succeeded {
                &request.success
            } else {
                &request.failure
            },
        )
    }

    fn ops_taken<'r>(&self, request: &'r Request, taken: &mut Vec<&'r RequestOp>) {
        for op in self.arm(request).1 {
            match op {
                RequestOp::Txn(nested) => self.ops_taken(nested, taken),
                _ => taken.push(op),
            }
        }
    }

    /// etcd checks all the puts that will run, and then all the reads, before it applies any.
    fn check(&self, ops: &[&RequestOp]) -> Result<(), Error> {
        for op in ops {
            let RequestOp::Put(put) = op else { continue };
            if (put.ignore_value || put.ignore_lease) && self.current(&put.key).is_none() {
                return Err(not_executed(
                    ErrorKind::KeyNotFound,
                    "etcdserver: key not found",
                ));
            }
            if put.lease != 0 && !self.has_lease(put.lease) {
                return Err(not_executed(
                    ErrorKind::LeaseNotFound,
                    "etcdserver: requested lease not found",
                ));
            }
        }
        for op in ops {
            let RequestOp::Range(read) = op else { continue };
            if read.revision > self.revision {
                return Err(not_executed(
                    ErrorKind::FutureRevision,
                    "etcdserver: mvcc: required revision is a future revision",
                ));
            }
            if (1..self.compacted).contains(&read.revision) {
                return Err(not_executed(
                    ErrorKind::Compacted,
                    "etcdserver: mvcc: required revision has been compacted",
                ));
            }
        }
        Ok(())
    }

    fn apply(&mut self, request: &Request) -> Response {
        let (succeeded, ops) = self.arm(request);
        let responses = ops.iter().map(|op| match op {
            RequestOp::Range(range) => ResponseOp::Range(self.range(range)),
            RequestOp::Put(put) => ResponseOp::Put(self.put(put)),
            RequestOp::DeleteRange(delete) => {
                let mut prev_kvs: Vec<KeyValue> = self
                    .entries(KeyRange::new(&delete.key, &delete.range_end), LATEST)
                    .cloned()
                    .collect();
                prev_kvs
                    .iter()
                    .for_each(|kv| self.write(kv.key.clone(), None));
                let deleted = count(&prev_kvs);
                prev_kvs.retain(|_| delete.prev_kv);
                ResponseOp::DeleteRange(DeleteRangeResponse { deleted, prev_kvs })
            }
            RequestOp::Txn(nested) => ResponseOp::Txn(self.apply(nested)),
        });
        Response {
            header: ResponseHeader::default(),
            succeeded,
            responses: responses.collect(),
        }
    }

    fn put(&mut self, put: &PutRequest) -> PutResponse {
        let previous = self.current(&put.key);
        let revision = self.revision + 1;
        let old = previous.clone().unwrap_or_else(|| KeyValue {
            key: put.key.clone(),
            create_revision: revision,
            ..KeyValue::default()
        });
        let new = KeyValue {
            mod_revision: revision,
            version: old.version + 1,
            value: if put.ignore_value {
                old.value
            } else {
                put.value.clone()
            },
            lease: if put.ignore_lease {
                old.lease
            } else {
                put.lease
            },
            ..old
        };
        self.write(put.key.clone(), Some(new));
        PutResponse {
            prev_kv: previous.filter(|_| put.prev_kv),
        }
    }

    fn range(&self, range: &RangeRequest) -> RangeResponse {
        let revision = if range.revision > 0 {
            range.revision
        } else {
            LATEST
        };
        let mut found: Vec<&KeyValue> = self
            .entries(KeyRange::new(&range.key, &range.range_end), revision)
            .collect();
        let count = count(&found);
        let within =
            |revision: i64, min: i64, max: i64| revision >= min && (max == 0 || revision <= max);
        found.retain(|kv| {
            !range.count_only
                && within(
                    kv.mod_revision,
                    range.min_mod_revision,
                    range.max_mod_revision,
                )
                && within(
                    kv.create_revision,
                    range.min_create_revision,
                    range.max_create_revision,
                )
        });
        found.sort_by(|a, b| order(range, a, b));
        let limit = usize::try_from(range.limit)
            .ok()
            .filter(|limit| *limit > 0)
            .unwrap_or(usize::MAX);
        let entry = |kv: &&KeyValue| KeyValue {
            value: if range.keys_only {
                Vec::new()
            } else {
                kv.value.clone()
            },
            key: kv.key.clone(),
            ..**kv
        };
        RangeResponse {
            kvs: found.iter().take(limit).map(entry).collect(),
            more: found.len() > limit,
            count,
        }
    }
}

fn order(range: &RangeRequest, a: &KeyValue, b: &KeyValue) -> Ordering {
    let order = match range.sort_target {
        SortTarget::Key => a.key.cmp(&b.key),
        SortTarget::Version => a.version.cmp(&b.version),
        SortTarget::Create => a.create_revision.cmp(&b.create_revision),
        SortTarget::Mod => a.mod_revision.cmp(&b.mod_revision),
        SortTarget::Value => a.value.cmp(&b.value),
    };
    if range.sort_order == SortOrder::Descend {
        order.reverse()
    } else {
        order
    }
}

fn count<T>(items: &[T]) -> i64 {
    items.len().try_into().unwrap_or(i64::MAX)
}
