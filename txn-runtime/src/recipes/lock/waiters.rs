//! A store's waiters in one line, and the replica of the line (`copy` in the code) that tells
//! when to ask etcd about them.
//!
//! The waiters share the replica, and so one watch. Each Tokio runtime has its own, since another
//! runtime may be idle. A replica can be behind or wrong, so it is only a hint. When it shows that some
//! waiters are admitted, or that their keys have gone, one read asks etcd about them all.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use tokio::sync::oneshot;
use txn_core::error::Error;
use txn_core::retry::pause_after_failure;
use txn_core::task::runtimes::PerRuntime;
use txn_core::task::sync::Signal;

use super::line::{Ahead, Head, Line, Place, Rule, Standing};
use crate::context::Context;
use crate::live::list_watch::Update;
use crate::live::listing::Listed;
use crate::live::replica::{Index, Replica, Stamp, View};
use crate::watch::Priority;

/// The lines that a store's callers are in, by prefix.
#[derive(Default)]
pub(crate) struct Lines {
    copies: PerRuntime<Vec<u8>, Replica<Entries>>,
    joins: PerRuntime<Vec<u8>, ()>,
}

impl Lines {
    /// What every join of `line` holds while it is under way, so its strong count is their number.
    pub(super) fn joins(&self, line: &Line) -> Arc<()> {
        self.joins
            .get_or_make(line.prefix.clone(), |()| true, Arc::default)
    }

    /// The replica of `line`, if anyone is using one.
    pub(super) fn copy_in_use(&self, line: &Line) -> Option<Arc<Replica<Entries>>> {
        self.copies.get(line.prefix.clone())
    }

    /// The replica of `line`.
    pub(super) fn copy(&self, context: &Context, line: &Line) -> Arc<Replica<Entries>> {
        let new = || {
            let entries = Entries::new(context.clone(), line.clone());
            Arc::new(Replica::new(
                context.clone(),
                Listed::keys_under(&line.prefix),
                entries,
            ))
        };
        let is_usable = |copy: &Replica<Entries>| !copy.view().lock().index.is_discarded;
        self.copies.get_or_make(line.prefix.clone(), is_usable, new)
    }
}

struct Waiter {
    rule: Rule,
    tell: oneshot::Sender<Result<Standing, Error>>,
}

/// Waiters that etcd is about to be asked about. If this is dropped, they go back to waiting.
pub(super) struct Candidates(BTreeMap<Place, Waiter>);

impl Candidates {
    /// Tells each where it stands in what etcd has shown.
    pub(super) fn answer(self, head: Result<&Head, &Error>) {
        for (place, Waiter { rule, tell }) in self.0 {
            let standing = head.map(|head| head.standing(&place, rule));
            let _ = tell.send(standing.map_err(Error::clone));
        }
    }

    /// Reads the line and answers them. It retries through any outage, while one of them still waits.
    async fn ask(self, context: Context, line: Line) {
        let last = self.0.last_key_value().map_or(0, |(place, _)| place.0);
        while self.0.values().any(|waiter| !waiter.tell.is_closed()) {
            let (asker, question) = (context.clone(), line.read_up_to(last));
            let read = async move { asker.call().read(question).await };
            match context.in_turn(Priority::Claims, read).await {
                Err(error) if error.is_transient() => pause_after_failure().await,
                reply => return self.answer(reply.map(|page| line.head(page)).as_ref()),
            }
        }
    }
}

/// A replica of a line, and this store's waiters in it.
pub(super) struct Entries {
    context: Context,
    line: Line,
    /// Each entry, and whether it is known to have a lease.
    places: BTreeMap<Place, bool>,
    /// The revision that created each key under the prefix. The event of a delete does not carry it.
    created: HashMap<Vec<u8>, i64>,
    /// The line as a release last read it from etcd, less what this store has deleted since. Watch
    /// events do not change it. New keys join at the back, so all that is ahead of these is among them.
    shown: BTreeSet<Place>,
    waiters: BTreeMap<Place, Waiter>,
    /// Waiters whose join the replica has not reached yet. Once it has, a missing key may have gone.
    unseen: Vec<Place>,
    /// The most permits that any waiter has asked for. No entry further back can be admitted.
    most_permits: usize,
    is_discarded: bool,
}

impl Entries {
    fn new(context: Context, line: Line) -> Entries {
        Entries {
            context,
            line,
            places: BTreeMap::new(),
            created: HashMap::new(),
            shown: BTreeSet::new(),
            waiters: BTreeMap::new(),
            unseen: Vec::new(),
            most_permits: 1,
            is_discarded: false,
        }
    }

    /// Adds a waiter. The replica is at `revision`. If the channel closes, call this again.
    pub(super) fn wait(
        &mut self,
        place: Place,
        rule: Rule,
        revision: i64,
    ) -> oneshot::Receiver<Result<Standing, Error>> {
        let (tell, answer) = oneshot::channel();
        if let Rule::Permits(permits) = rule {
            self.most_permits = self.most_permits.max(permits);
        }
        if !self.is_discarded {
            self.unseen.push(place.clone());
            self.waiters.insert(place, Waiter { rule, tell });
            self.ask_about_due(revision, Vec::new());
        }
        answer
    }

    /// Gives the replica up, because etcd has contradicted it. Its waiters move to a new one.
    pub(super) fn discard(&mut self) {
        self.is_discarded = true;
        self.waiters.clear();
    }

    /// Takes out the waiters that seem to be admitted once the entry at `leaving` has gone.
    pub(super) fn take_next_after(&mut self, leaving: &Place) -> Option<Candidates> {
        self.take(self.admitted(Some(leaving)))
    }

    /// The key of a lone candidate, if etcd has shown that nothing but `leaving` is in its way.
    /// Reading the line makes etcd load all of it, so this saves a long line from doing that each time.
    pub(super) fn cleared_key(&self, next: &Candidates, leaving: &Place) -> Option<Vec<u8>> {
        let (place, waiter) = next.0.first_key_value().filter(|_| next.0.len() == 1)?;
        let others = self
            .shown
            .range::<Place, _>(..place)
            .filter(|other| *other != leaving);
        let ahead = others.fold(Ahead::default(), |ahead, (_, key)| ahead.with(key));
        (self.shown.contains(place) && waiter.rule.admits(ahead)).then(|| place.1.clone())
    }

    /// Keeps the whole line, as etcd has just shown it.
    pub(super) fn note_shown(&mut self, line: &Head) {
        self.shown = line.places().cloned().collect();
    }

    /// Drops an entry that this store has deleted. The next holder may leave before the event comes.
    pub(super) fn forget(&mut self, place: &Place) {
        self.places.remove(place);
        self.shown.remove(place);
    }

    /// The oldest entry, if it may have no lease.
    pub(super) fn unleased_head(&self) -> Option<Place> {
        self.places
            .first_key_value()
            .filter(|(_, is_leased)| !**is_leased)
            .map(|(place, _)| place.clone())
    }

    /// The waiters that the replica admits, if the entry at `without` is left out.
    fn admitted(&self, without: Option<&Place>) -> Vec<Place> {
        let (mut ahead, mut admitted) = (Ahead::default(), Vec::new());
        for place in self.places.keys().filter(|place| Some(*place) != without) {
            if self.waiters.is_empty() || ahead.shuts_out_all(self.most_permits) {
                break;
            }
            let waiter = self.waiters.get(place);
            if waiter.is_some_and(|waiter| waiter.rule.admits(ahead)) {
                admitted.push(place.clone());
            }
            ahead = ahead.with(&place.1);
        }
        admitted
    }

    fn take(&mut self, places: Vec<Place>) -> Option<Candidates> {
        let waiters: BTreeMap<_, _> = places
            .iter()
            .filter_map(|place| self.waiters.remove_entry(place))
            .collect();
        (!waiters.is_empty()).then_some(Candidates(waiters))
    }

    /// Asks etcd about the waiters in `due`, those that the replica admits, and those whose keys it
    /// should have by `revision` but does not.
    pub(super) fn ask_about_due(&mut self, revision: i64, mut due: Vec<Place>) {
        let reached = self
            .unseen
            .extract_if(.., |(created, _)| *created <= revision);
        due.extend(reached.filter(|place| !self.places.contains_key(place)));
        due.extend(self.admitted(None));
        if let Some(candidates) = self.take(due) {
            tokio::spawn(candidates.ask(self.context.clone(), self.line.clone()));
        }
    }

    fn put(&mut self, key: Vec<u8>, created: i64, lease: i64) {
        if self.line.has(&key) {
            self.places.insert((created, key.clone()), lease != 0);
        }
        self.created.insert(key, created);
    }
}

impl Index for Entries {
    fn apply(view: &Signal<View<Self>>, update: Update, stamp: Stamp) {
        view.update(|view| {
            view.advance(stamp);
            let (entries, mut missing) = (&mut view.index, Vec::new());
            match update {
                Update::Reset { entries: all, .. } => {
                    entries.places.clear();
                    entries.created.clear();
                    // A restore from backup can bring entries back.
                    entries.shown.clear();
                    for entry in all {
                        entries.put(entry.key, entry.create_revision, entry.lease);
                    }
                    // After a restore from backup, a waiter's revision may lie in the future.
                    entries.unseen.clear();
                    missing.extend(entries.waiters.keys().cloned());
                    missing.retain(|place| !entries.places.contains_key(place));
                }
                Update::Changes(changes) => {
                    for change in changes {
                        let key = change.entry.key;
                        if !change.is_delete {
                            entries.put(key, change.entry.create_revision, change.entry.lease);
                        } else if let Some(created) = entries.created.remove(&key) {
                            let place = (created, key);
                            entries.places.remove(&place);
                            missing.push(place);
                        }
                    }
                }
            }
            entries.ask_about_due(view.revision, missing);
        });
    }

    fn keys(&self) -> usize {
        self.created.len()
    }

    fn fail(&mut self, error: &Error) {
        for waiter in std::mem::take(&mut self.waiters).into_values() {
            let _ = waiter.tell.send(Err(error.clone()));
        }
    }
}
