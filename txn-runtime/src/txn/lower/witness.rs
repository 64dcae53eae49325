//! Makes every member of a cluster come to the same verdict on a request.
//!
//! Before 3.7, each member but the one that serves a call drops the request's top-level reads, and
//! only then checks the request. If such a read is what etcd refuses, the caller gets an error while
//! the other members apply the writes. From then on the members disagree.
//!
//! Compares and nested transactions are not dropped. So for each top-level read beside a write, the
//! request gets a *witness*, which changes no result, and is refused whenever the read is:
//!
//! | The read may be refused for | Its witness |
//! |---|---|
//! | its revision | a nested `count` at that revision, in the same arm |
//! | permission | a compare of the same keys, which always holds |
//!
//! Witnesses are sent even if they take the request past the op budget. etcd checks that before it
//! passes the request to the other members.
//!
//! To evaluate the compare of a span, every member loads the whole span. But etcd checks the
//! permission of every compare, and evaluates only up to the first false one. So such a request takes
//! a *detour*: its first compare never holds, and its work is in the `else` arm.

use std::collections::BTreeSet;

use txn_core::key::range::{KeyRange, Keys};

use super::budget::DEFAULT_MAX_TXN_OPS;
use super::size::{RequestSize, writes};
use super::tree::MAX_DEPTH;
use crate::txn::output::{Additions, Detour};
use crate::wire::{
    Compare, CompareResult, CompareTarget, PutRequest, RangeRequest, Request, RequestOp,
};

/// Adds the witnesses that `request` lacks, and a detour if one is a span. Nothing may be added later.
pub(crate) fn add_witnesses(request: &mut Request) -> Additions {
    let users_compares = request.compare.len();
    let mut additions = add_witnesses_in_place(request);
    let is_span = |witness: &&Compare| !witness.range_end.is_empty();
    if let Some(span) = request.compare[users_compares..].iter().find(is_span) {
        // The key is one that is read, because the user may have no right to any other.
        let never = never_holds(span.key.clone());
        additions.detour = match users_compares {
            0 => swap_arms(request, never),
            _ => nest(request, users_compares, never),
        };
    }
    additions
}

/// Adds the witnesses with no detour, so the reply has the arms and the ops that the user wrote.
pub(super) fn add_witnesses_in_place(request: &mut Request) -> Additions {
    let has_reads = reads(request).next().is_some();
    if !has_reads || !(writes(&request.success) || writes(&request.failure)) {
        return Additions::default();
    }
    let compared = Compared::by(request);
    let uncompared: BTreeSet<Keys> = reads(request)
        .map(|read| KeyRange::new(&read.key, &read.range_end))
        .filter(|keys| !compared.covers(*keys))
        .map(|keys| Keys::new(keys.key, keys.range_end))
        .collect();
    request
        .compare
        .extend(uncompared.into_iter().map(always_holds));
    Additions {
        success: witness_revisions(&mut request.success),
        failure: witness_revisions(&mut request.failure),
        detour: None,
    }
}

fn reads_of(arm: &[RequestOp]) -> impl Iterator<Item = &RangeRequest> {
    arm.iter().filter_map(|op| match op {
        RequestOp::Range(read) => Some(read),
        _ => None,
    })
}

fn reads(request: &Request) -> impl Iterator<Item = &RangeRequest> {
    reads_of(&request.success).chain(reads_of(&request.failure))
}

/// Ends `arm` in the witness of its reads at a revision, and says whether it needed one. If its
/// oldest and its newest revision can be read, all can.
fn witness_revisions(arm: &mut Vec<RequestOp>) -> bool {
    let past = || reads_of(arm).filter(|read| read.revision > 0);
    let oldest = past().min_by_key(|read| read.revision);
    let newest = past().max_by_key(|read| read.revision);
    let count = |read: &RangeRequest| {
        RequestOp::Range(RangeRequest {
            key: read.key.clone(),
            revision: read.revision,
            count_only: true,
            ..RangeRequest::default()
        })
    };
    let mut ends: Vec<_> = oldest.into_iter().chain(newest).collect();
    ends.dedup_by_key(|read| read.revision);
    if ends.is_empty() || !writes(arm) {
        return false;
    }
    let witness = RequestOp::Txn(Request {
        success: ends.into_iter().map(count).collect(),
        ..Request::default()
    });
    let is_missing = arm.last() != Some(&witness);
    if is_missing {
        arm.push(witness);
    }
    is_missing
}

/// The detour of a request whose compares are all witnesses, unless the op budget has no room for it.
fn swap_arms(request: &mut Request, never: Compare) -> Option<Detour> {
    request.compare.insert(0, never);
    if RequestSize::of(request).budget.ops > DEFAULT_MAX_TXN_OPS {
        request.compare.remove(0);
        return None;
    }
    std::mem::swap(&mut request.success, &mut request.failure);
    Some(Detour::Swapped)
}

/// The detour of a request with a condition, unless it cannot take one.
///
/// ```text
/// if   never, the user's compares, the witnesses
/// then a stand-in for each write
/// else { the user's request }
/// ```
///
/// Old servers check neither permissions nor their quota for a nested transaction. They do check the
/// compares and the `then` arm, although neither runs.
fn nest(request: &mut Request, users_compares: usize, never: Compare) -> Option<Detour> {
    let nested = RequestSize::of(request).budget;
    let top_level_writes = || {
        let ops = request.success.iter().chain(&request.failure);
        ops.filter_map(stand_in)
    };
    let width = top_level_writes().count().max(request.compare.len() + 1);
    if width + nested.ops > DEFAULT_MAX_TXN_OPS || nested.levels > MAX_DEPTH {
        return None;
    }
    let mut stand_ins = Vec::new();
    for op in top_level_writes() {
        if !stand_ins.contains(&op) {
            if stand_ins.iter().any(|other| collide(&op, other)) {
                return None;
            }
            stand_ins.push(op);
        }
    }
    let mut users = std::mem::take(request);
    request.compare = std::iter::once(never)
        .chain(users.compare.clone())
        .collect();
    users.compare.truncate(users_compares);
    request.success = stand_ins;
    request.failure = vec![RequestOp::Txn(users)];
    Some(Detour::Nested)
}

/// A write that needs the same permission as `op`. A put loses its value, which would double the
/// request's size.
fn stand_in(op: &RequestOp) -> Option<RequestOp> {
    match op {
        RequestOp::Put(put) => Some(RequestOp::Put(PutRequest {
            key: put.key.clone(),
            prev_kv: put.prev_kv,
            ..PutRequest::default()
        })),
        RequestOp::DeleteRange(_) => Some(op.clone()),
        RequestOp::Range(_) | RequestOp::Txn(_) => None,
    }
}

/// Whether etcd refuses these two writes in one arm.
fn collide(one: &RequestOp, other: &RequestOp) -> bool {
    match (one, other) {
        (RequestOp::Put(one), RequestOp::Put(other)) => one.key == other.key,
        (RequestOp::Put(put), RequestOp::DeleteRange(delete))
        | (RequestOp::DeleteRange(delete), RequestOp::Put(put)) => {
            KeyRange::new(&delete.key, &delete.range_end).contains(&put.key)
        }
        _ => false,
    }
}

/// A compare that changes no result, but makes etcd check the right to read `keys`.
pub(crate) fn always_holds(Keys { key, range_end }: Keys) -> Compare {
    Compare {
        result: CompareResult::Greater,
        target: CompareTarget::Version(-1),
        key,
        range_end,
    }
}

fn never_holds(key: Vec<u8>) -> Compare {
    Compare {
        result: CompareResult::Less,
        target: CompareTarget::Version(-1),
        key,
        range_end: Vec::new(),
    }
}

/// The keys that a request compares at its top level, which the user must have the right to read.
///
/// In order of their first key, each paired with the one up to there that reaches furthest.
struct Compared<'a>(Vec<(&'a [u8], KeyRange<'a>)>);

impl<'a> Compared<'a> {
    fn by(request: &'a Request) -> Self {
        let span = |compare: &'a Compare| {
            (
                &compare.key[..],
                KeyRange::new(&compare.key, &compare.range_end),
            )
        };
        let mut spans: Vec<_> = request.compare.iter().map(span).collect();
        spans.sort_by_key(|(key, _)| *key);
        for index in 1..spans.len() {
            spans[index].1 =
                std::cmp::max_by_key(spans[index - 1].1, spans[index].1, |span| span.reach());
        }
        Compared(spans)
    }

    fn covers(&self, keys: KeyRange<'_>) -> bool {
        let earlier = &self.0[..self.0.partition_point(|(first, _)| *first <= keys.key)];
        earlier
            .last()
            .is_some_and(|(_, furthest)| furthest.reach() >= keys.reach())
    }
}
