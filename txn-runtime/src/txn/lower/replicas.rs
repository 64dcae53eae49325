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
//! | permission on one key | a compare of that key, which always holds |
//! | permission on a span | the same for its first key, and a copy in a nested arm that never runs |
//!
//! A compare of a whole span would make every member load it. The nested copy costs nothing, but old
//! servers do not check it. So the refusal of a span stays in doubt.

use std::collections::BTreeSet;

use super::budget::DEFAULT_MAX_TXN_OPS;
use super::size::{RequestSize, writes};
use crate::common::error::{Error, ErrorKind, Hint, Outcome, SetOutcome};
use crate::common::key_range::KeyRange;
use crate::txn::output::HiddenOps;
use crate::wire::{Compare, CompareResult, CompareTarget, RangeRequest, Request, RequestOp};

/// Which refusals of a request the other members may not share.
#[derive(Clone, Copy, Default)]
pub(crate) struct Exposure {
    /// Of a read at a compacted or a future revision.
    revision: bool,
    /// Of a read that the user may not make.
    permission: bool,
    /// Of a login that is out of date. Old servers check it only with a top-level compare or op.
    login: bool,
}

/// Adds the witnesses that the op budget has room for. It must be given the final request.
#[inline]
pub(crate) fn add_witnesses(request: &mut Request) -> HiddenOps {
    if reads_beside_writes(request) {
        add_missing_witnesses(request)
    } else {
        HiddenOps::default()
    }
}

fn add_missing_witnesses(request: &mut Request) -> HiddenOps {
    let mut hidden = HiddenOps::default();
    // A request past the default is for a server whose limit we do not know, so it must not grow.
    let limit = RequestSize::of(request).budget.ops.max(DEFAULT_MAX_TXN_OPS);
    let fits = |request: &Request| RequestSize::of(request).budget.ops <= limit;

    let counts = [&request.success, &request.failure].map(|arm| unwitnessed_revisions(arm));
    for ((held, hides), counts) in [(true, &mut hidden.success), (false, &mut hidden.failure)]
        .into_iter()
        .zip(counts)
    {
        if !counts.is_empty() {
            arm(request, held).push(RequestOp::Txn(Request {
                success: counts,
                ..Request::default()
            }));
            *hides = fits(request);
            if !*hides {
                arm(request, held).pop();
            }
        }
    }

    let compared = Compared::by(request);
    let (mut keys, mut spans) = (BTreeSet::new(), BTreeSet::new());
    for read in
        reads(request).filter(|read| !compared.covers(KeyRange::new(&read.key, &read.range_end)))
    {
        if !compared.covers(KeyRange::new(&read.key, &[])) {
            keys.insert(read.key.clone());
        }
        if !read.range_end.is_empty() {
            spans.insert((read.key.clone(), read.range_end.clone()));
        }
    }
    let users_compares = request.compare.len();
    request.compare.extend(keys.into_iter().map(always_holds));
    if !fits(request) {
        request.compare.truncate(users_compares);
    }

    // Permissions are checked in both arms, so the copies go where they are least in the way.
    let held = hidden.success || !hidden.failure && request.success.len() < request.failure.len();
    let hides = if held {
        &mut hidden.success
    } else {
        &mut hidden.failure
    };
    if !spans.is_empty() {
        let copies = spans
            .into_iter()
            .map(|(key, range_end)| count(key, range_end, 0))
            .collect();
        let before = arm(request, held).len();
        if !*hides {
            arm(request, held).push(RequestOp::Txn(Request::default()));
        }
        set_unused_arm(arm(request, held), copies);
        if fits(request) {
            *hides = true;
        } else {
            set_unused_arm(arm(request, held), Vec::new());
            arm(request, held).truncate(before);
        }
    }
    hidden
}

/// Fills the `failure` arm of the hidden op that `arm` ends in. With no compares, that never runs.
fn set_unused_arm(arm: &mut [RequestOp], ops: Vec<RequestOp>) {
    if let Some(RequestOp::Txn(hidden)) = arm.last_mut() {
        hidden.failure = ops;
    }
}

fn arm(request: &mut Request, held: bool) -> &mut Vec<RequestOp> {
    if held {
        &mut request.success
    } else {
        &mut request.failure
    }
}

fn reads_of(arm: &[RequestOp]) -> impl Iterator<Item = &RangeRequest> {
    arm.iter().filter_map(|op| {
        if let RequestOp::Range(read) = op {
            Some(read)
        } else {
            None
        }
    })
}

fn reads(request: &Request) -> impl Iterator<Item = &RangeRequest> {
    reads_of(&request.success).chain(reads_of(&request.failure))
}

/// The quick test that lets most requests through. It skips those that compare each key they read.
fn reads_beside_writes(request: &Request) -> bool {
    const FEW: usize = 4;
    let is_plainly_safe = |read: &RangeRequest| {
        let keys = KeyRange::new(&read.key, &read.range_end);
        let same = |compare: &Compare| keys.is(KeyRange::new(&compare.key, &compare.range_end));
        read.revision == 0 && request.compare.iter().take(FEW).any(same)
    };
    let is_safe = |arm: &[RequestOp]| reads_of(arm).all(is_plainly_safe);
    !(is_safe(&request.success) && is_safe(&request.failure))
        && (writes(&request.success) || writes(&request.failure))
}

/// The `count`s that `arm` still needs. If its oldest and newest revision can be read, all can.
fn unwitnessed_revisions(arm: &[RequestOp]) -> Vec<RequestOp> {
    let past = || reads_of(arm).filter(|read| read.revision > 0);
    let oldest = past()
        .min_by_key(|read| read.revision)
        .filter(|_| writes(arm));
    let newest = past()
        .max_by_key(|read| read.revision)
        .filter(|newest| oldest.is_some_and(|oldest| oldest.revision < newest.revision));
    let witnesses = match arm.last() {
        Some(RequestOp::Txn(last)) if last.compare.is_empty() => &last.success[..],
        _ => &[],
    };
    oldest
        .into_iter()
        .chain(newest)
        .filter(|read| reads_of(witnesses).all(|witness| witness.revision != read.revision))
        .map(|read| count(read.key.clone(), Vec::new(), read.revision))
        .collect()
}

fn count(key: Vec<u8>, range_end: Vec<u8>, revision: i64) -> RequestOp {
    RequestOp::Range(RangeRequest {
        key,
        range_end,
        revision,
        count_only: true,
        ..RangeRequest::default()
    })
}

/// A compare that changes no result, but makes etcd check the right to read `key`.
pub(crate) fn always_holds(key: Vec<u8>) -> Compare {
    Compare {
        result: CompareResult::Greater,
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

impl Exposure {
    /// What `request` has no sure witness for.
    pub(crate) fn of(request: &Request) -> Exposure {
        if !reads_beside_writes(request) {
            return Exposure::default();
        }
        let compared = Compared::by(request);
        let is_flat_write =
            |op: &RequestOp| matches!(op, RequestOp::Put(_) | RequestOp::DeleteRange(_));
        let arms = [&request.success, &request.failure];
        Exposure {
            revision: arms
                .iter()
                .any(|arm| !unwitnessed_revisions(arm).is_empty()),
            permission: reads(request)
                .any(|read| !compared.covers(KeyRange::new(&read.key, &read.range_end))),
            login: request.compare.is_empty() && !arms.into_iter().flatten().any(is_flat_write),
        }
    }

    /// Corrects the outcome of a refusal that the other members may not have shared.
    pub(crate) fn explain(self, error: Error) -> Error {
        let (exposed, cause) = match (error.kind(), error.hint()) {
            (ErrorKind::Compacted | ErrorKind::FutureRevision, _) => {
                (self.revision, "a read at a revision")
            }
            (ErrorKind::Auth, Some(Hint::StaleLogin)) => (self.login, "a read"),
            (ErrorKind::Auth, _) => (self.permission, "a read"),
            _ => return error,
        };
        if !exposed || error.outcome() != Outcome::NotExecuted {
            return error;
        }
        error.adding(format_args!(
            "if what etcd refused was {cause} beside this transaction's writes, then on an old etcd \
             the other members may have applied those writes, and the cluster is split; compare the \
             members with `etcdctl endpoint hashkv --cluster`"
        )).into_unknown()
    }
}
