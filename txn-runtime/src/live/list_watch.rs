//! Every change of some keys, with no gap: list, then watch, and recover from whatever breaks.
//!
//! | State | What it does | Then |
//! |---|---|---|
//! | `Listing` | Starts a watch, and then lists the keys. Events up to the list's revision are skipped. | `Watching` |
//! | `Watching` | Hands out events. | `Resuming` if the watch ends, `Listing` if events may be lost |
//! | `Resuming` | Watches from its position, if that is still in the same history. | `Watching`, or else `Listing` |
//!
//! A restore from backup starts another history, which uses the same revisions again. It also breaks
//! every stream. So before it lists, a [`ListWatch`] opens a *witness*: a subscription on the shared
//! stream that gets no events. While that lasts, the history is the same. Once it has ended, only another
//! list can tell. See [`AfterBreak`].
//!
//! The *position* is the revision up to which every change has been handed out. It is never taken
//! from a reply's header, which may be ahead of the events. A quiet watch is *presumed* to be further
//! on than its last event, and that becomes the position only once a read has borne it out.

use std::sync::{Arc, Mutex};

use tokio::time::Instant;
use txn_core::error::{Error, ErrorKind, not_executed};
use txn_core::retry::pause_after_failure;
use txn_core::task::sync::locked;

use super::fingerprint::Fingerprint;
use super::listing::Listed;
use super::pages::Pages;
use super::steps::Cursor;
use super::summary::Summary;
use crate::backend::driver::Change;
use crate::context::Context;
use crate::watch::{Carrier, End, Next, Subscription};
use crate::wire::KeyValue;

/// Where a backlog of unknown size is fetched.
const FOR_A_BACKLOG: Carrier = Carrier::Own { in_fragments: true };

/// What a [`ListWatch`] hands out. Keys are full keys.
pub(crate) enum Update {
    /// Everything there is at `revision`.
    Reset {
        revision: i64,
        entries: Vec<KeyValue>,
    },
    /// One or more whole revisions, in order.
    Changes(Vec<Change>),
}

impl Update {
    /// The part of this that concerns `listed`.
    pub(super) fn within(&self, listed: &Listed) -> Update {
        match self {
            Update::Reset { revision, entries } => {
                let entries = entries.iter().filter(|entry| listed.has(&entry.key));
                Update::Reset {
                    revision: *revision,
                    entries: entries.cloned().collect(),
                }
            }
            Update::Changes(changes) => {
                let changes = changes
                    .iter()
                    .filter(|change| listed.has(&change.entry.key));
                Update::Changes(changes.cloned().collect())
            }
        }
    }

    /// The revision that a reader is at once it has applied this.
    pub(super) fn revision(&self) -> i64 {
        match self {
            Update::Reset { revision, .. } => *revision,
            Update::Changes(changes) => changes.last().map_or(0, Change::revision),
        }
    }
}

/// The keys as a reader has them. If it has had no list, this is filled in at the start.
pub(super) type Known = Arc<Mutex<Option<Fingerprint>>>;

/// What a [`ListWatch`] does when its witness has ended.
pub(super) enum AfterBreak {
    /// It lists the keys at its position. If they are as its reader has them, it takes what it
    /// missed from etcd's history.
    Resume(Known),
    /// It lists the keys as they are now. That is enough for a reader that needs no single events.
    ListAgain,
}

enum State {
    Listing,
    Watching(Arc<Subscription>),
    Resuming(Carrier),
}

pub(super) struct ListWatch {
    context: Context,
    listed: Listed,
    after_break: AfterBreak,
    state: State,
    position: i64,
    presumed: i64,
    /// How many keys there are at the position.
    keys: usize,
    witness: Option<Arc<Subscription>>,
}

impl ListWatch {
    /// Hands out the changes `after` a revision. With none, it starts with a list.
    pub(super) fn new(
        context: Context,
        listed: Listed,
        after: Option<i64>,
        after_break: AfterBreak,
    ) -> ListWatch {
        ListWatch {
            context,
            listed,
            after_break,
            state: after.map_or(State::Listing, |_| State::Resuming(FOR_A_BACKLOG)),
            // Revision 1 is the empty store, and to etcd 0 would mean the latest.
            position: after.unwrap_or(0).max(1),
            presumed: 0,
            keys: 0,
            witness: None,
        }
    }

    /// While it is watching, its witness. Each list has a new one.
    pub(super) fn witness(&self) -> Option<Arc<Subscription>> {
        let is_watching = matches!(self.state, State::Watching(_));
        self.witness.clone().filter(|_| is_watching)
    }

    /// Does the work of the present state, and moves on to the next. After an error, the next call
    /// carries on from the same position.
    pub(super) async fn advance(&mut self) -> Result<Option<Update>, Error> {
        match &self.state {
            State::Listing => return self.reset().await.map(Some),
            State::Watching(watch) => match watch.next().await {
                Next::Changes(changes) => return Ok(self.news_in(changes)),
                Next::Calm(revision) => self.rejoin_if_at(revision).await?,
                Next::End(end) => {
                    self.presumed = watch.final_position();
                    self.state = match end {
                        End::Compacted => State::Listing,
                        End::SlowFragments => State::Resuming(Carrier::Own {
                            in_fragments: false,
                        }),
                        _ => State::Resuming(FOR_A_BACKLOG),
                    };
                }
            },
            State::Resuming(carrier) => self.state = self.resume(*carrier).await?,
        }
        Ok(None)
    }

    fn news_in(&mut self, mut changes: Vec<Change>) -> Option<Update> {
        changes.retain(|change| change.revision() > self.position);
        self.position = changes.last()?.revision();
        changes.retain(|change| self.listed.has(&change.entry.key));
        for change in &changes {
            let is_new = !change.is_delete && change.entry.version == 1;
            self.keys = (self.keys + usize::from(is_new)).saturating_sub(change.is_delete.into());
        }
        (!changes.is_empty()).then_some(Update::Changes(changes))
    }

    /// Goes back to the shared stream, unless the backlog up to `revision` has yet to come.
    async fn rejoin_if_at(&mut self, revision: i64) -> Result<(), Error> {
        if revision > self.position {
            let summary = Summary::read(self.context.call(), &self.listed, self.position).await?;
            if !summary.matches(self.position, self.keys) {
                return Ok(());
            }
            self.position = revision;
        }
        self.state = State::Resuming(Carrier::Shared);
        Ok(())
    }

    /// Lists the keys as they are now. Compactions may overtake that, until the deadline.
    async fn reset(&mut self) -> Result<Update, Error> {
        let limit = self.context.call().budget.wait_limit();
        loop {
            if let Some(update) = self.try_reset().await? {
                return Ok(update);
            }
            if Instant::now() >= limit {
                return Err(not_executed(
                    ErrorKind::Timeout,
                    "until the deadline, etcd kept compacting its history before all the keys were read; have it keep more",
                ));
            }
            pause_after_failure().await;
        }
    }

    async fn try_reset(&mut self) -> Result<Option<Update>, Error> {
        let witness = self.new_witness().await?;
        let watch = self.subscribe(0, Carrier::Shared).await?;
        let mut entries = Vec::new();
        let Some(revision) = self.list(None, |page| entries.extend(page)).await? else {
            return Ok(None);
        };
        self.position = revision;
        self.presumed = revision;
        self.keys = entries.len();
        // If the stream has broken meanwhile, the watch may hold events of another history.
        self.state = match witness.is_live() {
            true => State::Watching(watch),
            false => State::Resuming(FOR_A_BACKLOG),
        };
        self.witness = Some(witness);
        Ok(Some(Update::Reset { revision, entries }))
    }

    async fn resume(&mut self, carrier: Carrier) -> Result<State, Error> {
        let Some(witness) = self.witness.as_ref().filter(|witness| witness.is_live()) else {
            return self.compare_histories().await;
        };
        // The watch starts at the revision that we have, not after it. If the next was compacted,
        // old servers would lose its deletes in silence. This way they report the compaction.
        let watch = self.subscribe(self.position, carrier).await?;
        Ok(match witness.vouches_for(0).await {
            true => State::Watching(watch),
            false => State::Resuming(carrier),
        })
    }

    /// Gets a new witness, if the keys at the position are still as the reader has them.
    async fn compare_histories(&mut self) -> Result<State, Error> {
        let AfterBreak::Resume(known) = &self.after_break else {
            return Ok(State::Listing);
        };
        let witness = self.new_witness().await?;
        let mut found = Fingerprint::of(&[], &self.listed);
        let add = |page: Vec<KeyValue>| page.iter().for_each(|entry| found.put(entry));
        let position = self.position.max(self.presumed);
        if self.list(Some(position), add).await?.is_none() {
            return Ok(State::Listing);
        }
        let keys = found.keys();
        match &mut *locked(known) {
            Some(known) if *known != found => return Ok(State::Listing),
            known => *known = Some(found),
        }
        self.position = position;
        self.keys = keys;
        self.witness = Some(witness);
        Ok(State::Resuming(FOR_A_BACKLOG))
    }

    /// Reads the keys page by page, and gives their revision. `None` if etcd does not have that.
    async fn list(
        &self,
        mut revision: Option<i64>,
        mut take: impl FnMut(Vec<KeyValue>),
    ) -> Result<Option<i64>, Error> {
        use ErrorKind::{Compacted, FutureRevision};
        for span in &self.listed.spans {
            let span = Listed::span(span.clone(), !self.listed.has_value(&span.key));
            let mut pages = Pages::new(span, revision);
            while !pages.is_done() {
                match pages.next(&self.context.call()).await {
                    Err(error) if matches!(error.kind(), Compacted | FutureRevision) => {
                        return Ok(None);
                    }
                    page => take(page?),
                }
            }
            revision = pages.revision;
        }
        Ok(revision)
    }

    async fn new_witness(&self) -> Result<Arc<Subscription>, Error> {
        let budget = self.context.call().budget;
        self.context.hub().witness(&self.listed.keys, &budget).await
    }

    async fn subscribe(&self, start: i64, carrier: Carrier) -> Result<Arc<Subscription>, Error> {
        let (keys, budget) = (&self.listed.keys, self.context.call().budget);
        // Nothing can ever be in an empty range, and etcd refuses to watch one.
        if keys.range().is_empty() {
            return self.new_witness().await;
        }
        self.context
            .hub()
            .events(keys, start, carrier, &budget)
            .await
    }
}

impl Cursor for ListWatch {
    type Item = Update;

    async fn step(&mut self) -> Result<Update, Error> {
        loop {
            if let Some(update) = self.advance().await? {
                return Ok(update);
            }
        }
    }
}
