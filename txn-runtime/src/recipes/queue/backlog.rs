//! A local copy of a queue's keys, so that finding the oldest job costs no request.
//!
//! The copy only proposes a job. The claim's compares decide whether it is still to be had.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use txn_core::task::sync::Signal;

use crate::backend::driver::Change;
use crate::live::list_watch::Update;
use crate::live::replica::{Index, Stamp, View};
use crate::txn::ids::Revision;
use crate::txn::output::Entry;
use crate::wire::KeyValue;

/// How many older, claimed jobs a claim asks etcd about, in case one has just been released.
const LOOK_BACK: usize = 16;

type Id = Vec<u8>;

/// The full prefixes of a queue's two kinds of key.
#[derive(Clone)]
pub(super) struct Names {
    pub(super) jobs: Vec<u8>,
    claims: Vec<u8>,
}

impl Names {
    pub(super) fn under(prefix: &[u8]) -> Names {
        Names {
            jobs: [prefix, b"job/"].concat(),
            claims: [prefix, b"claim/"].concat(),
        }
    }

    pub(super) fn job(&self, id: &[u8]) -> Vec<u8> {
        [&self.jobs, id].concat()
    }

    pub(super) fn claim(&self, id: &[u8]) -> Vec<u8> {
        [&self.claims, id].concat()
    }
}

struct Known {
    created: i64,
    modrev: i64,
    /// The latest `modrev` at which a consumer of this queue has set out to claim it.
    tried: i64,
}

pub(super) struct Backlog {
    names: Names,
    jobs: HashMap<Id, Known>,
    claims: HashSet<Id>,
    /// Keys under the prefix that are neither.
    strays: HashSet<Vec<u8>>,
    /// The jobs that are worth a try, oldest first.
    ready: BTreeSet<(i64, Id)>,
    /// All the others.
    taken: BTreeSet<(i64, Id)>,
    /// Those of the others that this queue has released, each with the revision of that claim.
    released: BTreeMap<(i64, Id), i64>,
}

impl Backlog {
    pub(super) fn new(names: Names) -> Backlog {
        let (jobs, claims, strays, ready, taken, released) = Default::default();
        Backlog {
            names,
            jobs,
            claims,
            strays,
            ready,
            taken,
            released,
        }
    }

    pub(super) fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Notes that the claim on `job` that was made at `claimed` is gone. The watch may not have said so yet.
    pub(super) fn note_release(&mut self, job: &Entry, claimed: Revision) {
        self.forget_known_releases();
        if let Some(id) = job.key.strip_prefix(&self.names.jobs[..]) {
            self.released
                .insert((job.create_revision.get(), id.to_vec()), claimed.get());
        }
    }

    /// Forgets the releases that the watch has told of, and those of jobs that were claimed again.
    fn forget_known_releases(&mut self) {
        self.released.retain(|place, claimed| {
            let is_unclaimed = |job: &Known| job.modrev <= *claimed && job.tried < *claimed;
            self.taken.contains(place) && self.jobs.get(&place.1).is_some_and(is_unclaimed)
        });
    }

    /// Some of the jobs before `place` that the copy has as claimed, and that may be free, oldest first.
    fn claimed_ahead_of(&mut self, place: &(i64, Id)) -> Vec<Id> {
        self.forget_known_releases();
        let released = self
            .released
            .range(..place)
            .map(|(place, _)| place)
            .take(LOOK_BACK);
        let places: BTreeSet<_> = self
            .taken
            .range(..place)
            .take(LOOK_BACK)
            .chain(released)
            .collect();
        places.into_iter().map(|(_, id)| id.clone()).collect()
    }

    /// Changes what is known of the job `id`, and files it anew.
    fn change(&mut self, id: &[u8], change: impl FnOnce(&mut Self)) {
        if let Some(job) = self.jobs.get(id) {
            let place = (job.created, id.to_vec());
            self.ready.remove(&place);
            self.taken.remove(&place);
        }
        change(self);
        if let Some(job) = self.jobs.get(id) {
            let is_ready = job.modrev > job.tried && !self.claims.contains(id);
            if is_ready {
                &mut self.ready
            } else {
                &mut self.taken
            }
            .insert((job.created, id.to_vec()));
        }
    }

    fn set_tried(&mut self, id: &[u8], tried: impl FnOnce(i64) -> i64) {
        self.change(id, |backlog| {
            if let Some(job) = backlog.jobs.get_mut(id) {
                job.tried = tried(job.tried);
            }
        });
    }

    fn note(&mut self, Change { entry, is_delete }: Change) {
        let KeyValue {
            key,
            create_revision: created,
            mod_revision: modrev,
            ..
        } = entry;
        let mark = |set: &mut HashSet<Vec<u8>>, key: &[u8]| {
            if is_delete {
                set.remove(key)
            } else {
                set.insert(key.to_vec())
            }
        };
        if let Some(id) = key.strip_prefix(&self.names.jobs[..]) {
            self.change(id, |backlog| {
                let tried = backlog.jobs.remove(id).map_or(0, |job| job.tried);
                if !is_delete {
                    backlog.jobs.insert(
                        id.to_vec(),
                        Known {
                            created,
                            modrev,
                            tried,
                        },
                    );
                }
            });
        } else if let Some(id) = key.strip_prefix(&self.names.claims[..]) {
            self.change(id, |backlog| {
                mark(&mut backlog.claims, id);
            });
        } else {
            mark(&mut self.strays, &key);
        }
    }
}

impl Index for Backlog {
    fn apply(view: &Signal<View<Self>>, update: Update, stamp: Stamp) {
        view.update(|view| {
            view.advance(stamp);
            let backlog = &mut view.index;
            match update {
                Update::Reset { entries, .. } => {
                    *backlog = Backlog::new(backlog.names.clone());
                    entries.into_iter().for_each(|entry| {
                        backlog.note(Change {
                            entry,
                            is_delete: false,
                        })
                    });
                }
                Update::Changes(changes) => {
                    changes.into_iter().for_each(|change| backlog.note(change))
                }
            }
        });
    }

    fn keys(&self) -> usize {
        self.jobs.len() + self.claims.len() + self.strays.len()
    }
}

/// A job that one consumer is about to claim. The others of this process meanwhile pass it over.
pub(super) struct Pick<'a> {
    backlog: &'a Signal<View<Backlog>>,
    pub(super) id: Id,
    pub(super) modrev: i64,
    /// Some older jobs that the copy has as claimed.
    pub(super) claimed_ahead: Vec<Id>,
    /// Whether etcd has answered. If not, dropping this lets another consumer try.
    pub(super) is_spent: bool,
}

impl<'a> Pick<'a> {
    pub(super) fn oldest(backlog: &'a Signal<View<Backlog>>) -> Option<Pick<'a>> {
        let known = &mut backlog.lock().index;
        let place = known.ready.first()?.clone();
        let claimed_ahead = known.claimed_ahead_of(&place);
        let (modrev, id) = (known.jobs.get(&place.1)?.modrev, place.1);
        known.set_tried(&id, |_| modrev);
        Some(Pick {
            backlog,
            id,
            modrev,
            claimed_ahead,
            is_spent: false,
        })
    }

    /// The job `id`, which etcd has shown unclaimed at `modrev`, unless another has picked it so.
    pub(super) fn at(
        backlog: &'a Signal<View<Backlog>>,
        id: &[u8],
        modrev: i64,
    ) -> Option<Pick<'a>> {
        let known = &mut backlog.lock().index;
        known.jobs.get(id).filter(|job| job.tried < modrev)?;
        known.set_tried(id, |_| modrev);
        Some(Pick {
            backlog,
            id: id.to_vec(),
            modrev,
            claimed_ahead: Vec::new(),
            is_spent: false,
        })
    }
}

impl Drop for Pick<'_> {
    fn drop(&mut self) {
        if !self.is_spent {
            let untry = |tried| {
                if tried == self.modrev {
                    tried - 1
                } else {
                    tried
                }
            };
            self.backlog
                .update(|view| view.index.set_tried(&self.id, untry));
        }
    }
}
