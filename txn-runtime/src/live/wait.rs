//! `wait`: a transaction that blocks until its condition holds.
//!
//! 1. Test the condition with a read. If it holds, commit. If the commit finds that it no longer
//!    holds, test again.
//! 2. If it does not hold, watch the keys that it compares, and test again. Only then is it safe to
//!    sleep: no change can have fallen between the test and the watch.
//! 3. Sleep until one of those keys changes, or the watch breaks. Go back to 1.
//!
//! No write is under way while we wait, so an outage during the wait leaves nothing in doubt.

use std::sync::Arc;

use txn_core::branch::Branch;
use txn_core::error::{Error, ErrorKind, bad_reply, invalid, not_executed};
use txn_core::key::range::{KeyRange, Keys};
use txn_core::plan::{Body, Term};
use txn_core::task::background::in_task;

use super::query::Query;
use super::waiter::{Waiter, never_ends};
use crate::context::Context;
use crate::txn;
use crate::txn::output::{Output, Parts};
use crate::txn::{Cond, Txn};
use crate::watch::Priority;
use crate::watch::contest::{Contest, Look};
use crate::wire::RequestOp;

/// Does the work of `Store::wait`.
pub(crate) async fn wait<T: Output>(
    context: &Context,
    txn: Txn<Branch<T, ()>>,
) -> Result<T, Error> {
    context.check_backend("`wait`")?;
    let wait = Wait::new(context.clone(), Txn::new(txn.plan))?;
    let mut parts = wait.finish(Priority::Waits).await?;
    let output = Branch::<T, ()>::read(&mut parts)?;
    output.into_result().map_err(|()| bad_reply())
}

/// Waits, through any outage, until the claim `cond` no longer holds.
pub(crate) async fn until_false(context: &Context, cond: &Cond) -> Result<(), Error> {
    let wait = Wait::new(context.clone(), Txn::new(txn! { if !(cond) }.plan))?;
    wait.finish(Priority::Claims).await.map(drop)
}

struct Wait {
    context: Context,
    test: Query,
    /// A transaction that only reads has none. It is its own test, which saves a round trip.
    commit: Option<Txn<Parts>>,
    /// The `held()`s without which the condition can never hold.
    fences: Option<Cond>,
    /// It has one if it writes a key that it compares.
    contest: Option<Arc<Contest>>,
}

impl Wait {
    fn new(context: Context, txn: Txn<Parts>) -> Result<Wait, Error> {
        let prepared = txn.clone().prepare(context.route())?;
        let cond = condition_of(&txn)?;
        let fences = cond.needed_fences();
        let (test, commit) = match prepared.size.writes {
            true => (Query::new(&context, txn! { if cond })?, Some(txn)),
            false => (Query::new(&context, txn)?, None),
        };
        let request = &prepared.outgoing.request;
        let competes = writes_any(
            request.success.iter().chain(&request.failure),
            &test.compared_keys(),
        );
        let contest = || {
            context
                .hub()
                .contest(test.request().clone(), &context.call().budget)
        };
        Ok(Wait {
            contest: competes.then(contest),
            context,
            test,
            commit,
            fences,
        })
    }

    async fn finish(self, priority: Priority) -> Result<Parts, Error> {
        let mut waiter = Waiter::new(&self.context, self.test.compared_keys());
        let wait = Arc::new(self);
        waiter
            .until(|_| Arc::clone(&wait).look_in_turn(priority))
            .await
    }

    async fn look_in_turn(self: Arc<Self>, priority: Priority) -> Result<Look<Parts>, Error> {
        let contest = self.contest.clone();
        let look = async move {
            self.context
                .in_turn(priority, Arc::clone(&self).look())
                .await
        };
        match contest {
            // In a task, so that a wait that nobody polls keeps no other from trying.
            Some(contest) => in_task(async move { contest.enter(look).await }).await,
            None => look.await,
        }
    }

    async fn look(self: Arc<Self>) -> Result<Look<Parts>, Error> {
        let reply = self.test.send(&self.context.call()).await?;
        let revision = reply.header.revision;
        let mut parts = self.test.unpack(reply)?;
        if parts.first_condition() != Some(true) {
            self.check_fences().await?;
            return Ok(Look::NothingAt(revision));
        }
        if let Some(commit) = &self.commit {
            parts = self.context.commit_once_if_on(commit.clone()).await?;
        }
        Ok(match parts.first_condition() {
            Some(true) => Look::Found(parts),
            _ => Look::Again,
        })
    }

    async fn check_fences(&self) -> Result<(), Error> {
        let Some(fences) = &self.fences else {
            return Ok(());
        };
        let held = self.context.call().read(txn! { if fences }).await?;
        held.into_result().map_err(|()| {
            let message = format!(
                "this wait would never end: its condition needs a `held()` that is lost ({fences})"
            );
            not_executed(ErrorKind::Fenced, message)
        })
    }
}

/// Whether `ops` may write one of `keys`.
fn writes_any<'a>(mut ops: impl Iterator<Item = &'a RequestOp>, keys: &[Keys]) -> bool {
    let overlaps = |written: KeyRange<'_>| {
        keys.iter()
            .any(|keys| keys.range().contains(written.key) || written.contains(&keys.key))
    };
    ops.any(|op| match op {
        RequestOp::Put(put) => overlaps(KeyRange::new(&put.key, &[])),
        RequestOp::DeleteRange(delete) => overlaps(KeyRange::new(&delete.key, &delete.range_end)),
        RequestOp::Txn(nested) => writes_any(nested.success.iter().chain(&nested.failure), keys),
        RequestOp::Range(_) => false,
    })
}

fn condition_of<T>(txn: &Txn<T>) -> Result<Cond, Error> {
    let Body::If(conditional) = txn.plan.body().map_err(Error::clone)? else {
        return Err(invalid(format!(
            "`wait` takes a lone `if`, and `{txn}` has ops beside it; move them into its arm"
        )));
    };
    if let Some(write) = conditional.otherwise.first_write() {
        return Err(invalid(format!(
            "`wait` runs no `else` arm, and this one writes {}; remove it, or use `commit`",
            write.keys
        )));
    }
    if matches!(conditional.cond, Term::Const(false)) {
        return Err(never_ends());
    }
    Ok(Cond(conditional.cond.clone()))
}
