//! `stm_until`: an STM that waits until its closure has something to do.

use std::collections::BTreeSet;
use std::sync::Arc;

use txn_core::branch::Branch;
use txn_core::error::{Error, ErrorKind, Outcome, invalid};
use txn_core::key::Given;
use txn_core::key::range::{Keys, entries_under, is_under_any};
use txn_core::retry::pause_after_failure;

use super::waiter::{Waiter, Wake};
use crate::context::Context;
use crate::loops::stm::{self, Attempt, StmTurns, Tx};
use crate::txn;
use crate::watch::Priority;
use crate::watch::contest::Look;

/// How many keys or prefixes one request checks. It leaves room under etcd's default of 128 ops.
const CHECKS_PER_REQUEST: usize = 100;

/// Does the work of `Store::stm_until`.
pub(crate) async fn stm_until<T, E: From<Error>>(
    context: &Context,
    turns: &StmTurns,
    body: impl AsyncFnOnce(&mut Tx) -> Result<Option<T>, E> + Clone,
) -> Result<T, E> {
    context.check_backend("`stm_until`")?;
    let may_pass = |error: &Error| {
        error.outcome() == Outcome::NotExecuted
            && (error.is_transient() || error.kind() == ErrorKind::Contended)
    };
    loop {
        let attempt = match stm::run(context, turns, body.clone(), Option::is_some).await {
            Ok((Ok(Some(output)), _)) => return Ok(output),
            Ok((Ok(None), attempt)) => Some(attempt),
            // The closure has only passed on the error of a read that met an outage.
            Ok((Err(_), attempt)) if attempt.failure.as_ref().is_some_and(may_pass) => None,
            Ok((Err(error), _)) => return Err(error),
            Err(error) if may_pass(&error) => None,
            Err(error) => return Err(error.into()),
        };
        match attempt {
            Some(attempt) => Reads::of(attempt)?.until_changed(context).await?,
            None => pause_after_failure().await,
        }
    }
}

/// What an attempt read, in a form that is cheap to check.
struct Reads {
    attempt: Attempt,
    /// The keys outside the prefixes, each with its `modrev`.
    keys: Vec<(Vec<u8>, i64)>,
    /// Each prefix, with how many keys it had.
    prefixes: Vec<(Vec<u8>, u64)>,
}

impl Reads {
    fn of(mut attempt: Attempt) -> Result<Reads, Error> {
        let read = std::mem::take(&mut attempt.reads);
        if read.keys.is_empty() && read.prefixes.is_empty() {
            return Err(invalid(
                "this wait would never end: the closure of `stm_until` returned `None` without reading any key",
            ));
        }
        let keys = read
            .keys
            .iter()
            .filter(|(key, _)| !is_under_any(key, &read.prefixes))
            .map(|(key, seen)| (key.clone(), seen.modrev))
            .collect();
        let count = |start: &Vec<u8>| {
            entries_under(&read.keys, start)
                .map(|(_, seen)| u64::from(seen.value.is_some()))
                .sum()
        };
        let prefixes = read
            .prefixes
            .iter()
            .map(|start| (start.clone(), count(start)))
            .collect();
        Ok(Reads {
            attempt,
            keys,
            prefixes,
        })
    }

    async fn until_changed(mut self, context: &Context) -> Result<(), Error> {
        let mut watched = BTreeSet::new();
        watched.extend(self.keys.iter().map(|(key, _)| Keys::one(key)));
        watched.extend(self.prefixes.iter().map(|(start, _)| Keys::under(start)));
        for fence in &mut self.attempt.fences {
            fence.0.for_each_compare(&mut |compare| {
                watched.insert(Keys::new(&compare.key, &compare.range_end));
            });
        }
        let mut waiter = Waiter::new(context, watched.into_iter().collect());
        if waiter.sleep(0).await? == Wake::Interrupted {
            return Ok(());
        }
        let reads = Arc::new(self);
        let look = |wake| {
            let (reads, context) = (Arc::clone(&reads), context.clone());
            async move {
                match wake {
                    // After a restore from backup, revisions say nothing of what has changed.
                    Wake::Interrupted => reads.changed(&context).await,
                    Wake::Started | Wake::Changed => reads.check(&context).await,
                }
            }
        };
        waiter
            .until(|wake| context.in_turn(Priority::Waits, look(wake)))
            .await
    }

    /// Looks for a change. It fails if a fence no longer holds.
    async fn check(&self, context: &Context) -> Result<Look<()>, Error> {
        let mut oldest = None;
        for keys in self.keys.chunks(CHECKS_PER_REQUEST) {
            let unchanged =
                txn! { if for (key, modrev) in keys { key modrev == modrev } => revision };
            let Branch::Then(revision) = context.call().read(unchanged).await? else {
                return self.changed(context).await;
            };
            oldest.get_or_insert(revision.get());
        }
        let snapshot = self.attempt.snapshot.map_or(0, i64::from);
        for prefixes in self.prefixes.chunks(CHECKS_PER_REQUEST) {
            // The compare notices inserts and updates. With none of those, the count notices deletes.
            let unchanged = txn! {
                if for (start, _) in prefixes { prefix Given::subtree(start) modrev <= snapshot } => for (start, _) in prefixes { count prefix Given::subtree(start) }, revision
            };
            match context.call().read(unchanged).await? {
                Branch::Then((counts, revision))
                    if counts.iter().eq(prefixes.iter().map(|(_, count)| count)) =>
                {
                    oldest.get_or_insert(revision.get())
                }
                _ => return self.changed(context).await,
            };
        }
        self.attempt.check_fences(&context.call()).await?;
        let unchanged_at = oldest.filter(|revision| *revision >= snapshot);
        Ok(unchanged_at.map_or(Look::Found(()), Look::NothingAt))
    }

    /// A fence that has failed ends the wait, whatever the closure would say of the change.
    async fn changed(&self, context: &Context) -> Result<Look<()>, Error> {
        let checked = self.attempt.check_fences(&context.call()).await;
        checked.map(Look::Found)
    }
}
