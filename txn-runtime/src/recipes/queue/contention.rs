//! Keeps the consumers of many processes from all trying for the same job.
//!
//! Each draws an offset below its *spread*, and tries for the job that far from the front. If fewer
//! jobs are ready, it first holds back, and gives way to whoever drew a smaller offset. The spread
//! widens when a rival comes first, and narrows with each claim that succeeds. So a consumer that is
//! alone has a spread of 1: it takes the first job, at once.

use std::time::Duration;

/// The spread after a first loss. Several rivals are likelier than one.
const NARROWEST_AFTER_LOSS: usize = 16;
const WIDEST: usize = 256;

/// A loss multiplies the spread by this, and a win halves it. So it settles where one try in three is lost.
const WIDENING: usize = 4;

/// The bounds of one step of holding back, which should be long enough to hear of a rival's claim.
const SHORTEST_STEP: Duration = Duration::from_millis(10);
const LONGEST_STEP: Duration = Duration::from_millis(250);

pub(super) struct Contention {
    spread: usize,
    /// How long the latest claim took.
    round_trip: Duration,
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
    pub(super) fn draw_offset(&self) -> usize {
        fastrand::usize(..self.spread)
    }

    /// How long to hold back with this offset, while `ready` jobs are too few to reach it.
    ///
    /// Each further step lets twice as many consumers try. So the first to try are few, however many
    /// there are, and nobody waits for more than a few steps.
    pub(super) fn hold_back(&self, offset: usize, ready: usize) -> Duration {
        let rounds = offset.checked_div(ready).and_then(usize::checked_ilog2);
        let step = (2 * self.round_trip).clamp(SHORTEST_STEP, LONGEST_STEP);
        step * rounds.map_or(0, |rounds| rounds + 1)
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
