//! The watches of one stream, and the commands that etcd has yet to answer. There is no I/O here.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::Instant;
use txn_core::error::{Error, ErrorKind, not_executed};
use txn_core::task::sync::Signal;

use super::connection::{Connection, Sent, WatchNumber};
use super::inbox::{Delivery, End, Inbox};
use super::watcher::{Claim, Events, Order, Watcher};
use crate::backend::driver::{Action, Change, Command, Reply, WatchMessage};

/// How many commands may await their answer. etcd-client queues 100, so sending never blocks.
const WINDOW: usize = 64;

/// A store with a timeout below this does not impose it on the watches of more patient stores.
const LEAST_SHARED_TIMEOUT: Duration = Duration::from_millis(500);

/// What a stream is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Shared,
    /// One watch, until it has caught up.
    CatchUp,
}

/// What a stream's task and its subscriptions share.
pub(super) struct Table {
    pub(super) purpose: Purpose,
    watches: BTreeMap<WatchNumber, Watcher>,
    next_number: WatchNumber,
    to_create: BTreeSet<WatchNumber>,
    pub(super) connection: Connection,
    window: usize,
    by_timeout: BTreeSet<(Duration, WatchNumber)>,
    /// The timeout by which the stream is checked. It stays as it is when the last watch goes.
    pub(super) timeout: Duration,
    /// How many streams of this purpose in a row have served watches, and then fallen silent.
    pub(super) silences: Arc<AtomicU32>,
    /// Why the last stream broke, unless a healthy one has been opened since.
    pub(super) outage: Option<Error>,
    /// Whether the task has ended.
    pub(super) is_closed: bool,
}

pub(super) fn broken(why: &str) -> Error {
    not_executed(
        ErrorKind::Unavailable,
        format!("the watch stream was given up: {why}"),
    )
}

impl Table {
    pub(super) fn new(purpose: Purpose, timeout: Duration, silences: Arc<AtomicU32>) -> Table {
        Table {
            purpose,
            watches: BTreeMap::new(),
            next_number: 0,
            to_create: BTreeSet::new(),
            connection: Connection::default(),
            window: WINDOW,
            by_timeout: BTreeSet::new(),
            timeout,
            silences,
            outage: None,
            is_closed: false,
        }
    }

    pub(super) fn add(&mut self, order: Order, inbox: Arc<Signal<Inbox>>) -> WatchNumber {
        self.next_number += 1;
        let number = self.next_number;
        self.by_timeout.insert((order.timeout, number));
        self.choose_timeout();
        self.watches.insert(number, Watcher::new(order, inbox));
        self.to_create.insert(number);
        if self.is_closed {
            self.end(number, End::Broken);
        }
        number
    }

    /// Forgets a watch, and has the server cancel it.
    pub(super) fn remove(&mut self, number: WatchNumber) {
        self.to_create.remove(&number);
        let Some(watch) = self.watches.remove(&number) else {
            return;
        };
        self.by_timeout.remove(&(watch.order.timeout, number));
        self.choose_timeout();
        if let Some(id) = watch.id {
            self.connection.numbers.remove(&id);
            self.connection.to_cancel.push_back(id);
        }
    }

    fn choose_timeout(&mut self) {
        if let Some(((shortest, _), (longest, _))) =
            self.by_timeout.first().zip(self.by_timeout.last())
        {
            self.timeout = LEAST_SHARED_TIMEOUT.clamp(*shortest, *longest);
        }
    }

    pub(super) fn end(&mut self, number: WatchNumber, end: End) {
        if let Some(watch) = self.watches.get_mut(&number) {
            watch.end(end, self.connection.position);
        }
        self.remove(number);
    }

    fn end_by_id(&mut self, id: i64, end: End) {
        if let Some(&number) = self.connection.numbers.get(&id) {
            self.end(number, end);
        }
    }

    /// A key that is being watched, and so one that the user may probably read.
    pub(super) fn some_key(&self) -> Option<Vec<u8>> {
        self.key_of(*self.watches.keys().next()?)
    }

    pub(super) fn key_of(&self, number: WatchNumber) -> Option<Vec<u8>> {
        Some(self.watches.get(&number)?.order.keys.key.clone())
    }

    /// A number that stays the same for as long as the table stays empty.
    pub(super) fn idle_mark(&self) -> Option<WatchNumber> {
        self.watches.is_empty().then_some(self.next_number)
    }

    /// The next command to send, if the window has room.
    pub(super) fn next_command(&mut self) -> Option<Command> {
        let connection = &mut self.connection;
        if connection.sent.len() >= self.window {
            return None;
        }
        let received = connection.queue.received;
        let (sent, command) = if std::mem::take(&mut connection.wants_probe) {
            connection.probes_sent += 1;
            let at = Instant::now();
            (Sent::Probe { at, received }, Command::probe())
        } else if let Some(id) = connection.to_cancel.pop_front() {
            (Sent::Cancel { id, received }, Command(Action::Cancel(id)))
        } else if connection.is_healthy {
            self.next_create()?
        } else {
            return None;
        };
        self.connection.sent.push_back(sent);
        Some(command)
    }

    fn next_create(&mut self) -> Option<(Sent, Command)> {
        loop {
            let number = self.to_create.pop_first()?;
            let watch = self.watches.get_mut(&number)?;
            if watch.order.delivery == Delivery::Nothing {
                watch.start(0, 0);
                continue;
            }
            let create = Action::Create {
                keys: watch.order.keys.clone(),
                start: watch.order.start,
                in_fragments: watch.order.in_fragments,
            };
            return Some((Sent::Create(number), Command(create)));
        }
    }

    /// Acts on a reply. An error means that the stream can no longer be trusted.
    pub(super) fn receive(&mut self, Reply { revision, news }: Reply) -> Result<(), Error> {
        let connection = &mut self.connection;
        connection.member_revision = connection.member_revision.max(revision);
        connection.last_reply = Some(Instant::now());
        match news {
            WatchMessage::Created(id) => return self.created(id, revision),
            WatchMessage::Events(id, changes) => return self.deliver(id, changes, false, revision),
            WatchMessage::Fragment(id, changes) => {
                return self.deliver(id, changes, true, revision);
            }
            WatchMessage::Refused(reason) => match connection.answered() {
                Some(Sent::Create(number)) => {
                    connection.has_refused = true;
                    self.end(number, End::Refused(reason));
                }
                Some(Sent::Probe { at, received }) => self.probed(at, received, revision),
                _ => {}
            },
            WatchMessage::Compacted(id) => {
                self.note_queued_reply(revision);
                self.end_by_id(id, End::Compacted);
            }
            WatchMessage::Cancelled(cancelled) => match connection.sent.front() {
                Some(&Sent::Cancel { id, received }) if id == cancelled => {
                    connection.sent.pop_front();
                    if connection.queue.received > received {
                        connection.queue.note_cancel(revision);
                        self.heed_queue();
                    }
                }
                _ => self.end_by_id(cancelled, End::Broken),
            },
        }
        Ok(())
    }

    fn created(&mut self, id: i64, revision: i64) -> Result<(), Error> {
        let connection = &mut self.connection;
        // Answers name no command, so they are matched by their order. etcd hands out ids in that
        // order too. `etcd grpc-proxy` may answer out of order, and then gets one command at a time.
        let is_in_order = id == connection.next_id || self.window == 1;
        let (Some(Sent::Create(number)), true) = (connection.answered(), is_in_order) else {
            self.window = 1;
            return Err(broken("its answers came out of order"));
        };
        connection.next_id = id.saturating_add(1);
        let Some(watch) = self.watches.get_mut(&number) else {
            connection.to_cancel.push_back(id);
            return Ok(());
        };
        watch.id = Some(id);
        watch.start(revision, connection.round.number);
        if connection.round.is_crowded {
            watch.put_at_risk(connection.position, connection.round.number);
        }
        connection.numbers.insert(id, number);
        connection.has_stragglers = true;
        Ok(())
    }

    fn deliver(
        &mut self,
        id: i64,
        changes: Vec<Change>,
        is_fragment: bool,
        revision: i64,
    ) -> Result<(), Error> {
        self.note_queued_reply(revision);
        let connection = &mut self.connection;
        let Some(first) = changes.first().map(Change::revision) else {
            return Ok(());
        };
        connection.round.note_event(first);
        let number = connection.numbers.get(&id);
        let Some(watch) = number.and_then(|number| self.watches.get_mut(number)) else {
            return Ok(());
        };
        let is_watched = |change: &Change| watch.order.keys.range().contains(&change.entry.key);
        if !changes.iter().all(is_watched) {
            return Err(broken("it sent events of keys that were not asked for"));
        }
        let events = Events {
            changes,
            is_fragment,
            is_from_history: first < revision,
        };
        if events.is_from_history {
            watch.note_lag(first, connection.position, connection.round.number);
            connection.has_stragglers = true;
        } else if connection.probed_revision > 0 {
            // A member queues each revision's events before the next one's. A proxy may not.
            connection.position = connection.position.max(revision.saturating_sub(1));
        }
        let received = watch.receive(events, connection.round.number);
        connection.wants_audit |= watch.holds_events();
        if let Err(end) = received {
            self.end_by_id(id, end);
        }
        Ok(())
    }

    fn note_queued_reply(&mut self, revision: i64) {
        self.connection.queue.note_reply(revision);
        self.heed_queue();
    }

    /// Puts every watch at risk if the server's queue may have been full.
    fn heed_queue(&mut self) {
        let connection = &mut self.connection;
        let is_probing = connection.probes_sent > connection.probes_answered;
        connection.wants_probe |= connection.queue.wants_probe() && !is_probing;
        if connection.queue.may_have_been_full() && !connection.round.is_crowded {
            connection.round.is_crowded = true;
            connection.has_stragglers = true;
            for watch in self.watches.values_mut().filter(|watch| watch.id.is_some()) {
                watch.put_at_risk(connection.position, connection.round.number);
            }
        }
    }

    /// Acts on the answer to a probe that was `sent` when `received` replies had come.
    fn probed(&mut self, sent: Instant, received: u64, revision: i64) {
        let connection = &mut self.connection;
        connection.probes_answered += 1;
        connection.probed_revision = revision;
        connection.queue.note_probe(received, revision);
        if connection.round.ends.is_some_and(|ends| sent < ends) {
            return;
        }
        let next = connection.round.next(revision);
        let ended = std::mem::replace(&mut connection.round, next);
        connection.position = connection.position.max(ended.revision);
        if connection.has_stragglers {
            connection.wants_audit = true;
            for watch in self.watches.values_mut().filter(|watch| watch.id.is_some()) {
                watch.settle(ended.revision, ended.number);
            }
            self.review_stragglers();
        }
        self.report_calm();
    }

    fn review_stragglers(&mut self) {
        let is_straggler = |watch: &Watcher| watch.id.is_some() && !watch.is_in_step();
        self.connection.has_stragglers = self.watches.values().any(is_straggler);
    }

    /// Tells the watch of a catch-up stream once it is in step.
    fn report_calm(&self) {
        if self.purpose == Purpose::CatchUp
            && let Some(watch) = self.watches.values().find(|watch| watch.is_in_step())
        {
            self.silences.store(0, Relaxed);
            watch.report_calm(self.connection.position);
        }
    }

    /// The claims of the watches that are at risk, with the lowest position first.
    pub(super) fn claims(&self) -> Vec<(WatchNumber, Claim)> {
        let claim = |(number, watch): (&WatchNumber, &Watcher)| Some((*number, watch.claim()?));
        let mut claims: Vec<_> = self.watches.iter().filter_map(claim).collect();
        claims.sort_by_key(|(_, claim)| claim.position);
        claims
    }

    pub(super) fn uphold(&mut self, claims: &[(WatchNumber, Claim)]) {
        for (number, claim) in claims {
            if let Some(watch) = self.watches.get_mut(number) {
                watch.uphold(*claim);
            }
        }
        self.review_stragglers();
        self.report_calm();
    }

    /// Ends the watches of a stream that broke. Those that were never sent wait for the next
    /// stream, unless there will be none.
    pub(super) fn disconnect(&mut self, error: Error) {
        let cannot_open = !self.connection.is_healthy && !error.is_transient();
        let end = if cannot_open {
            End::Failed(error.clone())
        } else {
            End::Broken
        };
        let is_over = |number: &WatchNumber| {
            cannot_open || self.is_closed || !self.to_create.contains(number)
        };
        let over: Vec<_> = self.watches.keys().copied().filter(is_over).collect();
        for number in over {
            self.end(number, end.clone());
        }
        self.connection = Connection::default();
        self.outage = Some(error).filter(Error::is_transient);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use txn_core::key::range::Keys;

    fn table_with_two_creates_sent() -> (Table, [Arc<Signal<Inbox>>; 2]) {
        let mut table = Table::new(Purpose::Shared, Duration::MAX, Arc::default());
        table.connection.is_healthy = true;
        let inboxes = [b"a", b"b"].map(|key| {
            let inbox = Arc::default();
            let order = Order {
                keys: Keys::one(key),
                start: 0,
                delivery: Delivery::Events,
                in_fragments: false,
                timeout: Duration::MAX,
            };
            table.add(order, Arc::clone(&inbox));
            assert!(table.next_command().is_some());
            inbox
        });
        (table, inboxes)
    }

    #[test]
    fn an_answer_out_of_order_creates_no_watch_and_narrows_the_window() {
        let (mut table, inboxes) = table_with_two_creates_sent();
        assert!(
            table
                .receive(Reply {
                    revision: 0,
                    news: WatchMessage::Created(1)
                })
                .is_err()
        );
        assert!(inboxes.iter().all(|inbox| !inbox.lock().is_created));
        assert_eq!(table.window, 1);
    }

    #[test]
    fn a_watch_that_is_dropped_before_its_answer_is_cancelled_after_it() {
        let (mut table, _) = table_with_two_creates_sent();
        table.remove(1);
        assert!(table.next_command().is_none());
        assert!(
            table
                .receive(Reply {
                    revision: 1,
                    news: WatchMessage::Created(0)
                })
                .is_ok()
        );
        assert!(matches!(
            table.next_command(),
            Some(Command(Action::Cancel(0)))
        ));
    }
}
