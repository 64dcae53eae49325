//! Wakes a waiter when keys may have changed.
//!
//! The order is always: make the trigger, read, then wait for a change later than that read. A
//! change cannot fall between the steps, because the watches were on before the read.

use std::sync::Arc;

use futures_util::future::select_all;

use super::inbox::End;
use super::subscription::Subscription;

/// The watches of one waiter.
pub(crate) struct Trigger(Vec<Arc<Subscription>>);

impl Trigger {
    pub(super) fn new(watches: Vec<Arc<Subscription>>) -> Trigger {
        Trigger(watches)
    }

    /// Waits for a change later than `revision`. With no watches, that is for ever.
    ///
    /// It fails once a watch has ended. The waiter then needs a new trigger.
    pub(crate) async fn changed_after(&self, revision: i64) -> Result<(), End> {
        match &self.0[..] {
            [] => std::future::pending().await,
            [only] => only.changed_after(revision).await,
            all => {
                let mut changes = Vec::new();
                for watch in all {
                    changes.push(Box::pin(watch.changed_after(revision)));
                }
                select_all(changes).await.0
            }
        }
    }
}
