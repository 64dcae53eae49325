//! What the stream has told one watch, and its owner has yet to take.

use txn_core::error::Error;

use crate::backend::driver::Change;

/// What the owner of a watch wants of its events.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Delivery {
    Events,
    /// Only to learn that there was one.
    WakeUps,
    /// None. The server is never told of such a watch, which lasts exactly as long as its stream.
    Nothing,
}

/// Why a watch has ended.
#[derive(Clone)]
pub(crate) enum End {
    /// Its stream broke, or its reader fell too far behind. It can be resumed.
    Broken,
    /// Its events are so small that etcd is slow to cut them into fragments.
    SlowFragments,
    /// Its next events may no longer be in etcd's history.
    Compacted,
    /// etcd would not create it, for this reason.
    Refused(String),
    /// No stream can be opened, for a reason that waiting does not cure.
    Failed(Error),
}

/// What the owner of a watch gets next.
pub(crate) enum Next {
    /// Whole revisions, in order, with no gap.
    Changes(Vec<Change>),
    /// The watch has a stream of its own, and seems to have caught up with this revision.
    Calm(i64),
    End(End),
}

#[derive(Default)]
pub(super) struct Inbox {
    pub(super) calm_at: Option<i64>,
    pub(super) is_created: bool,
    /// The revision of the latest event.
    pub(super) latest: i64,
    changes: Vec<Change>,
    pub(super) bytes: usize,
    pub(super) end: Option<End>,
    /// Once it has ended, the revision up to which it seems to have had every event.
    pub(super) position: i64,
}

/// How much memory `changes` take.
pub(super) fn weight(changes: &[Change]) -> usize {
    let weigh =
        |change: &Change| size_of::<Change>() + change.entry.key.len() + change.entry.value.len();
    changes.iter().map(weigh).sum()
}

impl Inbox {
    /// Adds one reply's events.
    pub(super) fn receive(&mut self, mut changes: Vec<Change>) {
        // Old servers can repeat a revision, or go back in time.
        let delivered = self.latest;
        changes.retain(|change| {
            let is_new = change.revision() > delivered && change.revision() >= self.latest;
            self.latest = self.latest.max(change.revision());
            is_new
        });
        self.bytes += weight(&changes);
        self.changes.append(&mut changes);
    }

    pub(super) fn take(&mut self) -> Option<Next> {
        if self.changes.is_empty() {
            let end = self.end.clone().map(Next::End);
            return end.or(self.calm_at.take().map(Next::Calm));
        }
        self.bytes = 0;
        Some(Next::Changes(std::mem::take(&mut self.changes)))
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
            inbox.receive(reply.into_iter().map(change).collect());
        }
        assert_eq!(inbox.changes, [5, 6, 6, 7, 9].map(change));
    }
}
