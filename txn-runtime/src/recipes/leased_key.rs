//! A leased key that stands for a claim: an entry in a line, or the claim on a job.
//!
//! The key must not outlive its owner, since it would block others for as long as the session lives.
//! So a [`LeasedKey`] deletes its key when it is released or dropped. If that fails, or a late request
//! or a restore brings the key back, the session's sweeper removes it.

use std::sync::Arc;

use txn_core::error::{Error, ErrorKind, Outcome, SetOutcome};
use txn_core::task::background::{current_or, in_background};
use txn_core::task::runtimes::RoamingTask;
use txn_core::task::sync::Signal;

use super::session::Session;
use crate::context::Context;
use crate::live::wait::until_false;
use crate::txn::compare::Term;
use crate::txn::ids::Revision;
use crate::txn::output::Output;
use crate::txn::{Cond, Txn};
use crate::watch::Priority;
use crate::wire::namespace::Namespace;
use crate::{cond, txn};

/// Dropping it removes the key in the background.
pub(super) struct LeasedKey {
    pub(super) session: Session,
    pub(super) context: Context,
    /// A full key.
    pub(super) key: Vec<u8>,
    /// The value that shows the key to be ours, if others use the same key after us.
    owner: Option<String>,
    /// The name in the key, if it may be used again once the key is deleted.
    pub(super) reusable_name: Option<String>,
    /// The revision that created the key, once a reply has told it.
    token: Option<Revision>,
    state: Arc<Signal<State>>,
    watchers: RoamingTask,
}

/// A [`LeasedKey`] moves only down this list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    /// The request that puts the key has had no answer, and may run at any time.
    Putting,
    /// etcd has shown the key to be ours. In a line, its ticket may still be waiting.
    Held,
    /// The key can no longer be counted on, but it may still be there.
    Lost,
    /// There is nothing left to delete.
    Gone,
}

impl LeasedKey {
    /// Owns a key that is yet to be put. Either its last segment or `owner` must come from
    /// [`Session::next_name`], as that is how the sweeper tells it from a key of the user's.
    pub(super) fn new(
        session: &Session,
        context: &Context,
        key: Vec<u8>,
        owner: Option<String>,
    ) -> LeasedKey {
        session.sweeper().spare(&key);
        LeasedKey {
            session: session.clone(),
            context: context.clone(),
            key,
            owner,
            reusable_name: None,
            token: None,
            state: Arc::new(Signal::new(State::Putting)),
            watchers: RoamingTask::default(),
        }
    }

    /// Commits `put`, which makes the key, and is harmless to send twice. One of a crowd waits for its
    /// turn, since thousands that are sent at once would all time out, and be sent again.
    pub(super) async fn put<R: Output + Send + 'static>(
        &mut self,
        put: Txn<R>,
        is_in_crowd: bool,
    ) -> Result<R, Error> {
        let call = self.context.call().unbatched();
        let (first, sender) = (put.clone(), call.clone());
        let send = async move { first.commit(&sender).await };
        let sent = match is_in_crowd {
            true => self.context.in_turn(Priority::Waits, send).await,
            false => send.await,
        };
        let error = match sent {
            Ok(output) => return Ok(output),
            Err(error) => error,
        };
        if error.outcome() == Outcome::NotExecuted {
            self.note_gone();
            return Err(error);
        }
        if !error.is_transient() || call.budget.is_spent() {
            return Err(with_key_in_doubt(error));
        }
        // The first send may still arrive after the release, and put the key back.
        self.session.sweeper().hurry();
        let resent = put.commit(call.idempotent()).await;
        resent.map_err(with_key_in_doubt)
    }

    /// Notes that a reply has shown the key to be ours, and created at `token`.
    pub(super) fn note_created(&mut self, token: Revision) {
        self.token = Some(token);
        advance(&self.state, State::Held);
    }

    /// Notes that a reply has shown the key to be gone, or not ours.
    pub(super) fn note_gone(&self) {
        self.let_go();
    }

    /// Moves to `Gone`, which lets the sweeper remove the key. Returns the state before.
    fn let_go(&self) -> State {
        let before = advance(&self.state, State::Gone);
        if before != State::Gone {
            self.session.sweeper().let_go(&self.key);
        }
        before
    }

    /// The revision that created the key, or 0 while it is being put.
    pub(super) fn token(&self) -> Revision {
        self.token.unwrap_or(0.into())
    }

    /// A condition that holds while the key is the one that we made, through any `Kv`.
    pub(super) fn held(&self) -> Cond {
        let Some(token) = self.token else {
            return Cond(Term::Const(false));
        };
        cond! { self.key createrev == token }
            .fixed_in(&Namespace::Root)
            .into_fence()
    }

    /// Whether it is known to be lost. The first call starts the watch that finds out.
    pub(super) fn is_lost(&self) -> bool {
        if self.is_known_lost() {
            return true;
        }
        self.watchers
            .ensure(&current_or(self.session.runtime()), || {
                let (context, held, state) =
                    (self.context.clone(), self.held(), Arc::clone(&self.state));
                move || watch_for_loss(context.clone(), held.clone(), Arc::clone(&state))
            });
        false
    }

    /// Like [`is_lost`](Self::is_lost), but it starts no watch.
    pub(super) fn is_known_lost(&self) -> bool {
        self.session.is_lost() || *self.state.lock() >= State::Lost
    }

    pub(super) async fn lost(&self) {
        if !self.is_lost() {
            tokio::select! {
                biased;
                () = self.session.lost() => {}
                () = self.state.wait_for(|state| (*state >= State::Lost).then_some(())) => {}
            }
        }
    }

    /// Deletes the key. After an error it goes on in the background.
    pub(super) async fn release(self) -> Result<(), Error> {
        self.release_with(txn! { () }, drop).await
    }

    /// Like [`release`](Self::release). If the key was still there, `read` runs in the same step, and
    /// its output goes to `then`.
    ///
    /// All this runs in a task of its own, so those who wait do not depend on the caller being polled.
    pub(super) async fn release_with<R: Output + Send + 'static>(
        mut self,
        read: Txn<R>,
        then: impl FnOnce(R) + Send + 'static,
    ) -> Result<(), Error> {
        self.watchers.stop();
        let removal = self.removal(read);
        let release = async move { removal.await.map(|output| output.map(then)) };
        in_background(self.session.runtime(), release).await?;
        self.note_gone();
        Ok(())
    }

    /// The request that removes this key, and no later holder's, however late it arrives.
    fn removal<R: Output + Send + 'static>(
        &mut self,
        read: Txn<R>,
    ) -> impl Future<Output = Result<Option<R>, Error>> + Send + use<R> {
        let is_ours = match (&self.owner, self.token) {
            (Some(owner), _) => cond! { self.key value == owner },
            (None, Some(_)) => self.held(),
            // The put was never confirmed, so the name is not reused and no later holder has this key.
            (None, None) => Cond(Term::Const(true)),
        };
        let remove = txn! { if is_ours => delete self.key, run read };
        let (context, sweeper) = (self.context.clone(), Arc::clone(self.session.sweeper()));
        let name = self.reusable_name.take();
        async move {
            let removed = remove.commit(context.call().idempotent()).await?;
            if let Some(name) = name {
                sweeper.free_name(name);
            }
            Ok(removed.into_result().ok())
        }
    }
}

async fn watch_for_loss(context: Context, held: Cond, state: Arc<Signal<State>>) {
    // If etcd refuses to say, the key cannot be counted on either.
    let _ = until_false(&context, &held).await;
    advance(&state, State::Lost);
}

/// Moves `state` on to `next`, unless it is past that. It gives the state before.
fn advance(state: &Signal<State>, next: State) -> State {
    state.update(|state| std::mem::replace(state, next.max(*state)))
}

/// Makes `error` `Unknown`, because the call may have left a key that blocks others until it is removed.
/// `LeaseNotFound` is left as it is, since the key has then gone.
pub(super) fn with_key_in_doubt(error: Error) -> Error {
    if error.kind() == ErrorKind::LeaseNotFound {
        error
    } else {
        error.into_unknown()
    }
}

impl Drop for LeasedKey {
    fn drop(&mut self) {
        let before = self.let_go();
        if before == State::Gone {
            return;
        }
        let removal = self.removal(txn! { () });
        let (home, sweeper) = (self.session.runtime(), Arc::clone(self.session.sweeper()));
        let here = current_or(home);
        // The delete below may not be enough: an unanswered put may arrive after it, and any runtime
        // but the session's may stop before sending it.
        if before == State::Putting || here.id() != home.id() {
            sweeper.hurry();
        }
        here.spawn(async move {
            if removal.await.is_err() {
                sweeper.note_failed_release();
            }
        });
    }
}
