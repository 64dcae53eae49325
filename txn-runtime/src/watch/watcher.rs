//! One watch on the server, and how far its events can be trusted.
//!
//! Before 3.4.31 and 3.5.13, etcd can drop events with no notice. It does so only when a compaction
//! overtakes a watch that is behind, and then only if the stream's queue is full, or between two
//! batches of a long catch-up. So a watch has one of three [`Pace`]s, and the events of one that is
//! at risk are held back until a read shows that no compaction has passed its position.
//!
//! The *position* is the revision up to which the watch has delivered every event.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use txn_core::key::range::Keys;
use txn_core::task::sync::Signal;

use super::inbox::{Delivery, End, Inbox, weight};
use crate::backend::driver::Change;

/// How many bytes of events wait for a reader, beyond one reply. The watch is then cancelled, and
/// the reader later takes the rest from etcd's history.
const MAX_WAITING_BYTES: usize = 8 << 20;

/// etcd catches a watch up by this many revisions at a time.
const CATCH_UP_BATCH: usize = 1000;

/// The most events in a fragment. The time that etcd takes to cut one grows with their square.
const MAX_FRAGMENT_EVENTS: usize = 4000;

/// How a watch keeps up with its member.
#[derive(Clone, Copy, PartialEq)]
enum Pace {
    /// It gets each event as it happens, so its position moves on with the whole stream's.
    InStep,
    /// It is new, or is being served from history. etcd would report a compaction.
    CatchingUp,
    /// A compaction might take its events with no notice.
    AtRisk {
        /// Whether it has caught up again. It is in step once that has been audited.
        has_recovered: bool,
    },
}

/// What a watch that is at risk has received. It is whole if `position` is still in etcd's history.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    pub(super) position: i64,
    reached: i64,
    replies: usize,
    pace: Pace,
    lagged_in: u64,
}

/// What the owner of a watch has asked for.
#[derive(Clone)]
pub(super) struct Order {
    pub(super) keys: Keys,
    /// The revision to watch from. 0 means from now.
    pub(super) start: i64,
    pub(super) delivery: Delivery,
    /// Whether etcd is to send a large reply in pieces.
    pub(super) in_fragments: bool,
    /// That of the owner's store.
    pub(super) timeout: Duration,
}

pub(super) struct Watcher {
    pub(super) order: Order,
    inbox: Arc<Signal<Inbox>>,
    /// The server's name for it, once it is created.
    pub(super) id: Option<i64>,
    pace: Pace,
    position: i64,
    /// What the position will be if nothing was lost.
    reached: i64,
    /// The rounds in which it was created, and in which it was last seen to be behind.
    created_in: u64,
    lagged_in: u64,
    /// How many events in a row have come from history.
    catch_up_events: usize,
    /// The events of a revision that the next fragment may continue.
    unfinished: Vec<Change>,
    held: VecDeque<Vec<Change>>,
    held_bytes: usize,
}

impl Watcher {
    pub(super) fn new(order: Order, inbox: Arc<Signal<Inbox>>) -> Watcher {
        Watcher {
            order,
            inbox,
            id: None,
            pace: Pace::CatchingUp,
            position: 0,
            reached: 0,
            created_in: 0,
            lagged_in: 0,
            catch_up_events: 0,
            unfinished: Vec::new(),
            held: VecDeque::new(),
            held_bytes: 0,
        }
    }

    /// Notes that it was created when its member was at `revision`.
    pub(super) fn start(&mut self, revision: i64, round: u64) {
        self.position = match self.order.start {
            0 => revision,
            start => start,
        };
        self.created_in = round;
        self.lagged_in = round;
        self.inbox.update(|inbox| inbox.is_created = true);
    }

    pub(super) fn is_in_step(&self) -> bool {
        self.pace == Pace::InStep
    }

    /// Takes over the position of the stream, if it is in step with that.
    fn follow(&mut self, stream_position: i64) {
        if self.is_in_step() {
            self.position = self.position.max(stream_position);
        }
    }

    pub(super) fn end(&mut self, end: End, stream_position: i64) {
        self.follow(stream_position);
        self.inbox.update(|inbox| {
            inbox.end = Some(end);
            inbox.position = self.position;
        });
    }

    pub(super) fn put_at_risk(&mut self, stream_position: i64, round: u64) {
        self.follow(stream_position);
        self.pace = Pace::AtRisk {
            has_recovered: false,
        };
        self.lagged_in = round;
    }

    pub(super) fn report_calm(&self, revision: i64) {
        self.inbox.update(|inbox| inbox.calm_at = Some(revision));
    }

    /// Notes that the next reply comes from history, and starts at the revision `first`.
    pub(super) fn note_lag(&mut self, first: i64, stream_position: i64, round: u64) {
        self.follow(stream_position);
        // A busy server may have been so late that the watch was taken to be further on.
        let before = first.saturating_sub(1).max(self.order.start);
        self.position = self.position.min(before);
        self.reached = self.reached.min(before);
        self.pace = match self.pace {
            Pace::InStep | Pace::CatchingUp => Pace::CatchingUp,
            Pace::AtRisk { .. } => Pace::AtRisk {
                has_recovered: false,
            },
        };
        self.lagged_in = round;
    }

    /// Delivers or holds the events of one reply. An error ends the watch.
    pub(super) fn receive(&mut self, events: Events, round: u64) -> Result<(), End> {
        if self.inbox.lock().bytes + self.held_bytes > MAX_WAITING_BYTES {
            return Err(End::Broken);
        }
        let count = events.changes.len();
        let mut changes = events.changes;
        changes.splice(..0, std::mem::take(&mut self.unfinished));
        if events.is_fragment {
            let last = changes.last().map_or(0, Change::revision);
            let whole = changes.partition_point(|change| change.revision() < last);
            self.unfinished = changes.split_off(whole);
        }
        self.accept(changes);

        self.catch_up_events = match events.is_from_history {
            true => self.catch_up_events + count,
            false => 0,
        };
        if self.catch_up_events >= CATCH_UP_BATCH {
            self.put_at_risk(self.position, round);
        }
        match events.is_fragment && count > MAX_FRAGMENT_EVENTS {
            true => Err(End::SlowFragments),
            false => Ok(()),
        }
    }

    fn accept(&mut self, changes: Vec<Change>) {
        let Some(latest) = changes.iter().map(Change::revision).max() else {
            return;
        };
        let is_at_risk = matches!(self.pace, Pace::AtRisk { .. });
        self.reached = self.reached.max(latest);
        if !is_at_risk {
            self.position = self.position.max(latest);
        }
        match self.order.delivery {
            Delivery::Events if is_at_risk => {
                self.held_bytes += weight(&changes);
                self.held.push_back(changes);
            }
            Delivery::Events => self.inbox.update(|inbox| inbox.receive(changes)),
            // A gap before an event makes that event no less worth a look.
            Delivery::WakeUps | Delivery::Nothing => self
                .inbox
                .update(|inbox| inbox.latest = inbox.latest.max(latest)),
        }
    }

    pub(super) fn holds_events(&self) -> bool {
        !self.held.is_empty()
    }

    /// Notes that the stream has brought all that it will up to `revision`, at which `round` began.
    pub(super) fn settle(&mut self, revision: i64, round: u64) {
        let has_kept_up = self.lagged_in < round;
        match &mut self.pace {
            Pace::AtRisk { has_recovered } if self.created_in < round => {
                self.reached = self.reached.max(revision);
                *has_recovered = has_kept_up;
            }
            Pace::CatchingUp if has_kept_up => self.pace = Pace::InStep,
            _ => {}
        }
    }

    /// What there is to audit, if it is at risk.
    pub(super) fn claim(&self) -> Option<Claim> {
        matches!(self.pace, Pace::AtRisk { .. }).then_some(Claim {
            position: self.position,
            reached: self.reached,
            replies: self.held.len(),
            pace: self.pace,
            lagged_in: self.lagged_in,
        })
    }

    /// Delivers what `claim` covers, as a later read has found its position in etcd's history.
    pub(super) fn uphold(&mut self, claim: Claim) {
        let recovered = Pace::AtRisk {
            has_recovered: true,
        };
        let (replies, reached) = if claim.pace == recovered && claim.lagged_in == self.lagged_in {
            self.pace = Pace::InStep;
            self.catch_up_events = 0;
            (self.held.len(), self.reached)
        } else {
            (claim.replies.min(self.held.len()), claim.reached)
        };
        self.position = self.position.max(reached);
        for changes in self.held.drain(..replies) {
            self.held_bytes -= weight(&changes);
            self.inbox.update(|inbox| inbox.receive(changes));
        }
    }
}

/// The events of one reply.
pub(super) struct Events {
    pub(super) changes: Vec<Change>,
    /// Whether the next reply continues it.
    pub(super) is_fragment: bool,
    /// Whether the member had moved on when it made the reply.
    pub(super) is_from_history: bool,
}
