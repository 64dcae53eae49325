//! Fits a transaction to the `Kv` that will send it: full keys, and names for new jobs.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use txn_core::branch::Branch;
use txn_core::error::{Error, ErrorKind, Outcome, invalid, quoting};
use txn_core::plan::{Body, If, List, Note, Plan, Reply, Term};
use txn_core::printing::Literal;

use super::Txn;
use super::op::Tag;
use crate::kv::Route;
use crate::wire::RequestOp;
use crate::wire::namespace::Namespace;

impl Txn<()> {
    /// One op on full keys, which is the same whichever `Kv` it is committed through.
    pub(crate) fn tagged(op: RequestOp, tag: Tag) -> Self {
        let mut plan = Plan::list(1);
        plan.note(Note::Tag(tag));
        plan.push(Ok(op), Reply::Ignored);
        Txn::new(plan)
    }
}

impl Txn<Branch<(), ()>> {
    /// This lone `if` as a transaction that yields nothing. `tag` is `Unreported` or `JobWithId`.
    pub(crate) fn unreported(self, tag: Tag) -> Txn<()> {
        let mut plan = Plan::list(0);
        plan.note(Note::Tag(tag));
        plan.append(self.plan);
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
                found |= matches!(tag, Some(Tag::NewJob { .. }))
            });
        }
        found
    }

    /// The transaction with full keys, for one commit along `route`.
    #[inline]
    pub(crate) fn routed(self, route: Route<'_>) -> Result<Self, Error> {
        let mut txn = self.in_namespace(route.namespace)?;
        if txn.adds_job() {
            txn.name_jobs(commit_name(route)?)?;
        }
        Ok(txn)
    }

    /// The transaction with `namespace` before each of the user's keys.
    #[inline]
    pub(crate) fn in_namespace(mut self, namespace: &Namespace) -> Result<Self, Error> {
        if namespace.is_root() {
            return Ok(self);
        }
        namespace.check()?;
        let refusal = OnceCell::new();
        let keep_first = |qualified: Result<(), Error>| {
            if let Err(error) = qualified {
                refusal.get_or_init(|| error);
            }
        };
        self.plan.walk(
            &mut |compare| keep_first(compare.qualify(namespace)),
            &mut |op, tag| {
                if tag.is_none() {
                    keep_first(namespace.qualify_op(op));
                }
            },
        );
        refusal.into_inner().map_or(Ok(self), Err)
    }

    /// Gives each new job its serial.
    fn name_jobs(&mut self, commit: u128) -> Result<(), Error> {
        check_job_ids(self.plan.body().map_err(Error::clone)?)?;
        let mut jobs = 0_u32;
        self.plan.walk(&mut |_| {}, &mut |op, tag| {
            let (RequestOp::Put(put), Some(tag)) = (op, tag) else {
                return;
            };
            jobs += u32::from(matches!(tag, Tag::NewJob { .. }));
            if let Tag::NewJob { serial_at } | Tag::OfNewJob { serial_at } = *tag {
                // Jobs of one revision are served by the last digits, so in source order.
                let serial = format!("{commit:032x}-{:04x}", jobs - 1);
                put.key.splice(serial_at..serial_at, serial.bytes());
                *tag = Tag::FullKey;
            }
        });
        Ok(())
    }
}

/// Refuses a transaction that could add two jobs with one id. Each would find the id free, since
/// compares see the store as it was before the transaction.
fn check_job_ids(body: &Body<RequestOp>) -> Result<(), Error> {
    match body {
        Body::List(list) => job_ids_in(list).map(drop),
        Body::If(conditional) => job_ids_in_arms(conditional).map(drop),
    }
}

/// Each id is given as the first key that its jobs can have.
fn job_ids_in(list: &List<RequestOp>) -> Result<BTreeSet<&[u8]>, Error> {
    let (mut ids, mut is_job_with_id) = (BTreeSet::new(), false);
    for (_, note) in &list.notes {
        if let Note::If(conditional) = note {
            let more = match &conditional.cond {
                Term::Compare(id_is_free) if is_job_with_id => [&id_is_free.key[..]].into(),
                _ => job_ids_in_arms(conditional)?,
            };
            if let Some(twice) = more.into_iter().find(|id| !ids.insert(*id)) {
                return Err(invalid(format!(
                    "the job {} is enqueued twice; a commit may use an id once",
                    Literal(twice)
                )));
            }
        }
        is_job_with_id = matches!(note, Note::Tag(Tag::JobWithId));
    }
    Ok(ids)
}

fn job_ids_in_arms(conditional: &If<RequestOp>) -> Result<BTreeSet<&[u8]>, Error> {
    let mut ids = job_ids_in(&conditional.then)?;
    ids.extend(job_ids_in(&conditional.otherwise)?);
    Ok(ids)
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
