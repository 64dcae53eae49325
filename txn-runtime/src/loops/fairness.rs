//! Pauses a store that keeps winning the compare-and-swap on a key, so that other stores can write.
//! The winner knows the new value before any loser does, so with no pause it would win for ever.

use std::time::Duration;

use tokio::time::Instant;
use txn_core::retry::Budget;

/// How long a store may go on winning before it first gives way.
const SHORTEST_STREAK: Duration = Duration::from_millis(20);

/// That time doubles whenever nobody takes the chance, up to this.
const LONGEST_STREAK: Duration = Duration::from_millis(640);

/// The longest that it gives way. One slow reply must not make the next call slow too.
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// A store's run of wins on one key. The default has none.
#[derive(Clone, Default)]
pub(crate) struct Fairness(Option<Run>);

#[derive(Clone)]
struct Run {
    began: Instant,
    allowed: Duration,
    /// When a loser has had time to learn of the last win and to try again.
    rivals_ready: Instant,
}

impl Fairness {
    /// Notes a win. A rival's attempt is taken to need as long as `attempt`.
    pub(crate) fn won(&mut self, attempt: Duration) {
        let now = Instant::now();
        let rivals_ready = now + (2 * attempt).min(LONGEST_PAUSE);
        self.0
            .get_or_insert(Run {
                began: now,
                allowed: SHORTEST_STREAK,
                rivals_ready,
            })
            .rivals_ready = rivals_ready;
    }

    pub(crate) fn lost(&mut self) {
        self.0 = None;
    }

    /// Pauses, if the run has gone on for long enough.
    pub(crate) async fn give_way(&mut self, budget: &Budget) {
        if let Some(run) = &mut self.0
            && run.began.elapsed() > run.allowed
        {
            // A call that gave way until its deadline would fail for no reason.
            if run.rivals_ready + SHORTEST_STREAK >= budget.deadline {
                return;
            }
            budget.pause_until(run.rivals_ready).await;
            run.began = Instant::now();
            run.allowed = (2 * run.allowed).min(LONGEST_STREAK);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use txn_core::retry::Timeouts;

    #[tokio::test(start_paused = true)]
    async fn a_slow_win_does_not_make_the_next_call_slow() {
        let mut fairness = Fairness::default();
        fairness.won(Duration::from_secs(4));
        let won = Instant::now();
        tokio::time::sleep(2 * SHORTEST_STREAK).await;
        fairness.give_way(&Timeouts::default().start()).await;
        assert_eq!(won.elapsed(), LONGEST_PAUSE);
    }
}
