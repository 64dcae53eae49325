//! The watches of one stream, and the commands that etcd has yet to answer. There is no I/O here.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::subscription::{Delivery, End, Inbox};
use crate::backend::raw::{Action, Change, Command, News, Reply};
use crate::common::error::{Error, ErrorKind, is_transient, refused};
use crate::common::key_range::Keys;
use crate::common::sync::Signal;

/// How many commands may await their answer. etcd-client queues 100, so sending never blocks.
const WINDOW: usize = 64;

/// A store with a timeout below this does not impose it on the watches of more patient stores.
const LEAST_SHARED_TIMEOUT: Duration = Duration::from_millis(500);

/// Our own name for a watch. The server's id comes later, and lasts only as long as the stream.
pub(super) type WatchNumber = u64;

struct Watch {
    keys: Keys,
    start: i64,
    delivery: Delivery,
    inbox: Arc<Signal<Inbox>>,
    id: Option<i64>,
    /// That of the store which asked for it.
    timeout: Duration,
}

/// A command that awaits its answer.
#[derive(PartialEq)]
enum Sent {
    Create(WatchNumber),
    Probe,
    Cancel(i64),
}

/// What holds only for the stream that is open now.
#[derive(Default)]
pub(super) struct Connection {
    /// Whether its member has been shown to be current. Until then no watch is created.
    pub(super) is_healthy: bool,
    pub(super) wants_probe: bool,
    pub(super) probes_answered: u64,
    /// The member's revision in the latest of those answers. `etcd grpc-proxy` gives 0.
    pub(super) probed_revision: i64,
    /// The highest revision in any reply.
    pub(super) member_revision: i64,
    /// Whether etcd has refused a watch on it.
    has_refused: bool,
    pub(super) must_reopen: bool,
    sent: VecDeque<Sent>,
    to_cancel: VecDeque<i64>,
    numbers: HashMap<i64, WatchNumber>,
    next_id: i64,
}

/// What a stream's task and its subscriptions share.
pub(super) struct Table {
    watches: BTreeMap<WatchNumber, Watch>,
    next_number: WatchNumber,
    to_create: BTreeSet<WatchNumber>,
    pub(super) connection: Connection,
    window: usize,
    by_timeout: BTreeSet<(Duration, WatchNumber)>,
    /// The timeout by which the stream is checked. It stays as it is when the last watch goes.
    pub(super) timeout: Duration,
    /// How many streams in a row have served watches, and then left a probe unanswered.
    pub(super) silences: u32,
    /// Why the last stream broke, unless a healthy one has been opened since.
    pub(super) outage: Option<Error>,
    /// Whether the task has ended.
    pub(super) is_closed: bool,
}

pub(super) fn broken(why: &str) -> Error {
    refused(
        ErrorKind::Unavailable,
        format!("the watch stream was given up: {why}"),
    )
}

impl Table {
    pub(super) fn new(timeout: Duration) -> Table {
        Table {
            watches: BTreeMap::new(),
            next_number: 0,
            to_create: BTreeSet::new(),
            connection: Connection::default(),
            window: WINDOW,
            by_timeout: BTreeSet::new(),
            timeout,
            silences: 0,
            outage: None,
            is_closed: false,
        }
    }

    pub(super) fn add(
        &mut self,
        keys: Keys,
        start: i64,
        delivery: Delivery,
        inbox: Arc<Signal<Inbox>>,
        timeout: Duration,
    ) -> WatchNumber {
        self.next_number += 1;
        self.by_timeout.insert((timeout, self.next_number));
        self.choose_timeout();
        self.watches.insert(
            self.next_number,
            Watch {
                keys,
                start,
                delivery,
                inbox,
                id: None,
                timeout,
            },
        );
        self.to_create.insert(self.next_number);
        if self.is_closed {
            self.end(self.next_number, End::Broken);
        }
        self.next_number
    }

    /// Forgets a watch, and has the server cancel it.
    pub(super) fn remove(&mut self, number: WatchNumber) {
        self.to_create.remove(&number);
        let Some(watch) = self.watches.remove(&number) else {
            return;
        };
        self.by_timeout.remove(&(watch.timeout, number));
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

    fn end(&mut self, number: WatchNumber, end: End) {
        if let Some(watch) = self.watches.get(&number) {
            watch.inbox.update(|inbox| inbox.end = Some(end));
        }
        self.remove(number);
    }

    /// A key that is being watched, and so one that the user may probably read.
    pub(super) fn some_key(&self) -> Option<Vec<u8>> {
        self.watches
            .values()
            .next()
            .map(|watch| watch.keys.key.clone())
    }

    /// A number that stays the same for as long as the table stays empty.
    pub(super) fn idle_mark(&self) -> Option<WatchNumber> {
        self.watches.is_empty().then_some(self.next_number)
    }

    pub(super) fn reopen_if_refusing(&mut self) {
        self.connection.must_reopen |= self.connection.has_refused;
    }

    /// The next command to send, if the window has room.
    pub(super) fn next_command(&mut self) -> Option<Command> {
        let connection = &mut self.connection;
        if connection.sent.len() >= self.window {
            return None;
        }
        let (sent, command) = if std::mem::take(&mut connection.wants_probe) {
            (Sent::Probe, Command::probe())
        } else if let Some(id) = connection.to_cancel.pop_front() {
            (Sent::Cancel(id), Command(Action::Cancel(id)))
        } else if connection.is_healthy {
            let number = self.to_create.pop_first()?;
            let Watch { keys, start, .. } = self.watches.get(&number)?;
            (
                Sent::Create(number),
                Command(Action::Create {
                    keys: keys.clone(),
                    start: *start,
                }),
            )
        } else {
            return None;
        };
        connection.sent.push_back(sent);
        Some(command)
    }

    /// Acts on a reply. An error means that the stream can no longer be trusted.
    pub(super) fn receive(&mut self, reply: Reply) -> Result<(), Error> {
        let connection = &mut self.connection;
        connection.member_revision = connection.member_revision.max(reply.revision);
        match reply.news {
            News::Created(id) => return self.created(id),
            News::Events(id, changes) => return self.deliver(id, changes),
            News::Refused(reason) => match connection.answered() {
                Some(Sent::Create(number)) => {
                    connection.has_refused = true;
                    self.end(number, End::Refused(reason));
                }
                _ => {
                    connection.probes_answered += 1;
                    connection.probed_revision = reply.revision;
                }
            },
            News::Compacted(id) => self.end_by_id(id, End::Compacted),
            News::Cancelled(id) if connection.sent.front() == Some(&Sent::Cancel(id)) => {
                connection.sent.pop_front();
            }
            News::Cancelled(id) => self.end_by_id(id, End::Broken),
        }
        Ok(())
    }

    fn end_by_id(&mut self, id: i64, end: End) {
        if let Some(&number) = self.connection.numbers.get(&id) {
            self.end(number, end);
        }
    }

    fn created(&mut self, id: i64) -> Result<(), Error> {
        let connection = &mut self.connection;
        // Answers name no command, so they are matched by their order. etcd hands out ids in that
        // order too. `etcd grpc-proxy` may answer out of order, and then gets one command at a time.
        let is_in_order = id == connection.next_id || self.window == 1;
        let (Some(Sent::Create(number)), true) = (connection.answered(), is_in_order) else {
            self.window = 1;
            return Err(broken("its answers came out of order"));
        };
        connection.next_id = id.saturating_add(1);
        match self.watches.get_mut(&number) {
            Some(watch) => {
                watch.id = Some(id);
                connection.numbers.insert(id, number);
                watch.inbox.update(|inbox| inbox.is_created = true);
            }
            None => connection.to_cancel.push_back(id),
        }
        Ok(())
    }

    fn deliver(&mut self, id: i64, changes: Vec<Change>) -> Result<(), Error> {
        let Some(watch) = self
            .connection
            .numbers
            .get(&id)
            .and_then(|number| self.watches.get(number))
        else {
            return Ok(());
        };
        if !changes
            .iter()
            .all(|change| watch.keys.range().contains(&change.entry.key))
        {
            return Err(broken("it sent events of keys that were not asked for"));
        }
        if !watch
            .inbox
            .update(|inbox| inbox.receive(changes, watch.delivery))
        {
            self.end_by_id(id, End::Broken);
        }
        Ok(())
    }

    /// Ends the watches of a stream that broke. Those that were never sent wait for the next
    /// stream, unless there will be none.
    pub(super) fn disconnect(&mut self, error: Error) {
        let cannot_open = !self.connection.is_healthy && !is_transient(&error);
        let end = if cannot_open {
            End::Failed(error.clone())
        } else {
            End::Broken
        };
        let is_over = |number: &WatchNumber| {
            cannot_open || self.is_closed || !self.to_create.contains(number)
        };
        for number in self
            .watches
            .keys()
            .copied()
            .filter(is_over)
            .collect::<Vec<_>>()
        {
            self.end(number, end.clone());
        }
        self.connection = Connection::default();
        self.outage = Some(error).filter(is_transient);
    }
}

impl Connection {
    /// Takes the oldest unanswered create or probe. The cancels before it have been dealt with.
    fn answered(&mut self) -> Option<Sent> {
        std::iter::from_fn(|| self.sent.pop_front()).find(|sent| !matches!(sent, Sent::Cancel(_)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table_with_two_creates_sent() -> (Table, [Arc<Signal<Inbox>>; 2]) {
        let mut table = Table::new(Duration::MAX);
        table.connection.is_healthy = true;
        let inboxes = [b"a", b"b"].map(|key| {
            let inbox = Arc::default();
            table.add(
                Keys::one(key),
                0,
                Delivery::Events,
                Arc::clone(&inbox),
                Duration::MAX,
            );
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
                    news: News::Created(1)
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
                    news: News::Created(0)
                })
                .is_ok()
        );
        assert!(matches!(
            table.next_command(),
            Some(Command(Action::Cancel(0)))
        ));
    }
}
