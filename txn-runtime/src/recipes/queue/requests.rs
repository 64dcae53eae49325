//! The transactions that move a job from one state to the next. They are on full keys, and those
//! that can be part of a user's transaction are the same through any namespace.

use std::ops::Range;
use std::time::Duration;

use txn_core::branch::Branch;
use txn_core::error::{Error, bad_reply};
use txn_core::plan::Plan;

use super::backlog::{Candidate, Orphan};
use super::format::{DELAYED, DeadJob, Id, Kind, Layout, Name, NewName, Reason, delay_millis};
use crate::txn::ids::{LeaseId, Revision, Version};
use crate::txn::op::Tag;
use crate::txn::output::Entry;
use crate::txn::{Cond, Txn};
use crate::wire::namespace::Namespace;
use crate::wire::{CompareTarget, DeleteRangeRequest, PutRequest, RequestOp, ttl};
use crate::{cond, txn};

fn put_op(key: Vec<u8>, value: Vec<u8>, ttl_millis: Option<u64>) -> RequestOp {
    let mut put = PutRequest {
        key,
        value,
        ..PutRequest::default()
    };
    if let Some(millis) = ttl_millis {
        ttl::set(&mut put, millis.cast_signed());
    }
    RequestOp::Put(put)
}

fn put(key: Vec<u8>, value: Vec<u8>) -> Txn<()> {
    Txn::tagged(put_op(key, value, None), Tag::FullKey)
}

fn delete_span(span: Range<Vec<u8>>) -> Txn<()> {
    let delete = DeleteRangeRequest {
        key: span.start,
        range_end: span.end,
        ..DeleteRangeRequest::default()
    };
    Txn::tagged(RequestOp::DeleteRange(delete), Tag::FullKey)
}

fn delete(key: Vec<u8>) -> Txn<()> {
    delete_span(key..Vec::new())
}

fn in_order(parts: impl IntoIterator<Item = Txn<()>>) -> Txn<()> {
    let mut plan = Plan::list(0);
    parts.into_iter().for_each(|part| plan.append(part.plan));
    Txn::new(plan)
}

/// The puts of the claim key and the delay key that hold a job back.
fn delay_ops(layout: &Layout, name: &[u8], millis: u64) -> [(Kind, RequestOp); 2] {
    let (claim, delay) = (
        layout.key(Kind::Claim, name),
        layout.delay_key(name, millis),
    );
    [
        (Kind::Claim, put_op(claim, DELAYED.to_vec(), Some(millis))),
        (Kind::Delay, put_op(delay, Vec::new(), Some(millis))),
    ]
}

/// The writes that add a job. One with an id may run only if [`id_is_free`].
pub(super) fn add(
    layout: &Layout,
    id: Option<&Id>,
    priority: i8,
    delay: Duration,
    bytes: Vec<u8>,
) -> Result<Txn<()>, Error> {
    let name = NewName::new(id, priority);
    let padding = layout.padding_key(&name, &bytes);
    let job = put_op(layout.key(Kind::Job, &name.without_serial), bytes, None);
    let serial_at = name.serial_offset(layout, Kind::Job);
    let mut writes = vec![Txn::tagged(job, Tag::NewJob { serial_at })];
    if let millis @ 1.. = delay_millis(delay)? {
        for (kind, op) in delay_ops(layout, &name.without_serial, millis) {
            let serial_at = name.serial_offset(layout, kind);
            writes.push(Txn::tagged(op, Tag::OfNewJob { serial_at }));
        }
    }
    writes.extend(id.map(|id| delete_span(layout.span(Kind::Dead, id))));
    // Only etcd knows its limit on a request. This makes it refuse a job that it could not bury later.
    writes.extend(padding.map(delete));
    Ok(in_order(writes))
}

/// Whether no job that is waiting or running has `id`.
pub(super) fn id_is_free(layout: &Layout, id: &Id) -> Cond {
    let jobs = layout.span(Kind::Job, id);
    cond! { range jobs.start..jobs.end absent }.fixed_in(&Namespace::Root)
}

/// Removes the job that has `id`. It yields `Then` if there is none.
pub(super) fn cancel(layout: &Layout, id: &Id) -> Txn<Branch<(), ()>> {
    let dead = layout.span(Kind::Dead, id);
    let is_unknown = cond! { id_is_free(layout, id) && range dead.start..dead.end absent };
    let removal = in_order(Kind::ALL.map(|kind| delete_span(layout.span(kind, id))));
    txn! { if is_unknown.fixed_in(&Namespace::Root) => (); else => run removal }
}

/// Makes the job ready that `dead` holds, if that is still there.
pub(super) fn revive(layout: &Layout, dead: &Entry) -> Result<Txn<Branch<(), ()>>, Error> {
    let bytes = DeadJob::decode(&dead.key, &dead.value)?.bytes.to_vec();
    let is_dead = cond! { dead.key modrev == dead.mod_revision }.fixed_in(&Namespace::Root);
    let name = layout.parse(&dead.key).ok_or_else(bad_reply)?.name;
    let job = put(layout.key(Kind::Job, name), bytes);
    Ok(txn! { if is_dead => run in_order([delete(dead.key.clone()), job]) })
}

/// What a try for one job yields. The claim is ours in the second arm too: an earlier copy of the
/// request made it, and the reply to that was lost.
pub(super) type Tried = Branch<(Found, (), Option<Found>), Branch<(Found, Found, Found), ()>>;

type Found = Option<Entry>;

/// A claim that etcd has made.
pub(super) struct Won {
    pub(super) job: Entry,
    /// The failed key, if the job has failed before.
    pub(super) failed: Option<Entry>,
    pub(super) revision: Revision,
}

impl Won {
    /// `revision` is that of the reply.
    pub(super) fn of(tried: Tried, revision: Revision) -> Option<Won> {
        let (job, failed, revision) = match tried {
            Branch::Then((job, (), failed)) => (job?, failed.flatten(), revision),
            Branch::Else(Branch::Then((job, claim, failed))) => (job?, failed, claim?.mod_revision),
            Branch::Else(Branch::Else(())) => return None,
        };
        Some(Won {
            job,
            failed,
            revision,
        })
    }
}

/// Claims `candidate` for `owner`. It is safe to send twice.
pub(super) fn claim(
    layout: &Layout,
    candidate: &Candidate,
    owner: &str,
    lease: LeaseId,
    max_attempts: u64,
) -> Txn<Tried> {
    let Candidate { name, modrevs, .. } = candidate;
    let [job, claim, failed, returned] =
        [Kind::Job, Kind::Claim, Kind::Failed, Kind::Returned].map(|kind| layout.key(kind, name));
    let mut tidying = Vec::new();
    if candidate.was_claimed_before {
        let reason = Reason::session_ended().into_text();
        // Past the limit, the job was claimed only to be buried.
        let limit = Version::from(i64::try_from(max_attempts).unwrap_or(i64::MAX));
        let count_ended_session = txn! {
            if failed modrev <= modrevs.job && returned modrev <= modrevs.job && failed version < limit
            => put failed = reason
        };
        tidying.push(count_ended_session.unreported(Tag::Unreported));
    }
    if let Some(millis) = candidate.delay_millis {
        tidying.push(delete(layout.delay_key(name, millis)));
    }
    txn! {
        if job modrev == modrevs.job && claim modrev == modrevs.claim
        => put job keep value returning prev, put claim = owner lease lease, run in_order(tidying),
           when candidate.was_claimed_before { get failed };
        else if claim value == owner => get job, get claim, get failed
    }
}

/// What [`claim_all`] yields, always in its first arm. The second list is of the orphans.
pub(super) type Answer = Branch<(Vec<Tried>, Vec<Branch<(), ()>>, Revision), ()>;

/// Makes several tries in one request, and removes what `orphans` have left behind.
///
/// The compare always holds, and the `else` arm never runs. They are there to make old servers check
/// permissions and their quota, which those skip for nested ops.
pub(super) fn claim_all(
    layout: &Layout,
    tries: Vec<Txn<Tried>>,
    orphans: &[Orphan],
) -> Txn<Answer> {
    txn! {
        if layout.sync_key() version > Version::from(-1)
        => for one in tries { run one }, for orphan in orphans { run sweep(layout, orphan) }, revision;
        else => put layout.sync_key() = ""
    }
}

fn sweep(layout: &Layout, orphan: &Orphan) -> Txn<Branch<(), ()>> {
    let key = |kind| layout.key(kind, &orphan.name);
    let mut leftovers = Vec::from([Kind::Claim, Kind::Failed, Kind::Returned].map(key));
    if let Some(millis) = orphan.delay_millis {
        leftovers.push(layout.delay_key(&orphan.name, millis));
    }
    txn! { if key(Kind::Job) absent => for leftover in leftovers { delete leftover } }
}

/// How a claim ends.
#[derive(Clone)]
pub(super) enum Ending {
    /// The job is removed.
    Done,
    /// It goes back with no failure.
    Returned {
        delay: Duration,
    },
    Failed {
        reason: Reason,
        delay: Duration,
    },
    Dead {
        reason: Reason,
        failures: u64,
    },
}

impl Ending {
    /// What the metrics call it.
    pub(super) fn label(&self) -> &'static str {
        match self {
            Ending::Done => "done",
            Ending::Returned { .. } => "returned",
            Ending::Failed { .. } => "failed",
            Ending::Dead { .. } => "dead",
        }
    }

    pub(super) const RELEASED: Ending = Ending::Returned {
        delay: Duration::ZERO,
    };
}

/// What it takes to settle a job that we have claimed.
pub(super) struct ClaimedJob {
    pub(super) layout: Layout,
    pub(super) name: Name,
    pub(super) owner: String,
    pub(super) entry: Entry,
    pub(super) has_history: bool,
}

impl ClaimedJob {
    fn key(&self, kind: Kind) -> Vec<u8> {
        self.layout.key(kind, &self.name)
    }

    pub(super) fn held(&self) -> Cond {
        let (claim, job) = (self.key(Kind::Claim), &self.entry);
        cond! { claim value == self.owner && job.key createrev == job.create_revision }
            .fixed_in(&Namespace::Root)
            .into_fence()
    }

    pub(super) fn removal(&self) -> Txn<()> {
        let kinds: &[Kind] = if self.has_history {
            &[Kind::Job, Kind::Claim, Kind::Failed, Kind::Returned]
        } else {
            &[Kind::Job, Kind::Claim]
        };
        in_order(kinds.iter().map(|kind| delete(self.key(*kind))))
    }

    /// Lets `txn`, which runs only with this job's removal, give the job's id to a new job.
    pub(super) fn free_id_in<R>(&self, txn: &mut Txn<R>) {
        let jobs = self.layout.span(Kind::Job, &Id::of(&self.name));
        txn.plan.walk(
            &mut |compare| {
                // The compare asked that no job has the id. With our `createrev`, it asks that only ours has.
                if compare.key == jobs.start && compare.range_end == jobs.end {
                    compare.target = CompareTarget::Create(self.entry.create_revision.get());
                }
            },
            &mut |_, _| {},
        );
    }

    /// Ends the claim, if it is still held.
    pub(super) fn end(&self, ending: &Ending) -> Result<Txn<Branch<(), ()>>, Error> {
        let writes = match ending.clone() {
            Ending::Done => self.removal(),
            Ending::Returned { delay } => self.give_back(Kind::Returned, String::new(), delay)?,
            Ending::Failed { reason, delay } => {
                self.give_back(Kind::Failed, reason.into_text(), delay)?
            }
            Ending::Dead { reason, failures } => {
                let dead = DeadJob {
                    failures,
                    reason,
                    bytes: &self.entry.value,
                };
                in_order([self.removal(), put(self.key(Kind::Dead), dead.encode())])
            }
        };
        Ok(txn! { if self.held() => run writes })
    }

    fn give_back(&self, history: Kind, note: String, delay: Duration) -> Result<Txn<()>, Error> {
        let end_claim = match delay_millis(delay)? {
            0 => delete(self.key(Kind::Claim)),
            millis => in_order(
                delay_ops(&self.layout, &self.name, millis)
                    .map(|(_, op)| Txn::tagged(op, Tag::FullKey)),
            ),
        };
        Ok(in_order([put(self.key(history), note.into()), end_claim]))
    }
}
