//! A local copy of a queue's keys, so that finding a ready job costs no request. It does no I/O.
//!
//! The copy only proposes jobs. The compares of a claim decide whether they are still to be had.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use tokio::time::Instant;
use txn_core::retry::after;
use txn_core::task::sync::Signal;

use super::contention::{Contention, Rank};
use super::format::{Kind, Layout, Name, position_of, priority_of};
use crate::backend::driver::Change;
use crate::live::list_watch::Update;
use crate::live::replica::{Index, Stamp, View};
use crate::wire::KeyValue;

/// How long a job that this queue has released is left to others.
const REST: Duration = Duration::from_secs(1);

/// The most jobs in one claim. With the ops that each nests, they fit etcd's default of 128.
const MAX_PICKS: usize = 64;

/// The most jobs whose leftover keys one claim removes.
const MAX_ORPHANS: usize = 16;

/// A claim takes no further name past this many bytes. Each is in its request a dozen times.
const MAX_NAME_BYTES: usize = 32 << 10;

/// The `modrev`s of a job's key and of its claim key, or 0. A claim is guarded by them.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Modrevs {
    pub(super) job: i64,
    pub(super) claim: i64,
}

/// A job that is worth a try.
#[derive(Clone)]
pub(super) struct Candidate {
    pub(super) name: Name,
    pub(super) modrevs: Modrevs,
    pub(super) was_claimed_before: bool,
    /// The length of a delay that has passed, although its keys are still there.
    pub(super) delay_millis: Option<u64>,
}

/// Keys whose job is gone. A worker of 0.1 leaves a job's history behind, as does a delete by hand.
pub(super) struct Orphan {
    pub(super) name: Name,
    pub(super) delay_millis: Option<u64>,
}

/// What the copy has heard of a job since it was picked.
#[derive(Clone, Copy)]
pub(super) enum Heard {
    Claimed,
    /// It was cancelled, say, or its delay's lease has ended.
    Changed,
}

/// The order in which jobs are served.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    priority: Reverse<i8>,
    created: i64,
    position: [u8; 4],
    name: Name,
}

#[derive(Clone, Copy)]
struct Delay {
    millis: u64,
    modrev: i64,
    lease: i64,
    /// When it has passed, counted from when we first saw it.
    due: Instant,
}

/// What the copy knows of one job, or of the keys that it has left behind.
#[derive(Default)]
struct Known {
    modrevs: Modrevs,
    /// The job key's `createrev`.
    created: i64,
    /// The job key's `version`, which is one more than the number of its claims.
    version: i64,
    delay: Option<Delay>,
    has_failed_key: bool,
    has_returned_key: bool,
    /// etcd has answered a try at these `modrev`s, so another is of no use.
    tried: Option<Modrevs>,
    /// Until when it is left to others, because this queue has released it.
    rests_until: Option<Instant>,
    filed: Filed,
}

/// Which of the backlog's sets a name is in.
#[derive(Clone, Copy, Default)]
enum Filed {
    /// None: it is claimed, or a try is under way.
    #[default]
    Nowhere,
    Ready,
    Delayed(Instant),
    Resting(Instant),
    Orphaned,
}

impl Known {
    fn place(&self, name: &Name) -> Place {
        Place {
            priority: Reverse(priority_of(name)),
            created: self.created,
            position: position_of(name),
            name: Name::clone(name),
        }
    }

    fn has_keys(&self) -> bool {
        self.modrevs != Modrevs::default()
            || self.delay.is_some()
            || self.has_failed_key
            || self.has_returned_key
    }

    /// Whether etcd has answered a try of ours for the job as it stands.
    fn was_tried(&self) -> bool {
        self.tried == Some(self.modrevs)
    }

    /// Which set the job belongs in at `now`.
    fn file_at(&self, now: Instant) -> Filed {
        if self.modrevs.job == 0 {
            return Filed::Orphaned;
        }
        if self.was_tried() {
            return Filed::Nowhere;
        }
        if self.modrevs.claim != 0 {
            match self
                .delay
                .filter(|delay| delay.modrev == self.modrevs.claim)
            {
                Some(delay) if delay.due > now => return Filed::Delayed(delay.due),
                Some(_) => {}
                None => return Filed::Nowhere,
            }
        }
        match self.rests_until {
            Some(end) if end > now => Filed::Resting(end),
            _ => Filed::Ready,
        }
    }
}

pub(super) struct Backlog {
    layout: Layout,
    known: HashMap<Name, Known>,
    ready: BTreeSet<Place>,
    resting: BTreeSet<Place>,
    /// When each delayed or resting job becomes ready.
    timers: BTreeSet<(Instant, Name)>,
    orphans: BTreeSet<Name>,
    /// The jobs that a consumer of this queue is trying for. The others pass them over.
    picked: BTreeMap<Name, Option<Heard>>,
    keys: usize,
    /// How often the keys have been listed.
    listings: u64,
    pub(super) contention: Contention,
}

impl Backlog {
    pub(super) fn new(layout: Layout) -> Backlog {
        Backlog {
            layout,
            known: HashMap::new(),
            ready: BTreeSet::new(),
            resting: BTreeSet::new(),
            timers: BTreeSet::new(),
            orphans: BTreeSet::new(),
            picked: BTreeMap::new(),
            keys: 0,
            listings: 0,
            contention: Contention::default(),
        }
    }

    pub(super) fn listings(&self) -> u64 {
        self.listings
    }

    pub(super) fn ready_count(&self) -> usize {
        self.ready.len()
    }

    pub(super) fn draw_rank(&mut self) -> Rank {
        self.contention.draw(self.ready.len())
    }

    pub(super) fn first_ready(&self) -> Option<Name> {
        self.ready.first().map(|place| Name::clone(&place.name))
    }

    pub(super) fn is_ready(&self, name: &[u8]) -> bool {
        matches!(self.known.get(name), Some(known) if matches!(known.filed, Filed::Ready))
    }

    /// Whether the claim that was made at `revision` is the job's present state.
    pub(super) fn shows_claim(&self, name: &[u8], revision: i64) -> bool {
        let claimed = Modrevs {
            job: revision,
            claim: revision,
        };
        matches!(self.known.get(name), Some(known) if known.modrevs == claimed)
    }

    /// Makes the jobs ready whose time has come, and says when the next one's does.
    pub(super) fn run_timers(&mut self) -> Option<Instant> {
        let now = Instant::now();
        loop {
            let (due, name) = self.timers.first()?.clone();
            if due > now {
                return Some(due);
            }
            self.change(&name, |_| {});
        }
    }

    /// Reserves up to `limit` ready jobs for one consumer to try for. End each try with [`unpick`](Self::unpick).
    pub(super) fn pick(&mut self, rank: Rank, limit: usize) -> Vec<Candidate> {
        let offset = self.contention.offset(rank);
        let offset = offset.checked_rem(self.ready.len()).unwrap_or(0);
        let names = self.ready.iter().skip(offset).map(|place| &place.name);
        let names = fitting(names, limit.min(MAX_PICKS));
        names.into_iter().map(|name| self.pick_one(name)).collect()
    }

    /// Like [`pick`](Self::pick), for the first job that this queue has just released.
    pub(super) fn pick_resting(&mut self) -> Option<Candidate> {
        let name = Name::clone(&self.resting.first()?.name);
        Some(self.pick_one(name))
    }

    fn pick_one(&mut self, name: Name) -> Candidate {
        self.picked.insert(Name::clone(&name), None);
        self.change(&name, |known| Candidate {
            name: Name::clone(&name),
            modrevs: known.modrevs,
            was_claimed_before: known.version > 1,
            delay_millis: known.delay.map(|delay| delay.millis),
        })
    }

    pub(super) fn heard_of(&self, picked: &Candidate) -> Option<Heard> {
        *self.picked.get(&picked.name)?
    }

    /// Ends a try. Unless etcd has answered it, the job is worth another.
    pub(super) fn unpick(&mut self, picked: &Candidate, is_answered: bool) {
        self.picked.remove(&picked.name);
        self.change(&picked.name, |known| {
            known.tried = is_answered.then_some(picked.modrevs);
        });
    }

    /// Leaves a job that this queue releases to others for a moment.
    pub(super) fn rest(&mut self, name: &Name) {
        self.change(name, |known| known.rests_until = Some(after(REST)));
    }

    /// Some orphans to remove. Each is offered once, until its keys change or are listed again.
    pub(super) fn take_orphans(&mut self) -> Vec<Orphan> {
        let names = fitting(self.orphans.iter(), MAX_ORPHANS);
        let orphan = |name: Name| {
            self.orphans.remove(&name);
            let delay = self.known.get(&name).and_then(|known| known.delay);
            Orphan {
                name,
                delay_millis: delay.map(|delay| delay.millis),
            }
        };
        names.into_iter().map(orphan).collect()
    }

    /// Changes what is known of a job, and files it anew.
    fn change<R>(&mut self, name: &Name, change: impl FnOnce(&mut Known) -> R) -> R {
        let (name, mut known) = self
            .known
            .remove_entry(name)
            .unwrap_or_else(|| (Name::clone(name), Known::default()));
        self.set_filed(&name, &known, false);
        let result = change(&mut known);
        if known.has_keys() {
            known.filed = if self.picked.contains_key(&name) {
                Filed::Nowhere
            } else {
                known.file_at(Instant::now())
            };
            self.set_filed(&name, &known, true);
            self.known.insert(name, known);
        }
        result
    }

    /// Adds a job to the sets that `known.filed` names, or takes it out of them.
    fn set_filed(&mut self, name: &Name, known: &Known, is_in: bool) {
        fn set<T: Ord>(set: &mut BTreeSet<T>, member: T, is_in: bool) {
            if is_in {
                set.insert(member);
            } else {
                set.remove(&member);
            }
        }
        match known.filed {
            Filed::Nowhere => {}
            Filed::Ready => set(&mut self.ready, known.place(name), is_in),
            Filed::Delayed(due) => set(&mut self.timers, (due, Name::clone(name)), is_in),
            Filed::Resting(end) => {
                set(&mut self.timers, (end, Name::clone(name)), is_in);
                set(&mut self.resting, known.place(name), is_in);
            }
            Filed::Orphaned => set(&mut self.orphans, Name::clone(name), is_in),
        }
    }

    /// Notes that a key was put, or that it was deleted.
    fn note(&mut self, entry: &KeyValue, exists: bool) {
        let Some(key) = self.layout.parse(&entry.key) else {
            return;
        };
        let modrev = if exists { entry.mod_revision } else { 0 };
        self.change(&key.name.into(), |known| match key.kind {
            Kind::Job => {
                known.modrevs.job = modrev;
                known.created = entry.create_revision;
                known.version = entry.version;
            }
            Kind::Claim => known.modrevs.claim = modrev,
            Kind::Delay if exists => {
                known.delay = Some(Delay {
                    millis: key.millis,
                    modrev,
                    lease: entry.lease,
                    due: after(Duration::from_millis(key.millis)),
                });
            }
            Kind::Delay => known.delay = known.delay.filter(|delay| delay.millis != key.millis),
            Kind::Failed => known.has_failed_key = exists,
            Kind::Returned => known.has_returned_key = exists,
            Kind::Dead => {}
        });
    }

    fn note_change(&mut self, Change { entry, is_delete }: &Change) {
        self.keys += usize::from(!is_delete && entry.version == 1);
        self.keys = self.keys.saturating_sub(usize::from(*is_delete));
        if let Some(key) = self.layout.parse(&entry.key) {
            // Only a claim puts a job key that is already there.
            let is_claim = key.kind == Kind::Job && !is_delete && entry.version > 1;
            if let Some(heard) = self.picked.get_mut(key.name) {
                if is_claim {
                    *heard = Some(Heard::Claimed);
                }
                heard.get_or_insert(Heard::Changed);
            } else if is_claim && !self.known.get(key.name).is_some_and(Known::was_tried) {
                self.contention.note_rival();
            }
        }
        self.note(entry, !is_delete);
    }

    /// Starts again from a list of the keys. Delays and rests go on counting.
    fn reset(&mut self, entries: &[KeyValue]) {
        let old = std::mem::replace(self, Backlog::new(self.layout.clone()));
        self.picked = old.picked;
        self.contention = old.contention;
        self.listings = old.listings + 1;
        self.keys = entries.len();
        for entry in entries {
            self.note(entry, true);
        }
        // After a restore, another delay can have the same `modrev`, so the lease must match too.
        let identity = |delay: Delay| (delay.millis, delay.modrev, delay.lease);
        for (name, before) in old.known {
            if before.delay.is_some() || before.rests_until.is_some() {
                self.change(&name, |known| {
                    known.rests_until = before.rests_until;
                    if known.delay.map(identity) == before.delay.map(identity) {
                        known.delay = before.delay;
                    }
                });
            }
        }
    }
}

/// The first of `names` that fit one request.
fn fitting<'a>(names: impl Iterator<Item = &'a Name>, limit: usize) -> Vec<Name> {
    let mut bytes = 0;
    let has_room = |name: &&Name| {
        let has_room = bytes < MAX_NAME_BYTES;
        bytes += name.len();
        has_room
    };
    names.take(limit).take_while(has_room).cloned().collect()
}

impl Index for Backlog {
    fn apply(view: &Signal<View<Self>>, update: Update, stamp: Stamp) {
        view.update(|view| {
            view.advance(stamp);
            match update {
                Update::Reset { entries, .. } => view.index.reset(&entries),
                Update::Changes(changes) => {
                    for change in &changes {
                        view.index.note_change(change);
                    }
                }
            }
        });
    }

    fn keys(&self) -> usize {
        self.keys
    }
}
