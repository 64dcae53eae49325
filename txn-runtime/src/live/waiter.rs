//! The loop behind everything that waits: look, sleep until some keys change, and look again.
//!
//! It is safe to sleep only after a look that was made while the keys were being watched. So the
//! first "sleep" just starts the watches, and so does the one after they have ended.

use txn_core::error::{Error, Outcome, invalid};
use txn_core::key::range::Keys;
use txn_core::retry::pause_after_failure;

use crate::context::Context;
use crate::watch::Trigger;
use crate::watch::contest::Look;

/// Why it is worth looking.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wake {
    /// The keys were not being watched until now.
    Started,
    Changed,
    /// A watch has ended, so anything may have happened, even a restore from backup.
    Interrupted,
}

pub(crate) struct Waiter {
    context: Context,
    keys: Vec<Keys>,
    trigger: Option<Trigger>,
    has_watched: bool,
}

impl Waiter {
    /// A waiter for changes of these full keys.
    pub(crate) fn new(context: &Context, keys: Vec<Keys>) -> Self {
        Waiter {
            context: context.clone(),
            keys,
            trigger: None,
            has_watched: false,
        }
    }

    /// Waits until it is worth looking again, after a look at `revision` that found nothing. It
    /// fails if the keys cannot be watched by the store's deadline.
    pub(super) async fn try_sleep(&mut self, revision: i64) -> Result<Wake, Error> {
        if let Some(trigger) = &self.trigger
            && trigger.changed_after(revision).await.is_ok()
        {
            return Ok(Wake::Changed);
        }
        self.trigger = None;
        let budget = self.context.call().budget;
        self.trigger = Some(self.context.hub().trigger(&self.keys, &budget).await?);
        Ok(match std::mem::replace(&mut self.has_watched, true) {
            true => Wake::Interrupted,
            false => Wake::Started,
        })
    }

    /// Like [`try_sleep`](Self::try_sleep), but an outage is a reason to look too. Reads may work
    /// while no stream does.
    pub(crate) async fn sleep(&mut self, revision: i64) -> Result<Wake, Error> {
        let wake = retry_outages(self.try_sleep(revision).await).await?;
        Ok(wake.unwrap_or(Wake::Interrupted))
    }

    /// Looks now, and after each change, until something is found. It waits through outages.
    pub(super) async fn until<T, F>(&mut self, mut look: impl FnMut(Wake) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<Look<T>, Error>>,
    {
        let mut wake = Wake::Started;
        loop {
            match look(wake).await {
                Ok(Look::Found(found)) => return Ok(found),
                Ok(Look::NothingAt(_)) if self.keys.is_empty() => return Err(never_ends()),
                Ok(Look::NothingAt(revision)) => wake = self.sleep(revision).await?,
                Ok(Look::Again) => {}
                Err(error) if error.is_transient() && error.outcome() == Outcome::NotExecuted => {
                    pause_after_failure().await
                }
                Err(error) => return Err(error),
            }
        }
    }
}

pub(super) fn never_ends() -> Error {
    invalid(
        "this wait would never end: its condition is false, and depends on no key that can change",
    )
}

/// `None`, after a pause, for an error that may pass.
pub(crate) async fn retry_outages<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.is_transient() => {
            pause_after_failure().await;
            Ok(None)
        }
        result => result.map(Some),
    }
}
