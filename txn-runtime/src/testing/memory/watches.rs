//! The watches of one stream, as the server keeps them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use txn_core::key::range::Keys;

use super::state::State;
use crate::backend::driver::{Action, Change, Reply, WatchMessage};

/// How many replies etcd queues for one stream.
const QUEUE: usize = 128;

/// The id on the replies that fill a stalled stream's queue. No watch has it.
const NO_WATCH: i64 = i64::MAX;

pub(super) struct Watches {
    /// The connection that the stream belongs to.
    pub(super) connection: u64,
    /// The keys of each watch, and the first revision that it did not take from history.
    by_id: BTreeMap<i64, (Keys, i64)>,
    /// The watches of one key each. There may be thousands, so a write looks them up.
    of_key: BTreeSet<(Vec<u8>, i64)>,
    of_span: BTreeSet<i64>,
    next_id: i64,
    outbox: VecDeque<Reply>,
    /// The first revision that was not queued, while the stream is stalled.
    stalled_from: Option<i64>,
}

impl Watches {
    pub(super) fn new(connection: u64) -> Watches {
        let (by_id, of_key, of_span, outbox) = Default::default();
        Watches {
            connection,
            by_id,
            of_key,
            of_span,
            next_id: 0,
            outbox,
            stalled_from: None,
        }
    }

    /// The next reply to send.
    pub(super) fn pop(&mut self) -> Option<Reply> {
        match self.stalled_from {
            Some(_) => None,
            None => self.outbox.pop_front(),
        }
    }

    /// Stops sending, with a full queue. From here on the watches fall behind.
    pub(super) fn stall(&mut self, state: &State) {
        if self.stalled_from.is_none() {
            self.stalled_from = Some(state.revision() + 1);
            self.outbox.extend((0..QUEUE).map(|_| Reply {
                revision: state.revision(),
                news: WatchMessage::Events(NO_WATCH, Vec::new()),
            }));
        }
    }

    /// Catches the watches up from history, as an old etcd does. Gives the number of those that a
    /// compaction has overtaken, which are not told.
    pub(super) fn resume(&mut self, state: &State) -> usize {
        let Some(stalled_from) = self.stalled_from.take() else {
            return 0;
        };
        let mut overtaken = 0;
        for (&id, (keys, start)) in &self.by_id {
            let next = stalled_from.max(*start);
            overtaken += usize::from(next <= state.compacted);
            if next < state.compacted {
                continue;
            }
            let missed: Vec<_> = state
                .changes_from(next)
                .filter(|change| keys.range().contains(&change.entry.key))
                .filter(|change| !(change.is_delete && change.revision() == state.compacted))
                .collect();
            if !missed.is_empty() {
                self.outbox.push_back(Reply {
                    revision: state.revision(),
                    news: WatchMessage::Events(id, missed),
                });
            }
        }
        overtaken
    }

    pub(super) fn len(&self) -> usize {
        self.by_id.len()
    }

    pub(super) fn obey(&mut self, action: Action, state: &State) {
        let mut reply = |news| {
            self.outbox.push_back(Reply {
                revision: state.revision(),
                news,
            })
        };
        match action {
            Action::Cancel(id) => {
                reply(WatchMessage::Cancelled(id));
                self.of_span.remove(&id);
                if let Some((keys, _)) = self.by_id.remove(&id) {
                    self.of_key.remove(&(keys.key, id));
                }
            }
            Action::Create { keys, .. } if keys.range().is_empty() => reply(WatchMessage::Refused(
                "mvcc: watcher range is empty".to_owned(),
            )),
            Action::Create { keys, start, .. } => {
                let id = self.next_id;
                self.next_id += 1;
                reply(WatchMessage::Created(id));
                if (1..state.compacted).contains(&start) {
                    return reply(WatchMessage::Compacted(id));
                }
                let is_watched = |change: &Change| keys.range().contains(&change.entry.key);
                let past: Vec<_> = if start > 0 {
                    state.changes_from(start).filter(is_watched).collect()
                } else {
                    Vec::new()
                };
                if !past.is_empty() {
                    reply(WatchMessage::Events(id, past));
                }
                if keys.range_end.is_empty() {
                    self.of_key.insert((keys.key.clone(), id));
                } else {
                    self.of_span.insert(id);
                }
                self.by_id
                    .insert(id, (keys, start.max(state.revision() + 1)));
            }
        }
    }

    /// Sends the `changes` of one revision to the watches that they concern.
    pub(super) fn publish(&mut self, revision: i64, changes: &[Change]) {
        if self.stalled_from.is_some() {
            return;
        }
        let mut events: BTreeMap<i64, Vec<Change>> = BTreeMap::new();
        for change in changes {
            let key = &change.entry.key;
            let of_key = self
                .of_key
                .range((key.clone(), 0)..=(key.clone(), i64::MAX))
                .map(|(_, id)| id);
            for id in of_key.chain(&self.of_span) {
                if self
                    .by_id
                    .get(id)
                    .is_some_and(|(keys, start)| *start <= revision && keys.range().contains(key))
                {
                    events.entry(*id).or_default().push(change.clone());
                }
            }
        }
        self.outbox
            .extend(events.into_iter().map(|(id, changes)| Reply {
                revision,
                news: WatchMessage::Events(id, changes),
            }));
    }
}
