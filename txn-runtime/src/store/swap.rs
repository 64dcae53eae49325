//! The compare-and-swap loop of one key, behind `update` and `Counter`.

use tokio::time::Instant;

use super::call::{Call, Commit};
use super::seen::Seen;
use super::streak::Streak;
use crate::error::Error;
use crate::loops::Attempts;
use crate::output::Entry;
use crate::{cond, txn};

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
    streak: Streak,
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
        self.streak.give_way(call.budget.deadline).await;
        let mut remembered = self.written.take();
        let mut read = None;
        loop {
            attempts.begin().await?;
            let guess = remembered
                .take()
                .and_then(|seen| Some((change(&seen).ok()?, seen)));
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
                    self.streak.won(sent.elapsed());
                    self.written = Some(match change {
                        Change::Put(value) => Seen {
                            value: Some(value),
                            modrev: revision.get(),
                            ..seen
                        },
                        Change::Delete => Seen::default(),
                        Change::Keep => seen,
                    });
                    return Ok(Ok(answer));
                }
                Commit::Refused(entry) => read = Some(Seen::of(entry)),
                Commit::Void => {}
            }
            self.streak.lost();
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
    let short = seen
        .value
        .as_ref()
        .filter(|value| is_guess && value.len() <= SHORT_VALUE);
    let guard =
        cond! { key modrev == seen.modrev && when let Some(value) = short { key value == value } };
    let write = match change {
        Change::Put(value) if seen.leased => txn! { put key = value keep lease },
        Change::Put(value) => txn! { put key = value },
        Change::Delete => txn! { delete key },
        Change::Keep => txn! { () },
    };
    call.commit(guard, write, txn! { get key }).await
}
