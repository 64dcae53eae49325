//! One watch on the shared stream, as its owner sees it.

use std::sync::Arc;

use txn_core::error::{Error, ErrorKind, not_executed};
use txn_core::task::sync::Signal;

use super::connection::WatchNumber;
use super::health;
use super::inbox::{End, Inbox, Next};
use super::table::{Table, broken};
use super::watcher::Order;

/// A watch, which is cancelled when this is dropped.
pub(crate) struct Subscription {
    table: Arc<Signal<Table>>,
    number: WatchNumber,
    inbox: Arc<Signal<Inbox>>,
}

impl Subscription {
    pub(super) fn new(table: Arc<Signal<Table>>, order: Order) -> Subscription {
        let inbox = Arc::<Signal<Inbox>>::default();
        let number = table.update(|table| table.add(order, Arc::clone(&inbox)));
        Subscription {
            table,
            number,
            inbox,
        }
    }

    pub(crate) fn is_live(&self) -> bool {
        self.inbox.lock().end.is_none()
    }

    /// Waits until the server has created the watch. It may have ended since.
    pub(super) async fn created(&self) -> Result<(), End> {
        self.inbox
            .wait_for(|inbox| {
                if inbox.is_created {
                    Some(Ok(()))
                } else {
                    inbox.end.clone().map(Err)
                }
            })
            .await
    }

    /// Waits for events, and takes all that have come.
    pub(crate) async fn next(&self) -> Next {
        self.inbox.wait_for(Inbox::take).await
    }

    /// The revision up to which it seems to have had every event when it ended.
    pub(crate) fn final_position(&self) -> i64 {
        self.inbox.lock().position
    }

    /// Whether its stream is still open, and its member has reached `revision`.
    ///
    /// A restore breaks every stream. So if this is true, all that was read between the start of
    /// this watch and this call is of one history.
    pub(crate) async fn vouches_for(&self, revision: i64) -> bool {
        tokio::select! {
            biased;
            _ = self.changed_after(i64::MAX) => false,
            () = health::until_reached(&self.table, revision) => self.is_live(),
        }
    }

    /// The highest revision that its member has shown.
    pub(crate) fn member_revision(&self) -> i64 {
        self.table.lock().connection.member_revision
    }

    /// Gives up its stream, since a quorum read has come out below an earlier revision.
    pub(crate) fn disown_stream(&self) {
        self.table.update(|table| {
            if self.is_live() {
                table.connection.verdict = Some(health::other_history());
            }
        });
    }

    /// Waits for an event later than `revision`, unless the watch has ended.
    ///
    /// The end comes first. The events before it may be from before a restore, and their revisions
    /// would then be later than that of every new read.
    pub(super) async fn changed_after(&self, revision: i64) -> Result<(), End> {
        self.inbox
            .wait_for(|inbox| match &inbox.end {
                Some(end) => Some(Err(end.clone())),
                None => (inbox.latest > revision).then_some(Ok(())),
            })
            .await
    }

    /// Why the stream is not serving.
    pub(super) fn outage(&self) -> Error {
        let outage = self.table.lock().outage.clone();
        outage.unwrap_or_else(|| {
            not_executed(
                ErrorKind::Timeout,
                "etcd did not start the watch before the deadline",
            )
        })
    }

    /// Gives up the stream that refused this watch, unless that has been done already.
    pub(super) fn reopen_stream(&self) {
        self.table.update(|table| {
            if table.connection.has_refused {
                table.connection.verdict = Some(broken("its login has expired"));
            }
        });
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.table.update(|table| table.remove(self.number));
    }
}
