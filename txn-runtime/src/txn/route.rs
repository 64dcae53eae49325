//! Fits a transaction to the `Kv` that will send it: full keys, and names for new jobs.

use std::cell::OnceCell;

use txn_core::error::{Error, ErrorKind, Outcome, invalid, quoting};
use txn_core::plan::{Note, Plan, Reply};

use super::Txn;
use super::op::Tag;
use crate::kv::Route;
use crate::wire::RequestOp;

impl Txn<()> {
    /// One op on full keys, which is the same whichever `Kv` it is committed through.
    pub(crate) fn on_full_keys(op: Result<RequestOp, Error>) -> Self {
        Txn::tagged(op, Tag::FullKey)
    }

    /// A put whose key is the full prefix of a queue's jobs. Each commit adds a new name to that.
    pub(crate) fn new_job(put: Result<RequestOp, Error>) -> Self {
        Txn::tagged(put, Tag::NewJob)
    }

    fn tagged(op: Result<RequestOp, Error>, tag: Tag) -> Self {
        let mut plan = Plan::list(1);
        plan.note(Note::Tag(tag));
        plan.push(op, Reply::Ignored);
        Txn::new(plan)
    }
}

impl<R> Txn<R> {
    /// Whether it adds a job to a queue.
    #[inline]
    pub(crate) fn adds_job(&mut self) -> bool {
        let mut found = false;
        if self.plan.has_tags() {
            self.plan.walk(&mut |_| {}, &mut |_, tag| {
                found |= tag.is_some_and(|tag| *tag == Tag::NewJob)
            });
        }
        found
    }

    /// The transaction with full keys, for one commit along `route`.
    #[inline]
    pub(crate) fn routed(mut self, route: Route<'_>) -> Result<Self, Error> {
        let adds_job = self.adds_job();
        if route.namespace.is_root() && !adds_job {
            return Ok(self);
        }
        route.namespace.check()?;
        let commit = if adds_job { commit_name(route)? } else { 0 };
        let mut jobs = 0_u32;
        let refusal = OnceCell::new();
        let keep_first = |qualified: Result<(), Error>| {
            if let Err(error) = qualified {
                refusal.get_or_init(|| error);
            }
        };
        self.plan.walk(
            &mut |compare| keep_first(compare.qualify(route.namespace)),
            &mut |op, tag| match (op, tag) {
                (op, None) => keep_first(route.namespace.qualify_op(op)),
                (RequestOp::Put(put), Some(tag @ Tag::NewJob)) => {
                    // Jobs of one revision are served in key order, which this makes source order.
                    put.key.extend(format!("{commit:032x}-{jobs:04x}").bytes());
                    jobs += 1;
                    *tag = Tag::FullKey;
                }
                _ => {}
            },
        );
        refusal.into_inner().map_or(Ok(self), Err)
    }
}

/// A number that no other commit of any process has.
fn commit_name(route: Route<'_>) -> Result<u128, Error> {
    if !route.is_backend {
        return Err(invalid(
            "`enqueue` names a new job at each commit, so it works only with `commit` on an \
             `etcd_client::Client`, a `MemoryKv` or a store from `Store::new`",
        ));
    }
    unique()
}

/// 128 bits from the operating system. A seeded generator could repeat them in another process.
pub(crate) fn unique() -> Result<u128, Error> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|source| {
        let message = format!("the operating system gives no random bytes: {source}");
        quoting(
            ErrorKind::Other,
            Outcome::NotExecuted,
            message,
            source.into(),
        )
    })?;
    Ok(u128::from_be_bytes(bytes))
}
