//! The compare-and-swap loop of one key, behind `update` and `Counter`.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::call::{Call, Commit};
use super::seen::Seen;
use crate::error::Error;
use crate::loops::Attempts;
use crate::output::Entry;
use crate::{cond, txn};

/// How long a store may go on winning before it first gives way.
const SHORTEST_STREAK: Duration = Duration::from_millis(20);

/// That time doubles whenever nobody takes the chance, up to this.
const LONGEST_STREAK: Duration = Duration::from_millis(640);

/// The longest that it gives way. One slow reply must not make the next call slow too.
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// Values up to this many bytes are compared along with their revision.
const SHORT_VALUE: usize = 32;

/// What to do to the key.
pub enum Change {
    Put(Vec<u8>),
    Delete,
    /// Only confirm that it is still as seen.
    Keep,
}

/// What one swap of a key leaves for the next, which then needs no read of its own.
#[derive(Default)]
pub struct Memo {
    written: Option<Seen>,
    streak: Option<Streak>,
}

/// A run of wins. A winner knows the new value before any loser does, and would win for ever.
struct Streak {
    began: Instant,
    allowed: Duration,
    /// When a loser has had time to learn of the last win and to try again.
    rivals_ready: Instant,
}

impl Memo {
    /// Tries `change` until it goes through. The inner error is `change`'s own.
    pub async fn swap<T, E>(
        &mut self,
        call: &Call,
        key: &[u8],
        attempts: &mut Attempts,
        mut change: impl FnMut(&Seen) -> Result<(Change, T), E>,
    ) -> Result<Result<T, E>, Error> {
        self.give_way(call.budget.deadline).await;
        let mut remembered = self.written.take();
        let mut read = None;
        loop {
            attempts.begin().await?;
            let guess = remembered.take().and_then(|seen| Some((change(&seen).ok()?, seen)));
            let is_guess = guess.is_some();
            let ((change, answer), seen) = match guess {
                Some(guess) => guess,
                None => {
                    let seen = match read.take() {
                        Some(seen) => seen,
                        None => Seen::read(call, key).await?,
                    };
                    match change(&seen) {
                        Ok(decided) => (decided, seen),
                        Err(error) => return Ok(Err(error)),
                    }
                }
            };
            let sent = Instant::now();
            match commit(call, key, &seen, is_guess, &change).await? {
                Commit::Applied(revision) => {
                    self.won(sent);
                    self.written = Some(match change {
                        Change::Put(value) => Seen { value: Some(value), modrev: revision.get(), ..seen },
                        Change::Delete => Seen::default(),
                        Change::Keep => seen,
                    });
                    return Ok(Ok(answer));
                }
                Commit::Refused(entry) => read = Some(Seen::of(entry)),
                Commit::Void => {}
            }
            self.streak = None;
        }
    }

    fn won(&mut self, sent: Instant) {
        let now = Instant::now();
        let rivals_ready = now + (2 * (now - sent)).min(LONGEST_PAUSE);
        self.streak
            .get_or_insert(Streak { began: now, allowed: SHORTEST_STREAK, rivals_ready })
            .rivals_ready = rivals_ready;
    }

    async fn give_way(&mut self, deadline: Instant) {
        if let Some(streak) = &mut self.streak
            && streak.began.elapsed() > streak.allowed
        {
            sleep_until(streak.rivals_ready.min(deadline)).await;
            streak.began = Instant::now();
            streak.allowed = (2 * streak.allowed).min(LONGEST_STREAK);
        }
    }
}

async fn commit(
    call: &Call,
    key: &[u8],
    seen: &Seen,
    is_guess: bool,
    change: &Change,
) -> Result<Commit<Option<Entry>>, Error> {
    // A counter's memo may be older than a restore from backup, after which revisions repeat.
    let short = seen.value.as_ref().filter(|value| is_guess && value.len() <= SHORT_VALUE);
    let guard = cond! { key modrev == seen.modrev && when let Some(value) = short { key value == value } };
    let write = match change {
        Change::Put(value) if seen.leased => txn! { put key = value keep lease },
        Change::Put(value) => txn! { put key = value },
        Change::Delete => txn! { delete key },
        Change::Keep => txn! { () },
    };
    call.commit(guard, write, txn! { get key }).await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loops::after;

    #[tokio::test(start_paused = true)]
    async fn a_slow_win_does_not_make_the_next_call_slow() {
        let (mut memo, sent) = (Memo::default(), Instant::now());
        tokio::time::sleep(Duration::from_secs(4)).await;
        memo.won(sent);
        let won = Instant::now();
        tokio::time::sleep(2 * SHORTEST_STREAK).await;
        memo.give_way(after(Duration::MAX)).await;
        assert_eq!(won.elapsed(), LONGEST_PAUSE);
    }
}
