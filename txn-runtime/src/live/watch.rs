//! `watch`: every change, once, in order.

use std::collections::VecDeque;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll, ready};

use futures_util::Stream;
use txn_core::error::{Error, invalid};
use txn_core::key::EntryKey;
use txn_core::task::sync::locked;

use super::fingerprint::Fingerprint;
use super::list_watch::{AfterBreak, Known, ListWatch, Update};
use super::listing::{EntryReader, Listed, Listing};
use super::steps::{Steps, is_last};
use crate::backend::driver::Change;
use crate::context::Context;
use crate::txn::Txn;
use crate::txn::ids::Revision;
use crate::txn::output::{Entry, ShownKey};
use crate::wire::KeyValue;

/// Every change of some keys, once and in order, from [`Store::watch`](crate::Store::watch). It is also a `Stream`.
#[must_use = "a watch does nothing until you call `recv()`"]
pub struct Watch<V = Vec<u8>, K = Vec<u8>> {
    context: Context,
    listed: Result<Listed, Error>,
    reader: EntryReader<V, K>,
    steps: Steps<ListWatch>,
    /// Events that have come, and are not yet handed out.
    pending: VecDeque<Change>,
    /// The revision of the last of all that has come.
    position: Option<i64>,
    /// The keys at that revision.
    known: Known,
    has_failed: bool,
}

/// All that one revision changed among the watched keys.
#[derive(Clone)]
#[non_exhaustive]
pub struct Changes<V = Vec<u8>, K = Vec<u8>> {
    /// The revision.
    pub revision: Revision,
    /// Whether to forget what you knew. The events are then everything there is, in key order.
    pub reset: bool,
    /// The changes, in the order in which their transaction made them.
    pub events: Vec<Event<V, K>>,
}

/// One change of one key.
#[derive(Clone)]
#[non_exhaustive]
pub enum Event<V = Vec<u8>, K = Vec<u8>> {
    /// The key was put.
    Put(Entry<V, K>),
    /// This key was deleted, or its lease ended.
    Delete(K),
    /// The key was put, with a value that is not a `V`. Its earlier value is gone.
    Undecodable(Entry<Vec<u8>, K>, Error),
}

impl<V: fmt::Debug, K: EntryKey> fmt::Debug for Changes<V, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Changes")
            .field("revision", &self.revision)
            .field("reset", &self.reset)
            .field("events", &self.events)
            .finish()
    }
}

impl<V: fmt::Debug, K: EntryKey> fmt::Debug for Event<V, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Event::Put(entry) => f.debug_tuple("Put").field(entry).finish(),
            Event::Delete(key) => f.debug_tuple("Delete").field(&ShownKey(key)).finish(),
            Event::Undecodable(entry, error) => f
                .debug_tuple("Undecodable")
                .field(entry)
                .field(error)
                .finish(),
        }
    }
}

/// Does the work of `Store::watch`.
pub(crate) fn watch<L: Listing>(context: &Context, listing: Txn<L>) -> Watch<L::Value, L::Key> {
    Watch {
        context: context.clone(),
        listed: context.check_backend("`watch`").and(Listed::of(
            &listing,
            &context.namespace,
            "watch",
        )),
        reader: EntryReader::of::<L>(&listing, 0, &context.namespace),
        steps: Steps::Unstarted,
        pending: VecDeque::new(),
        position: None,
        known: Known::default(),
        has_failed: false,
    }
}

impl<V, K: EntryKey> Watch<V, K> {
    /// Starts with the first change after `revision`, and with no first `reset`.
    ///
    /// It still reads the keys at `revision` once, so that it can notice a restore from backup later.
    /// If etcd no longer has that history, or has not reached `revision`, the watch starts with a
    /// `reset` after all.
    ///
    /// ```
    /// use txn_runtime::{Error, Store, txn};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(txn_runtime::testing::MemoryKv::new());
    /// let handled = txn! { put "/log/1" = "old", revision }.commit(&store).await?;
    /// let missed = txn! { put "/log/2" = "new", revision }.commit(&store).await?;
    ///
    /// let mut watch = store.watch(txn! { get prefix "/log/" as String }).after(handled);
    /// let changes = watch.recv().await?;
    /// assert_eq!((changes.revision, changes.reset), (missed, false));
    /// # Ok(()) }
    /// ```
    pub fn after(self, revision: impl Into<Revision>) -> Self {
        let revision = revision.into().get();
        let listed = match revision {
            0.. => self.listed,
            _ => Err(invalid(format!(
                "a watch cannot start after revision {revision}, which is below zero"
            ))),
        };
        Watch {
            listed,
            steps: Steps::Unstarted,
            pending: VecDeque::new(),
            position: Some(revision),
            known: Known::default(),
            ..self
        }
    }

    /// The changes of the next revision that has any.
    ///
    /// # Errors
    /// If etcd has been out of reach for the store's deadline. Call it again to carry on with no
    /// gap. An error that will not pass, such as a missing permission, comes on every call.
    ///
    /// # Cancel safety
    /// Dropping the future loses nothing, so it can stand in a `select!` loop.
    pub async fn recv(&mut self) -> Result<Changes<V, K>, Error> {
        poll_fn(|cx| self.poll_recv(cx)).await
    }

    fn poll_recv(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<Changes<V, K>, Error>> {
        loop {
            if let Some(revision) = self.pending.front().map(Change::revision) {
                let count = self
                    .pending
                    .iter()
                    .take_while(|change| change.revision() == revision)
                    .count();
                let event = |change: Change| match change.is_delete {
                    true => self.reader.key(change.entry.key).map(Event::Delete),
                    false => put(&self.reader, change.entry),
                };
                let events: Vec<_> = self.pending.drain(..count).filter_map(event).collect();
                if events.is_empty() {
                    continue;
                }
                return Poll::Ready(Ok(Changes {
                    revision: revision.into(),
                    reset: false,
                    events,
                }));
            }
            let listed = self.listed.as_ref().map_err(Error::clone)?;
            let start = || {
                ListWatch::new(
                    self.context.clone(),
                    listed.clone(),
                    self.position,
                    AfterBreak::Resume(Arc::clone(&self.known)),
                )
            };
            let update = ready!(self.steps.poll(cx, start))?;
            self.position = Some(update.revision());
            match update {
                Update::Changes(changes) => {
                    if let Some(known) = &mut *locked(&self.known) {
                        known.apply(&changes);
                    }
                    self.pending = changes.into();
                }
                Update::Reset { revision, entries } => {
                    *locked(&self.known) = Some(Fingerprint::of(&entries, listed));
                    let events = entries
                        .into_iter()
                        .filter_map(|entry| put(&self.reader, entry))
                        .collect();
                    return Poll::Ready(Ok(Changes {
                        revision: revision.into(),
                        reset: true,
                        events,
                    }));
                }
            }
        }
    }
}

fn put<V, K: EntryKey>(reader: &EntryReader<V, K>, stored: KeyValue) -> Option<Event<V, K>> {
    let undecodable = |failed: Box<(_, _)>| Event::Undecodable(failed.0, failed.1);
    Some(reader.read(stored)?.map_or_else(undecodable, Event::Put))
}

impl<V, K: EntryKey> Stream for Watch<V, K> {
    type Item = Result<Changes<V, K>, Error>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        if this.has_failed {
            return Poll::Ready(None);
        }
        let item = ready!(this.poll_recv(cx));
        this.has_failed = is_last(&item);
        Poll::Ready(Some(item))
    }
}

impl<V, K> fmt::Debug for Watch<V, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").finish_non_exhaustive()
    }
}
