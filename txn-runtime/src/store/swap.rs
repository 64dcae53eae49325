//! The compare-and-swap loop of one key, behind `update` and `Counter`.

use tokio::time::Instant;

use super::call::{Call, Commit};
use super::seen::Seen;
use super::streak::Streak;
use crate::common::error::Error;
use crate::common::queues::KeyPermit;
use crate::common::retry::Attempts;
use crate::txn::output::Entry;
use crate::{cond, txn};

/// Values up to this many bytes are compared along with their revision.
const SHORT_VALUE: usize = 32;

/// What to do to the key.
pub(crate) enum Change {
    Put(Vec<u8>),
    Delete,
    /// Only confirm that it is still as seen.
    Keep,
}

/// What one swap of a key leaves for the next, which then needs no read of its own.
#[derive(Clone, Default)]
pub(crate) struct Memo {
    pub written: Option<Seen>,
    pub streak: Streak,
}

/// What an attempt takes the key to hold.
enum Basis {
    /// What the swap before this one wrote. It may be out of date, so it is no ground for an error.
    Remembered(Seen),
    /// What the server held at some moment of this call.
    Fresh(Seen),
    /// Nothing yet. The key has to be read.
    Unread,
}

/// Tries `change` until it goes through. The inner error is `change`'s own.
pub(crate) async fn run<T, E>(
    call: &Call,
    key: &[u8],
    permit: &mut KeyPermit<'_, Memo>,
    attempts: &mut Attempts,
    mut change: impl FnMut(&Seen) -> Result<(Change, T), E>,
) -> Result<Result<T, E>, Error> {
    permit.state.streak.give_way(&call.budget).await;
    let mut basis = permit
        .state
        .written
        .take()
        .map_or(Basis::Unread, Basis::Remembered);
    attempts.begin(&call.budget).await?;
    loop {
        let (seen, is_remembered) = match basis {
            Basis::Remembered(seen) => (seen, true),
            Basis::Fresh(seen) => (seen, false),
            Basis::Unread => (
                Seen::read(call, key)
                    .await
                    .map_err(|error| attempts.explain(error))?,
                false,
            ),
        };
        let (change, answer) = match change(&seen) {
            Ok(decided) => decided,
            Err(_) if is_remembered => {
                basis = Basis::Unread;
                continue;
            }
            Err(error) => return Ok(Err(error)),
        };
        let sent = Instant::now();
        let committed = commit(call, key, &seen, is_remembered, &change).await;
        basis = match committed.map_err(|error| attempts.explain(error))? {
            Commit::Applied(revision) => {
                permit.state.streak.won(sent.elapsed());
                permit.state.written = Some(match change {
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
            Commit::Refused(entry) => Basis::Fresh(Seen::of(entry)),
            Commit::Void => Basis::Unread,
        };
        permit.state.streak.lost();
        attempts.begin(&call.budget).await?;
        // After a stall, other calls of this store may have gone ahead, and left a newer value.
        permit.regain(&call.budget).await?;
        basis = permit.state.written.take().map_or(basis, Basis::Remembered);
    }
}

async fn commit(
    call: &Call,
    key: &[u8],
    seen: &Seen,
    is_remembered: bool,
    change: &Change,
) -> Result<Commit<Option<Entry>>, Error> {
    // A counter's memo may be older than a restore from backup, after which revisions repeat.
    let short = seen
        .value
        .as_ref()
        .filter(|value| is_remembered && value.len() <= SHORT_VALUE);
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
