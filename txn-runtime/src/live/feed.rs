//! Every change of some keys, with no gap: list, then watch, and recover from whatever breaks.
//!
//! | State | What it does | Then |
//! |---|---|---|
//! | `Listing` | Starts a watch, and then lists the keys. Events up to the list's revision are skipped. | `Watching` |
//! | `Watching` | Hands out events. | `Resuming` if the watch ends, `Listing` if it was compacted |
//! | `Resuming` | Watches from its position, and checks that the store has not gone back. | `Watching`, or `Listing` after a restore |
//!
//! A restore that has caught up with the position cannot be told from an outage. A feed that must
//! not miss one goes to `Listing` instead of `Resuming`. See [`AfterBreak`].
//!
//! The *position* is the revision of the last event or list, and never that of a reply's header,
//! which may be ahead of the events.

use std::sync::Arc;

use super::listing::Listed;
use super::pages::Pages;
use super::steps::Cursor;
use crate::backend::hub::{End, Subscription};
use crate::backend::raw::Change;
use crate::common::error::{Error, ErrorKind};
use crate::store::Store;
use crate::txn;
use crate::wire::KeyValue;

/// What a feed hands out. Keys are full keys.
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
    /// The revision that a reader is at once it has applied this.
    pub(super) fn revision(&self) -> i64 {
        match self {
            Update::Reset { revision, .. } => *revision,
            Update::Changes(changes) => changes.last().map_or(0, Change::revision),
        }
    }
}

/// What a feed does when its watch has broken.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AfterBreak {
    /// It takes what it missed from etcd's history.
    Resume,
    /// It trusts nothing that it knew.
    ListAgain,
}

enum State {
    Listing,
    Watching(Arc<Subscription>),
    Resuming,
}

pub(super) struct Feed {
    store: Store,
    listed: Listed,
    after_break: AfterBreak,
    state: State,
    /// Every change up to this revision has been handed out.
    pub(super) position: i64,
    /// Whether the store may have been restored from backup, so that the next list overrules the position.
    pub(super) may_be_rewound: bool,
}

impl Feed {
    /// A feed of the changes `after` a revision. With none, it starts with a list.
    pub(super) fn new(
        store: Store,
        listed: Listed,
        after: Option<i64>,
        after_break: AfterBreak,
    ) -> Feed {
        let state = if after.is_some() {
            State::Resuming
        } else {
            State::Listing
        };
        Feed {
            store,
            listed,
            after_break,
            state,
            position: after.unwrap_or(0),
            may_be_rewound: false,
        }
    }

    /// `None` if the revision was compacted before its last page was read.
    async fn list(&self) -> Result<Option<(i64, Vec<KeyValue>)>, Error> {
        let (mut pages, mut entries) = (Pages::new(self.listed.clone(), None), Vec::new());
        while !pages.is_done() {
            match pages.next(&self.store.call()).await {
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::Compacted | ErrorKind::FutureRevision
                    ) =>
                {
                    return Ok(None);
                }
                page => entries.append(&mut page?),
            }
        }
        Ok(pages.revision.map(|revision| (revision, entries)))
    }

    async fn subscribe(&self, start: i64) -> Result<Arc<Subscription>, Error> {
        self.store
            .hub()
            .events(&self.listed.keys, start, &self.store.call().budget)
            .await
    }

    pub(super) fn is_watching(&self) -> bool {
        matches!(self.state, State::Watching(_))
    }

    /// Does the work of the present state, and moves on to the next. After an error, the next call
    /// carries on from the same position.
    pub(super) async fn advance(&mut self) -> Result<Option<Update>, Error> {
        match &self.state {
            State::Listing => return self.reset().await,
            State::Watching(watch) => match watch.next().await {
                Ok(changes) => return Ok(self.news_in(changes)),
                Err(End::Compacted) => self.state = State::Listing,
                Err(_) => self.note_break(),
            },
            State::Resuming if self.names_no_key() => std::future::pending().await,
            State::Resuming => {
                self.state = self.resume().await.inspect_err(|_| self.note_break())?
            }
        }
        Ok(None)
    }

    /// Notes that no watch vouches for the time since the position.
    fn note_break(&mut self) {
        match self.after_break {
            AfterBreak::Resume => self.state = State::Resuming,
            AfterBreak::ListAgain => self.state = State::Listing,
        }
    }

    /// Nothing can ever be in an empty range, and etcd refuses to watch one.
    fn names_no_key(&self) -> bool {
        self.listed.keys.range().is_empty()
    }

    fn news_in(&mut self, mut changes: Vec<Change>) -> Option<Update> {
        changes.retain(|change| change.revision() > self.position);
        self.position = changes.last()?.revision();
        Some(Update::Changes(changes))
    }

    async fn reset(&mut self) -> Result<Option<Update>, Error> {
        let watch = if self.names_no_key() {
            None
        } else {
            Some(self.subscribe(0).await?)
        };
        let Some((revision, entries)) = self.list().await? else {
            return Ok(None);
        };
        self.may_be_rewound |=
            revision < self.position || self.after_break == AfterBreak::ListAgain;
        self.position = revision;
        // A watch that has ended meanwhile may hold events from before a restore.
        match watch.filter(|watch| watch.is_live()) {
            Some(watch) => self.state = State::Watching(watch),
            None => self.note_break(),
        }
        Ok(Some(Update::Reset { revision, entries }))
    }

    async fn resume(&mut self) -> Result<State, Error> {
        // The watch starts at the revision that we have, not after it. If the next was compacted,
        // old servers would lose its deletes in silence. This way they report the compaction.
        let watch = self.subscribe(self.position.max(1)).await?;
        // etcd accepts a start in the future, so the watch itself would not show a restore.
        let key = &self.listed.keys.key;
        let (_, revision) = self.store.call().read(txn! { count key, revision }).await?;
        self.may_be_rewound = revision.get() < self.position;
        Ok(if self.may_be_rewound {
            State::Listing
        } else {
            State::Watching(watch)
        })
    }
}

impl Cursor for Feed {
    type Item = Update;

    async fn step(&mut self) -> Result<Update, Error> {
        loop {
            if let Some(update) = self.advance().await? {
                return Ok(update);
            }
        }
    }
}
