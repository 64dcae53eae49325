//! The line of a lock, a semaphore or an election: the keys directly under `name/`, oldest first.
//!
//! A store's waiters in one line share a local copy of it, and so one watch. A change wakes only those
//! that it admits. Each runtime has a copy of its own, which is never fed by one that may be idle.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::common::error::Error;
use crate::common::key::AsKey;
use crate::common::sync::Signal;
use crate::kv::Namespace;
use crate::live::feed::{AfterBreak, Update};
use crate::live::listing::Listed;
use crate::live::mirror::{Digest, Mirror, Stamp, View};
use crate::store::Store;

/// How many keys to read in the hope that they are the whole line.
pub(super) const FEW: usize = 16;

/// How a reader's key ends. Any other key excludes readers.
pub(super) const SHARED_SUFFIX: &str = "-shared";

/// How soon after our own release its event must come, to show that the copy is current.
const FRESH: Duration = Duration::from_millis(100);

/// The keys of one name.
#[derive(Clone)]
pub(super) struct Line {
    /// A full key.
    pub(super) prefix: Vec<u8>,
}

/// When an entry is admitted.
#[derive(Clone, Copy)]
pub(super) enum Rule {
    /// A lock or an election: once nobody is ahead.
    Exclusive,
    /// A reader: once only readers are ahead.
    Shared,
    /// A semaphore: once fewer than this many are ahead.
    Permits(usize),
}

/// The entries ahead of some place in a line.
#[derive(Clone, Copy, Default)]
pub(super) struct Ahead {
    entries: usize,
    has_writer: bool,
}

impl Ahead {
    pub(super) fn with(self, key: &[u8]) -> Ahead {
        Ahead {
            entries: self.entries + 1,
            has_writer: self.has_writer || !key.ends_with(SHARED_SUFFIX.as_bytes()),
        }
    }
}

impl Rule {
    pub(super) fn admits(self, ahead: Ahead) -> bool {
        match self {
            Rule::Exclusive => ahead.entries == 0,
            Rule::Shared => !ahead.has_writer,
            Rule::Permits(permits) => ahead.entries < permits,
        }
    }
}

impl Line {
    pub(super) fn named(namespace: &Namespace, name: &impl AsKey) -> Result<Line, Error> {
        Ok(Line {
            prefix: namespace.full_name(name, "the name of a lock or an election", b"/")?,
        })
    }

    /// Whether `key` is an entry. Deeper keys belong to other names.
    pub(super) fn has(&self, key: &[u8]) -> bool {
        key.strip_prefix(self.prefix.as_slice())
            .is_some_and(|rest| !rest.contains(&b'/'))
    }

    /// The store's copy of this line, if anyone is using one.
    pub(super) fn copy_in_use(&self, store: &Store) -> Option<Arc<Mirror<Entries>>> {
        let here = Handle::try_current().ok()?.id();
        store
            .core
            .shared
            .lines
            .get(&(here, self.prefix.clone()))?
            .downcast()
            .ok()
    }

    /// The store's copy of this line.
    pub(super) fn copy(&self, store: &Store) -> Arc<Mirror<Entries>> {
        let new = || {
            Arc::new(Mirror::new(
                store.clone(),
                Listed::keys_under(&self.prefix),
                Entries::new(self.clone()),
            ))
        };
        let shared = store.core.shared.lines.get_or_make(
            (Handle::current().id(), self.prefix.clone()),
            |_| true,
            || new() as Arc<dyn Any + Send + Sync>,
        );
        shared.downcast().unwrap_or_else(|_| new())
    }
}

/// An entry's place in its line: the revision that created it, and its key.
pub(super) type Place = (i64, Vec<u8>);

/// What a waiter is told.
pub(super) enum Verdict {
    /// By a copy that may be behind, so the waiter's own key may have gone since.
    Admitted,
    /// By a release that this store has only just made.
    HandedOver,
    /// The copy lacks the waiter's key. After a reset, that may only be because the key is newer.
    Missing,
    Failed(Error),
}

/// A local copy of a line, and this store's waiters in it.
pub(super) struct Entries {
    line: Line,
    /// Each entry, and whether it is known to have a lease.
    places: BTreeMap<Place, bool>,
    created: HashMap<Vec<u8>, i64>,
    waiters: BTreeMap<Place, (Rule, oneshot::Sender<Verdict>)>,
    /// The waiters whose entries the copy has yet to reach, or to be found without.
    unseen: Vec<Place>,
    /// The most permits that any waiter has asked for. No entry further back can be admitted.
    most_permits: usize,
    /// The key that this store last set out to release, and when.
    releasing: Option<(Vec<u8>, Instant)>,
}

impl Entries {
    fn new(line: Line) -> Entries {
        let (places, created, waiters, unseen) = Default::default();
        Entries {
            line,
            places,
            created,
            waiters,
            unseen,
            most_permits: 1,
            releasing: None,
        }
    }

    /// Adds a waiter. The copy is at `revision`.
    pub(super) fn wait(
        &mut self,
        place: Place,
        rule: Rule,
        revision: i64,
    ) -> oneshot::Receiver<Verdict> {
        let (tell, verdict) = oneshot::channel();
        if let Rule::Permits(permits) = rule {
            self.most_permits = self.most_permits.max(permits);
        }
        self.unseen.push(place.clone());
        self.waiters.insert(place, (rule, tell));
        self.tell_waiters(revision, || Verdict::Admitted);
        verdict
    }

    pub(super) fn note_release(&mut self, key: &[u8]) {
        self.releasing = Some((key.to_vec(), Instant::now()));
    }

    /// The oldest entry, if it may have no lease.
    pub(super) fn unleased_head(&self) -> Option<Place> {
        self.places
            .first_key_value()
            .filter(|(_, is_leased)| !**is_leased)
            .map(|(place, _)| place.clone())
    }

    fn tell(&mut self, place: &Place, verdict: Verdict) {
        if let Some((_, waiter)) = self.waiters.remove(place) {
            let _ = waiter.send(verdict);
        }
    }

    fn tell_waiters(&mut self, revision: i64, admitted: impl Fn() -> Verdict) {
        for place in self
            .unseen
            .extract_if(.., |(created, _)| *created <= revision)
            .collect::<Vec<_>>()
        {
            if !self.places.contains_key(&place) {
                self.tell(&place, Verdict::Missing);
            }
        }
        let mut ahead = Ahead::default();
        for place in self.places.keys() {
            if self.waiters.is_empty() || ahead.has_writer && ahead.entries >= self.most_permits {
                break;
            }
            if self
                .waiters
                .get(place)
                .is_some_and(|(rule, _)| rule.admits(ahead))
                && let Some((_, waiter)) = self.waiters.remove(place)
            {
                let _ = waiter.send(admitted());
            }
            ahead = ahead.with(&place.1);
        }
    }

    fn put(&mut self, key: Vec<u8>, created: i64, lease: i64) {
        if self.line.has(&key) {
            self.places.insert((created, key.clone()), lease != 0);
        }
        self.created.insert(key, created);
    }
}

impl Digest for Entries {
    /// A copy that missed a restore from backup could lack an entry, and admit the waiter behind it.
    const AFTER_BREAK: AfterBreak = AfterBreak::ListAgain;

    fn apply(view: &Signal<View<Self>>, update: Update, stamp: Stamp) {
        view.update(|view| {
            view.advance(stamp);
            let (entries, mut is_fresh) = (&mut view.digest, false);
            match update {
                Update::Reset { entries: all, .. } => {
                    entries.places.clear();
                    entries.created.clear();
                    all.into_iter().for_each(|entry| {
                        entries.put(entry.key, entry.create_revision, entry.lease)
                    });
                    // After a restore from backup, a waiter's revision may lie in the future.
                    entries.unseen.clear();
                    for place in entries
                        .waiters
                        .keys()
                        .filter(|place| !entries.places.contains_key(*place))
                        .cloned()
                        .collect::<Vec<_>>()
                    {
                        entries.tell(&place, Verdict::Missing);
                    }
                }
                Update::Changes(changes) => {
                    for change in changes {
                        let key = change.entry.key;
                        if !change.is_delete {
                            entries.put(key, change.entry.create_revision, change.entry.lease);
                        } else if let Some(created) = entries.created.remove(&key) {
                            is_fresh |= entries.releasing.as_ref().is_some_and(|(released, at)| {
                                *released == key && at.elapsed() < FRESH
                            });
                            entries.places.remove(&(created, key.clone()));
                            entries.tell(&(created, key), Verdict::Missing);
                        }
                    }
                }
            }
            entries.tell_waiters(view.revision, || {
                if is_fresh {
                    Verdict::HandedOver
                } else {
                    Verdict::Admitted
                }
            });
        });
    }

    fn keys(&self) -> usize {
        self.created.len()
    }

    fn fail(&mut self, error: &Error) {
        for (_, waiter) in std::mem::take(&mut self.waiters).into_values() {
            let _ = waiter.send(Verdict::Failed(error.clone()));
        }
    }
}
