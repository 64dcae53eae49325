//! `wait`: a transaction that blocks until its condition holds.
//!
//! 1. Test the condition with a read. If it holds, commit. If the commit finds that it no longer
//!    holds, test again.
//! 2. If it does not hold, watch the keys that it compares, and test again. Only then is it safe to
//!    sleep: no change can have fallen between the test and the watch.
//! 3. Sleep until one of those keys changes, or the watch breaks. Go back to 1.
//!
//! No write is under way while we wait, so an outage during the wait leaves nothing in doubt.

use super::query::Query;
use crate::backend::Backend;
use crate::backend::hub::{Lane, Trigger, Turn, Wake};
use crate::common::branch::Branch;
use crate::common::error::{Error, ErrorKind, Outcome, invalid, is_transient, refused};
use crate::common::key_range::Keys;
use crate::common::plan::{Body, Term};
use crate::common::retry::pause_after_failure;
use crate::store::Store;
use crate::txn;
use crate::txn::output::Output;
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
    /// - A write whose outcome is [`Unknown`](Outcome::Unknown), unless exactly-once is on.
    ///
    /// # Cancel safety
    /// Dropping the future cancels its watches. If its write was under way, that may still commit.
    pub async fn wait<T: Output>(&self, mut txn: Txn<Branch<T, ()>>) -> Result<T, Error> {
        let store = self.erased();
        txn.serializable = false;
        let writes = txn.clone().prepare(store.route())?.size.writes;
        let cond = condition_of(&txn)?;
        let fences = cond.needed_fences();
        let test = Query::new(&store, txn! { if cond })?;
        // One that only reads is its own test, which saves a round trip.
        let read = if writes {
            None
        } else {
            Some(Query::new(&store, txn.clone())?)
        };
        let mut waiter = Waiter::new(&store, test.compared_keys());
        loop {
            let _turn = match &read {
                Some(read) => {
                    let holds = waiter.until_then(read, Lane::Waits);
                    return Ok(unless_fenced(&store, fences.as_ref(), holds).await?.0);
                }
                None => {
                    let holds = waiter.until_then::<()>(&test, Lane::Waits);
                    unless_fenced(&store, fences.as_ref(), holds).await?.1
                }
            };
            match store.commit_once_if_on(txn.clone()).await {
                Ok(Branch::Then(output)) => return Ok(output),
                Ok(Branch::Else(())) => {}
                Err(error) if is_transient(&error) && error.outcome() == Outcome::NotExecuted => {
                    pause_after_failure().await
                }
                Err(error) => return Err(error),
            }
        }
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

fn never_ends() -> Error {
    invalid(
        "this wait would never end: its condition is false, and depends on no key that can change",
    )
}

/// Runs `waiting`, which writes nothing, unless the `fences` that it needs are lost first.
async fn unless_fenced<T>(
    store: &Store,
    fences: Option<&Cond>,
    waiting: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let Some(fences) = fences else {
        return waiting.await;
    };
    tokio::select! {
        biased;
        result = waiting => result,
        lost = Box::pin(until_false(store, fences)) => lost.and(Err(refused(
            ErrorKind::Fenced,
            format!("this wait would never end: its condition needs a `held()` that is lost ({fences})"),
        ))),
    }
}

/// Waits, through any outage, until the claim `cond` no longer holds.
pub(crate) async fn until_false(store: &Store, cond: &Cond) -> Result<(), Error> {
    let test = Query::new(store, txn! { if !(cond) })?;
    Waiter::new(store, test.compared_keys())
        .until_then::<()>(&test, Lane::Claims)
        .await
        .map(drop)
}

/// The watching half of a wait. It rides out every error that can pass.
pub(crate) struct Waiter<'a> {
    store: &'a Store,
    keys: Vec<Keys>,
    trigger: Option<Trigger>,
}

impl<'a> Waiter<'a> {
    pub(crate) fn new(store: &'a Store, keys: Vec<Keys>) -> Self {
        Waiter {
            store,
            keys,
            trigger: None,
        }
    }

    /// Waits until it is worth looking again, after a look at `revision` that found nothing.
    pub(crate) async fn sleep(&mut self, revision: i64) -> Result<(), Error> {
        if let Some(trigger) = &self.trigger
            && trigger.changed_after(revision).await == Wake::Changed
        {
            return Ok(());
        }
        self.trigger = None;
        // Reads may work while no stream does, so a failure to watch is a reason to look too.
        let budget = self.store.call().budget;
        self.trigger = ride_out(self.store.hub().trigger(&self.keys, &budget).await).await?;
        Ok(())
    }

    /// Sends `test` until its condition holds. The turn lets the caller go on with a commit.
    async fn until_then<T: Output>(
        &mut self,
        test: &Query,
        lane: Lane,
    ) -> Result<(T, Turn), Error> {
        loop {
            let turn = self.store.hub().turn(lane, &self.store.call().budget).await;
            let Some(reply) = ride_out(test.send(&self.store.call()).await).await? else {
                continue;
            };
            let revision = reply.header.revision;
            if let Branch::Then(output) = Branch::<T, ()>::read(&mut test.unpack(reply)?)? {
                return Ok((output, turn));
            }
            drop(turn);
            if self.keys.is_empty() {
                return Err(never_ends());
            }
            self.sleep(revision).await?;
        }
    }
}

/// `None`, after a pause, for an error that may pass.
pub(crate) async fn ride_out<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if is_transient(&error) => {
            pause_after_failure().await;
            Ok(None)
        }
        result => result.map(Some),
    }
}
