//! Keeps the consumers of many processes from all trying for the same job.
//!
//! Each draws a random *rank* below its *spread*. The rank says how far from the front it picks a job.
//! If fewer jobs are ready than its rank, it first holds back, and gives way to those of a lower rank.
//! The spread widens when a rival comes first, and narrows with each claim that succeeds. So a consumer
//! that is alone has a spread of 1: it takes the first job, at once.

use std::iter::{RepeatN, repeat_n};
use std::time::Duration;

/// The spread after a first loss. Several rivals are likelier than one.
const NARROWEST_AFTER_LOSS: usize = 64;
const WIDEST: usize = 1024;

/// A loss multiplies the spread by this, and a win halves it. So it settles where one try in three is lost.
const WIDENING: usize = 4;

/// How many ranks share a place in the backlog. This keeps the picks near the front.
const RANKS_PER_PLACE: usize = 4;

/// The bounds of one step of holding back, which should be long enough to hear of a rival's claim.
const SHORTEST_STEP: Duration = Duration::from_millis(20);
const LONGEST_STEP: Duration = Duration::from_millis(250);

pub(super) struct Contention {
    spread: usize,
    /// How long it took to learn how the latest try went.
    round_trip: Duration,
}

#[derive(Clone, Copy)]
pub(super) struct Rank(usize);

impl Rank {
    /// How many ready jobs to pass over.
    pub(super) fn offset(self) -> usize {
        self.0 / RANKS_PER_PLACE
    }

    /// Whether `ready` jobs are enough to try for one at once.
    pub(super) fn is_reached_by(self, ready: usize) -> bool {
        self.0 < ready
    }
}

impl Default for Contention {
    fn default() -> Contention {
        Contention {
            spread: 1,
            round_trip: Duration::ZERO,
        }
    }
}

impl Contention {
    pub(super) fn draw(&self) -> Rank {
        Rank(fastrand::usize(..self.spread))
    }

    /// The steps for which to hold back, while `ready` jobs are too few to reach `rank`.
    ///
    /// Each further step lets twice as many consumers try. So the first to try are few, however many
    /// there are, and nobody waits for more than ten steps.
    pub(super) fn hold_back(&self, Rank(rank): Rank, ready: usize) -> RepeatN<Duration> {
        let doublings = rank.checked_div(ready).and_then(usize::checked_ilog2);
        let step = (2 * self.round_trip).clamp(SHORTEST_STEP, LONGEST_STEP);
        repeat_n(
            step,
            doublings.map_or(0, |doublings| doublings as usize + 1),
        )
    }

    pub(super) fn note_round_trip(&mut self, took: Duration) {
        self.round_trip = took;
    }

    pub(super) fn note_win(&mut self) {
        self.spread = self.spread.div_ceil(2);
    }

    pub(super) fn note_loss(&mut self) {
        self.spread = (self.spread * WIDENING).clamp(NARROWEST_AFTER_LOSS, WIDEST);
    }
}
