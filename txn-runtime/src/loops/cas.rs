//! The compare-and-swap loop of one key, behind `update` and `Counter`.

use std::ops::ControlFlow;

use tokio::time::Instant;
use txn_core::error::Error;
use txn_core::retry::Attempts;
use txn_core::turns::KeyTurn;

use super::fairness::Fairness;
use super::guarded::{Commit, commit_guarded};
use super::key_state::KeyState;
use crate::meters;
use crate::send::call::Call;
use crate::txn::output::Entry;
use crate::{cond, txn};

/// A remembered value of up to this many bytes is compared along with its revision.
pub(super) const SHORT_VALUE: usize = 32;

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
    pub written: Option<KeyState>,
    pub fairness: Fairness,
}

/// Where an attempt's idea of the key comes from.
#[derive(Clone, Copy, PartialEq)]
enum Basis {
    /// What the swap before this one wrote. It may be out of date, so if the closure fails on it,
    /// the key is read and the closure runs again.
    Remembered,
    /// What the server held at some moment of this call.
    Fresh,
    /// Nothing yet. The key has to be read.
    Unread,
}

/// One swap in progress. Call [`basis`](Self::basis) and then [`commit`](Self::commit), until
/// that goes through.
pub(super) struct Cas<'a, 'q> {
    call: &'a Call,
    key: &'a [u8],
    permit: &'a mut KeyTurn<'q, Memo>,
    attempts: &'a mut Attempts,
    basis: Basis,
    seen: KeyState,
}

impl<'a, 'q> Cas<'a, 'q> {
    pub(super) async fn begin(
        call: &'a Call,
        key: &'a [u8],
        permit: &'a mut KeyTurn<'q, Memo>,
        attempts: &'a mut Attempts,
    ) -> Result<Self, Error> {
        permit.state.fairness.give_way(&call.budget).await;
        attempts.begin(&call.budget).await?;
        let mut swap = Cas {
            call,
            key,
            permit,
            attempts,
            basis: Basis::Unread,
            seen: KeyState::default(),
        };
        swap.take_memo();
        Ok(swap)
    }

    fn take_memo(&mut self) {
        if let Some(written) = self.permit.state.written.take() {
            (self.basis, self.seen) = (Basis::Remembered, written);
        }
    }

    /// What the next attempt takes the key to hold.
    pub(super) async fn basis(&mut self) -> Result<&KeyState, Error> {
        if self.basis == Basis::Unread {
            let read = KeyState::read(self.call, self.key).await;
            (self.basis, self.seen) = (
                Basis::Fresh,
                read.map_err(|error| self.attempts.explain(error))?,
            );
        }
        Ok(&self.seen)
    }

    /// If the basis is [`Basis::Remembered`], has the key read afresh and returns true.
    pub(super) fn forget_if_remembered(&mut self) -> bool {
        let is_remembered = self.basis == Basis::Remembered;
        if is_remembered {
            self.basis = Basis::Unread;
        }
        is_remembered
    }

    /// Writes `change` if the key still matches the basis, and returns `Break`. Otherwise it waits
    /// until the next attempt may begin, and returns `Continue`.
    pub(super) async fn commit(&mut self, change: Change) -> Result<ControlFlow<()>, Error> {
        let sent = Instant::now();
        let committed = commit(self.call, self.key, &self.seen, self.basis, &change).await;
        match committed.map_err(|error| self.attempts.explain(error))? {
            Commit::Applied(revision) => {
                let seen = std::mem::take(&mut self.seen);
                self.permit.state.fairness.won(sent.elapsed());
                self.permit.state.written = Some(match change {
                    Change::Put(value) => KeyState {
                        value: Some(value),
                        modrev: revision.get(),
                        ..seen
                    },
                    Change::Delete => KeyState::default(),
                    Change::Keep => seen,
                });
                return Ok(ControlFlow::Break(()));
            }
            Commit::Refused(entry) => {
                meters::conflict();
                self.basis = Basis::Fresh;
                self.seen = KeyState::of(entry);
            }
            Commit::Void => self.basis = Basis::Unread,
        }
        self.permit.state.fairness.lost();
        self.attempts.begin(&self.call.budget).await?;
        // A slow attempt loses its turn. The calls that went ahead may have left a newer value.
        self.permit.regain(&self.call.budget).await?;
        self.take_memo();
        Ok(ControlFlow::Continue(()))
    }
}

async fn commit(
    call: &Call,
    key: &[u8],
    seen: &KeyState,
    basis: Basis,
    change: &Change,
) -> Result<Commit<Option<Entry>>, Error> {
    // A remembered value may be older than a restore from backup, after which revisions repeat.
    // So its bytes are compared too, if that is cheap.
    let short = seen
        .value
        .as_ref()
        .filter(|value| basis == Basis::Remembered && value.len() <= SHORT_VALUE);
    let guard =
        cond! { key modrev == seen.modrev && when let Some(value) = short { key value == value } };
    let write = match change {
        Change::Put(value) if seen.leased => txn! { put key = value keep lease },
        Change::Put(value) => txn! { put key = value },
        Change::Delete => txn! { delete key },
        Change::Keep => txn! { () },
    };
    commit_guarded(call, guard, write, txn! { get key }).await
}
