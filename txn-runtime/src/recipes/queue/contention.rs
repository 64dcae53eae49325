//! Keeps the consumers of many processes from all trying for the same job.
//!
//! Each draws a random *rank* below its *spread*. The rank says how far from the front it picks a job.
//! If fewer jobs are ready than its rank, it first holds back, and gives way to those of a lower rank.
//! The spread widens when a rival comes first, and narrows with each claim that succeeds. So a consumer
//! that is alone has a spread of 1: it takes the first job, at once.
//!
//! Rivals may leave at any time, and order matters more than one request. So a consumer *scatters*,
//! or picks away from the front, only just after a loss. It stops as soon as it wins a job without
//! having heard of a rival's claim, or finds no job ready.

use std::iter::{RepeatN, repeat_n};
use std::time::Duration;

use tokio::time::Instant;

/// The spread after a first loss. Several rivals are likelier than one.
const NARROWEST_AFTER_LOSS: usize = 64;
const WIDEST: usize = 1024;

/// A loss multiplies the spread by this, and a win halves it. So it levels off where one try in three is lost.
const WIDENING: usize = 4;

/// How many ranks share a place in the backlog. This keeps the picks near the front.
const RANKS_PER_PLACE: usize = 4;

/// The longest that a consumer scatters after a loss.
const SCATTER_FOR: Duration = Duration::from_secs(1);

/// The bounds of one step of holding back, which should be long enough to hear of a rival's claim.
const SHORTEST_STEP: Duration = Duration::from_millis(20);
const LONGEST_STEP: Duration = Duration::from_millis(250);

pub(super) struct Contention {
    spread: usize,
    /// The time of the last loss, unless scattering has been stopped since.
    scatters_since: Option<Instant>,
    /// Whether a rival has claimed a job since our last win or loss.
    has_heard_rival: bool,
    /// How long it took to learn how the latest try went.
    round_trip: Duration,
}

#[derive(Clone, Copy)]
pub(super) struct Rank(usize);

impl Rank {
    /// Whether `ready` jobs are enough to try for one at once.
    pub(super) fn is_reached_by(self, ready: usize) -> bool {
        self.0 < ready
    }
}

impl Default for Contention {
    fn default() -> Contention {
        Contention {
            spread: 1,
            scatters_since: None,
            has_heard_rival: false,
            round_trip: Duration::ZERO,
        }
    }
}

impl Contention {
    /// Draws a rank, while `ready` jobs are to be had.
    pub(super) fn draw(&mut self, ready: usize) -> Rank {
        if ready == 0 {
            self.scatters_since = None;
        }
        Rank(fastrand::usize(..self.spread))
    }

    /// How many ready jobs to pass over.
    pub(super) fn offset(&self, Rank(rank): Rank) -> usize {
        match self.scatters_since {
            Some(loss) if loss.elapsed() < SCATTER_FOR => rank / RANKS_PER_PLACE,
            _ => 0,
        }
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

    pub(super) fn note_rival(&mut self) {
        self.has_heard_rival = true;
    }

    pub(super) fn note_win(&mut self) {
        if !std::mem::take(&mut self.has_heard_rival) {
            self.scatters_since = None;
        }
        self.spread = self.spread.div_ceil(2);
    }

    pub(super) fn note_loss(&mut self) {
        self.scatters_since = Some(Instant::now());
        self.has_heard_rival = false;
        self.spread = (self.spread * WIDENING).clamp(NARROWEST_AFTER_LOSS, WIDEST);
    }
}
