//! One watch on the shared stream, as its owner sees it.

use std::sync::Arc;
use std::time::Duration;

use super::table::{Table, WatchNumber};
use crate::backend::raw::Change;
use crate::common::error::{Error, ErrorKind, refused};
use crate::common::key_range::Keys;
use crate::common::sync::Signal;

/// How many bytes of events wait for a reader, beyond one reply. The watch is then cancelled, and
/// the reader later takes the rest from etcd's history.
const MAX_INBOX_BYTES: usize = 8 << 20;

/// What the owner of a watch wants of its events.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Delivery {
    Events,
    /// Only to learn that there was one.
    WakeUps,
}

/// Why a watch has ended.
#[derive(Clone)]
pub(crate) enum End {
    /// Its stream broke, or its reader fell too far behind. It can be resumed.
    Broken,
    /// Its next events are no longer in etcd's history.
    Compacted,
    /// etcd would not create it, for this reason.
    Refused(String),
    /// No stream can be opened, for a reason that waiting does not cure.
    Failed(Error),
}

/// What the stream has told one watch.
#[derive(Default)]
pub(super) struct Inbox {
    pub(super) is_created: bool,
    /// The revision of the latest event.
    latest: i64,
    changes: Vec<Change>,
    bytes: usize,
    pub(super) end: Option<End>,
}

impl Inbox {
    /// Takes one reply's events. False if there is no room for them.
    pub(super) fn receive(&mut self, changes: Vec<Change>, delivery: Delivery) -> bool {
        if self.bytes > MAX_INBOX_BYTES {
            return false;
        }
        // Old servers can repeat a revision, or go back in time.
        let delivered = self.latest;
        for change in changes {
            if change.revision() > delivered && change.revision() >= self.latest {
                self.latest = change.revision();
                if delivery == Delivery::Events {
                    self.bytes +=
                        size_of::<Change>() + change.entry.key.len() + change.entry.value.len();
                    self.changes.push(change);
                }
            }
        }
        true
    }
}

/// A watch, which is cancelled when this is dropped.
pub(crate) struct Subscription {
    table: Arc<Signal<Table>>,
    number: WatchNumber,
    keys: Keys,
    inbox: Arc<Signal<Inbox>>,
}

impl Subscription {
    pub(super) fn new(
        table: Arc<Signal<Table>>,
        keys: Keys,
        start: i64,
        delivery: Delivery,
        timeout: Duration,
    ) -> Subscription {
        let inbox = Arc::<Signal<Inbox>>::default();
        let number = table
            .update(|table| table.add(keys.clone(), start, delivery, Arc::clone(&inbox), timeout));
        Subscription {
            table,
            number,
            keys,
            inbox,
        }
    }

    pub(super) fn keys(&self) -> &Keys {
        &self.keys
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

    /// Waits for events, and takes all that have come. They are whole revisions, in order.
    pub(crate) async fn next(&self) -> Result<Vec<Change>, End> {
        self.inbox
            .wait_for(|inbox| {
                if inbox.changes.is_empty() {
                    return inbox.end.clone().map(Err);
                }
                inbox.bytes = 0;
                Some(Ok(std::mem::take(&mut inbox.changes)))
            })
            .await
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
            refused(
                ErrorKind::Timeout,
                "etcd did not start the watch before the deadline",
            )
        })
    }

    /// Gives up the stream that refused this watch, unless that has been done already.
    pub(super) fn reopen_stream(&self) {
        self.table.update(Table::reopen_if_refusing);
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.table.update(|table| table.remove(self.number));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::KeyValue;

    #[test]
    fn a_revision_that_a_server_repeats_is_delivered_once() {
        let change = |mod_revision| Change {
            entry: KeyValue {
                mod_revision,
                ..KeyValue::default()
            },
            is_delete: false,
        };
        let mut inbox = Inbox::default();
        for reply in [vec![5, 6, 6], vec![6, 6, 7], vec![4], vec![9, 8]] {
            assert!(inbox.receive(reply.into_iter().map(change).collect(), Delivery::Events));
        }
        assert_eq!(inbox.changes, [5, 6, 6, 7, 9].map(change));
    }
}
