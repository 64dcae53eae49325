//! Which writes go in one batch, and what that batch looks like.
//!
//! ```text
//! if   a compare that always holds, for each key that a member reads
//! then { member 1 }, { member 2 }, …
//! else a copy of each write
//! ```
//!
//! Old servers check neither permissions nor their quota for nested transactions. They do check the
//! compares, and the `else` arm although it never runs. So a batch is checked as its members would
//! be. It has no read at its top level, and therefore needs no witness.

use std::collections::{BTreeMap, BTreeSet};

use txn_core::error::{Error, bad_reply};
use txn_core::key::range::Keys;

use super::packed::{Batch, MAX_BYTES};
use crate::kv::Route;
use crate::txn::lower::{DEFAULT_MAX_TXN_OPS, RequestSize, always_holds, writes};
use crate::wire::{Request, RequestOp, Response, ResponseOp};

/// How many unfinished batches a request is offered to. This keeps packing linear.
const OPEN_BATCHES: usize = 8;

/// Whether a request may share its revision with others.
pub(super) fn admits(request: &Request, route: Route<'_>) -> bool {
    let Request {
        compare,
        success,
        failure,
    } = request;
    let is_plain = |op: &RequestOp| {
        // Replies that fit the client's limit one by one might not fit it together.
        let fits = !route.limits_replies || read_key(op).is_none();
        fits && match op {
            RequestOp::Range(read) => read.range_end.is_empty() && read.revision == 0,
            RequestOp::Put(_) => true,
            RequestOp::DeleteRange(delete) => delete.range_end.is_empty(),
            RequestOp::Txn(_) => false,
        }
    };
    (writes(success) || writes(failure))
        && compare.iter().all(|compare| compare.range_end.is_empty())
        && success.iter().chain(failure).all(is_plain)
}

/// The key that `op` needs the right to read.
fn read_key(op: &RequestOp) -> Option<&Vec<u8>> {
    match op {
        RequestOp::Range(read) => Some(&read.key),
        RequestOp::Put(put) if put.prev_kv => Some(&put.key),
        RequestOp::DeleteRange(delete) if delete.prev_kv => Some(&delete.key),
        _ => None,
    }
}

/// What a request, or a whole batch, touches.
#[derive(Default)]
struct Footprint {
    reads: BTreeSet<Vec<u8>>,
    /// For each key that is written, the op that costs the most quota.
    writes: BTreeMap<Vec<u8>, RequestOp>,
    bytes: usize,
    /// The op budget of the dearest member.
    nested_ops: usize,
    /// While the quota is used up, etcd still takes a request that has no put.
    has_put: bool,
}

impl Footprint {
    fn of(request: &Request) -> Footprint {
        let size = RequestSize::of(request);
        let mut footprint = Footprint {
            bytes: size.bytes,
            nested_ops: size.budget.ops,
            ..Footprint::default()
        };
        footprint
            .reads
            .extend(request.compare.iter().map(|compare| compare.key.clone()));
        let cost = |op: &RequestOp| {
            if let RequestOp::Put(put) = op {
                Some(put.value.len())
            } else {
                None
            }
        };
        for op in request.success.iter().chain(&request.failure) {
            footprint.reads.extend(read_key(op).cloned());
            footprint.has_put |= cost(op).is_some();
            let key = match op {
                RequestOp::Put(put) => &put.key,
                RequestOp::DeleteRange(delete) => &delete.key,
                RequestOp::Range(_) | RequestOp::Txn(_) => continue,
            };
            if footprint
                .writes
                .get(key)
                .is_none_or(|known| cost(known) < cost(op))
            {
                footprint.writes.insert(key.clone(), op.clone());
            }
        }
        footprint
    }

    /// Whether `other` can run in the same request, and neither can tell.
    fn goes_with(&self, other: &Footprint) -> bool {
        let new_reads = other
            .reads
            .iter()
            .filter(|key| !self.reads.contains(*key))
            .count();
        // Each member writes, so there are no more members than writes.
        let longest_list =
            (self.reads.len() + new_reads).max(self.writes.len() + other.writes.len());
        self.has_put == other.has_put
            && self.bytes + other.bytes <= MAX_BYTES
            && longest_list + self.nested_ops.max(other.nested_ops) <= DEFAULT_MAX_TXN_OPS
            && other
                .writes
                .keys()
                .all(|key| !self.reads.contains(key) && !self.writes.contains_key(key))
            && other.reads.iter().all(|key| !self.writes.contains_key(key))
    }

    fn add(&mut self, other: Footprint) {
        self.reads.extend(other.reads);
        self.writes.extend(other.writes);
        self.bytes += other.bytes;
        self.nested_ops = self.nested_ops.max(other.nested_ops);
    }
}

/// Puts each request in the first batch that it goes with.
pub(super) fn pack<T>(waiting: Vec<(Request, T)>) -> Vec<Batch<T>> {
    if waiting.len() == 1 {
        return vec![batch(Footprint::default(), waiting)];
    }
    let mut open: Vec<(Footprint, Vec<(Request, T)>)> = Vec::new();
    for member in waiting {
        let own = Footprint::of(&member.0);
        let older = open.len().saturating_sub(OPEN_BATCHES);
        match open[older..]
            .iter_mut()
            .find(|(footprint, _)| footprint.goes_with(&own))
        {
            Some((footprint, members)) => {
                footprint.add(own);
                members.push(member);
            }
            None => open.push((own, vec![member])),
        }
    }
    open.into_iter()
        .map(|(footprint, members)| batch(footprint, members))
        .collect()
}

/// The batch of `members`, which together have this footprint. A lone member is sent as it is.
fn batch<T>(footprint: Footprint, mut members: Vec<(Request, T)>) -> Batch<T> {
    let request = match &mut members[..] {
        [(only, _)] => std::mem::take(only),
        all => Request {
            compare: footprint
                .reads
                .iter()
                .map(|key| always_holds(Keys::one(key)))
                .collect(),
            success: all
                .iter()
                .map(|(request, _)| RequestOp::Txn(request.clone()))
                .collect(),
            failure: footprint.writes.into_values().collect(),
        },
    };
    Batch { request, members }
}

/// The reply of each of a batch's `members`.
pub(super) fn split(response: Response, members: usize) -> Result<Vec<Response>, Error> {
    if members == 1 {
        return Ok(vec![response]);
    }
    if !response.succeeded || response.responses.len() != members {
        return Err(bad_reply());
    }
    let own = |reply| match reply {
        ResponseOp::Txn(nested) => Ok(Response {
            header: response.header,
            ..nested
        }),
        _ => Err(bad_reply()),
    };
    response.responses.into_iter().map(own).collect()
}
