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

use super::query::Query;
use super::waiter::{Look, Waiter, never_ends};
use crate::backend::Backend;
use crate::backend::hub::Lane;
use crate::common::branch::Branch;
use crate::common::error::{Error, ErrorKind, invalid, mismatch, refused};
use crate::common::plan::{Body, Term};
use crate::store::Store;
use crate::txn;
use crate::txn::output::{Output, Parts};
use crate::txn::{Cond, Txn};

impl<K: Backend> Store<K> {
    /// Waits until the condition of `txn` holds, and runs its arm in the same atomic step.
    ///
    /// The store's deadline does not apply, so wrap it in `tokio::time::timeout` to give up. It sees
    /// states, not events: a state that comes and goes quickly may be missed.
    ///
    /// ```
    /// use txn_runtime::{Error, Store, txn};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(txn_runtime::testing::MemoryKv::new());
    /// let claim = store.wait(txn! {
    ///     if "/job" exists && "/owner" absent => put "/owner" = "me", get "/job" as String
    /// });
    /// let submit = txn! { put "/job" = "resize" }.commit(&store);
    ///
    /// let (job, ()) = tokio::try_join!(claim, submit)?;
    /// assert_eq!(job.unwrap().value, "resize");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// - [`Invalid`](ErrorKind::Invalid) if `txn` has ops beside its `if` or a write in its
    ///   `else`, or if its condition can never hold.
    /// - [`Fenced`](ErrorKind::Fenced) if its condition needs a `held()` that is lost.
    /// - A write whose outcome is [`Unknown`](crate::Outcome::Unknown), unless exactly-once is on.
    ///
    /// # Cancel safety
    /// Dropping the future cancels its watches. If its write was under way, that may still commit.
    pub async fn wait<T: Output>(&self, txn: Txn<Branch<T, ()>>) -> Result<T, Error> {
        let wait = Wait::new(self.erased(), Txn::new(txn.plan))?;
        let mut parts = wait.finish(Lane::Waits).await?;
        let output = Branch::<T, ()>::read(&mut parts)?;
        output.into_result().map_err(|()| mismatch())
    }
}

/// Waits, through any outage, until the claim `cond` no longer holds.
pub(crate) async fn until_false(store: &Store, cond: &Cond) -> Result<(), Error> {
    let wait = Wait::new(store.clone(), Txn::new(txn! { if !(cond) }.plan))?;
    wait.finish(Lane::Claims).await.map(drop)
}

struct Wait {
    store: Store,
    test: Query,
    /// A transaction that only reads has none. It is its own test, which saves a round trip.
    commit: Option<Txn<Parts>>,
    /// The `held()`s without which the condition can never hold.
    fences: Option<Cond>,
}

impl Wait {
    fn new(store: Store, txn: Txn<Parts>) -> Result<Wait, Error> {
        let writes = txn.clone().prepare(store.route())?.size.writes;
        let cond = condition_of(&txn)?;
        let fences = cond.needed_fences();
        let (test, commit) = match writes {
            true => (Query::new(&store, txn! { if cond })?, Some(txn)),
            false => (Query::new(&store, txn)?, None),
        };
        Ok(Wait {
            store,
            test,
            commit,
            fences,
        })
    }

    async fn finish(self, lane: Lane) -> Result<Parts, Error> {
        let mut waiter = Waiter::new(&self.store, self.test.compared_keys());
        let wait = Arc::new(self);
        waiter.until(lane, |_| Arc::clone(&wait).look()).await
    }

    async fn look(self: Arc<Self>) -> Result<Look<Parts>, Error> {
        let reply = self.test.send(&self.store.call()).await?;
        let revision = reply.header.revision;
        let mut parts = self.test.unpack(reply)?;
        if parts.first_condition() != Some(true) {
            self.check_fences().await?;
            return Ok(Look::NothingAt(revision));
        }
        if let Some(commit) = &self.commit {
            parts = self.store.commit_once_if_on(commit.clone()).await?;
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
        let held = self.store.call().read(txn! { if fences }).await?;
        held.into_result().map_err(|()| {
            let message = format!(
                "this wait would never end: its condition needs a `held()` that is lost ({fences})"
            );
            refused(ErrorKind::Fenced, message)
        })
    }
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
