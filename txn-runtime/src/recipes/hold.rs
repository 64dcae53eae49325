//! A leased key that stands for a claim: an entry in a line, or the claim on a job.
//!
//! The key must not outlive its owner, since it would block others for as long as the session lives.
//! That takes care at both ends:
//!
//! - **Putting.** The request is sent again after a lost reply, in a task that outlives the caller.
//!   A copy of it may then still be on its way, and could make the key anew after we delete it.
//! - **Removing.** It goes on in the background until it succeeds. If a copy may be on its way, the
//!   delete is repeated, at doubling intervals, for as long as the session lives.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::timeout;

use super::Session;
use crate::common::background::{TaskPerRuntime, current_or, in_background};
use crate::common::error::{Error, ErrorKind, Outcome, SetOutcome, is_transient};
use crate::common::sync::Signal;
use crate::common::trace::Span;
use crate::kv::Namespace;
use crate::live::wait::until_false;
use crate::store::Store;
use crate::txn::ids::Revision;
use crate::txn::output::Output;
use crate::txn::{Cond, Txn};
use crate::{cond, txn};

/// The first pause between repeated deletes.
const FIRST_PAUSE: Duration = Duration::from_millis(200);

/// How often etcd may refuse a release before the session is ended instead.
const MAX_REFUSALS: usize = 3;

/// Dropping it removes the key in the background.
pub(super) struct Hold {
    pub(super) session: Session,
    pub(super) store: Store,
    /// A full key.
    pub(super) key: Vec<u8>,
    /// The revision that created the key.
    pub(super) token: Revision,
    /// The value that shows the key to be ours, if others use the same key after us.
    owner: Option<String>,
    /// Whether a copy of the request that made the key may still be on its way.
    maybe_in_flight: bool,
    is_removed: AtomicBool,
    is_lost: Arc<Signal<bool>>,
    watchers: TaskPerRuntime,
}

impl Hold {
    /// A hold whose key is yet to be put.
    pub(super) fn new(
        session: &Session,
        store: &Store,
        key: Vec<u8>,
        owner: Option<String>,
    ) -> Hold {
        Hold {
            session: session.clone(),
            store: store.clone(),
            key,
            token: 0.into(),
            owner,
            maybe_in_flight: false,
            is_removed: AtomicBool::new(true),
            is_lost: Arc::default(),
            watchers: TaskPerRuntime::default(),
        }
    }

    /// Commits `put`, which makes the key, and is harmless to send twice.
    ///
    /// It runs in a task of its own, so that a caller who gives up releases after it, not beside it.
    pub(super) async fn put<R: Output + Send + 'static>(
        mut self,
        put: Txn<R>,
    ) -> Result<(Hold, R), Error> {
        let call = self.store.call().unbatched();
        self.maybe_in_flight = true;
        self.in_task(|mut hold| {
            Span::inherit(async move {
                hold.is_removed = false.into();
                let mut result = put.clone().commit(&call).await;
                hold.maybe_in_flight = result
                    .as_ref()
                    .is_err_and(|error| error.outcome() != Outcome::NotExecuted);
                if !hold.maybe_in_flight {
                    hold.is_removed = result.is_err().into();
                    return result.map(|output| (hold, output));
                }
                if result.as_ref().is_err_and(is_transient) && !call.budget.is_spent() {
                    result = put.commit(call.idempotent()).await;
                }
                result
                    .map(|output| (hold, output))
                    .map_err(with_key_in_doubt)
            })
        })
        .await
    }

    /// Hands the hold to `work`, which runs to its end in a task of its own.
    ///
    /// That task is on the caller's runtime, which may go idle once the caller has given up. So the
    /// caller keeps a second hold on the key, and dropping that removes it from the session's runtime.
    async fn in_task<T: Send + 'static, F>(self, work: impl FnOnce(Hold) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let home = self.session.runtime().clone();
        let second = (current_or(&home).id() != home.id()).then(|| {
            let mut second = Hold::new(
                &self.session,
                &self.store,
                self.key.clone(),
                self.owner.clone(),
            );
            (second.maybe_in_flight, second.is_removed) = (self.maybe_in_flight, false.into());
            second
        });
        let result = in_background(&home, work(self)).await;
        if let Some(mut second) = second {
            second.note_settled();
            second.note_gone();
        }
        result
    }

    /// A condition that holds while the key is the one that we made, through any `Kv`.
    pub(super) fn held(&self) -> Cond {
        cond! { self.key createrev == self.token }.fixed_in(&Namespace::Root)
    }

    /// Whether it is known to be lost. The first call starts the watch that finds out.
    pub(super) fn is_lost(&self) -> bool {
        if self.is_known_lost() {
            return true;
        }
        self.watchers
            .ensure(&current_or(self.session.runtime()), || {
                let (store, held, is_lost) =
                    (self.store.clone(), self.held(), Arc::clone(&self.is_lost));
                async move {
                    // If etcd refuses to say, the key cannot be counted on either.
                    let _ = until_false(&store, &held).await;
                    is_lost.update(|is_lost| *is_lost = true);
                }
            });
        false
    }

    /// Like [`is_lost`](Self::is_lost), but it starts no watch.
    pub(super) fn is_known_lost(&self) -> bool {
        self.session.is_lost() || *self.is_lost.lock()
    }

    pub(super) async fn lost(&self) {
        if !self.is_lost() {
            tokio::select! {
                biased;
                () = self.session.lost() => {}
                () = self.is_lost.wait_for(|is_lost| is_lost.then_some(())) => {}
            }
        }
    }

    /// Notes that a reply has shown the key to be gone, or not ours.
    pub(super) fn note_gone(&self) {
        self.is_removed.store(true, SeqCst);
        self.is_lost.update(|is_lost| *is_lost = true);
    }

    /// Notes that no copy of the put can make the key any more.
    pub(super) fn note_settled(&mut self) {
        self.maybe_in_flight = false;
    }

    /// Deletes the key. After an error it goes on in the background.
    pub(super) async fn release(self) -> Result<(), Error> {
        self.watchers.stop();
        self.in_task(|hold| async move {
            hold.removal().send().await?;
            hold.note_gone();
            Ok(())
        })
        .await
    }

    fn removal(&self) -> Removal {
        Removal {
            store: self.store.clone(),
            key: self.key.clone(),
            owner: self.owner.clone(),
        }
    }
}

/// `error` as the failure of a call that may have left its key. Until that is removed it counts for
/// others, unless the error says that it has gone.
pub(super) fn with_key_in_doubt(error: Error) -> Error {
    if error.kind() == ErrorKind::LeaseNotFound {
        error
    } else {
        error.into_unknown()
    }
}

/// The request that removes a hold's key, and no later holder's.
#[derive(Clone)]
struct Removal {
    store: Store,
    key: Vec<u8>,
    owner: Option<String>,
}

impl Removal {
    async fn send(self) -> Result<(), Error> {
        let call = self.store.call().idempotent();
        let remove = txn! {
            if when let Some(owner) = &self.owner { self.key value == owner } => delete self.key
        };
        remove.commit(call).await.map(drop)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let (is_removed, maybe_in_flight) = (*self.is_removed.get_mut(), self.maybe_in_flight);
        if is_removed && !maybe_in_flight {
            return;
        }
        let (home, removal) = (self.session.runtime(), self.removal());
        // The session's runtime may be idle, and the caller's may be about to shut down.
        if let Some(current) = Handle::try_current()
            .ok()
            .filter(|current| !is_removed && current.id() != home.id())
        {
            current.spawn(removal.clone().send());
        }
        let (liveness, session) = (
            self.session.liveness().clone(),
            Arc::downgrade(&self.session.0),
        );
        home.spawn(async move {
            let delete = || removal.clone().send();
            let mut last = if is_removed { Ok(()) } else { delete().await };
            // Doubling pauses bound both the time that a key is left, and the number of deletes.
            let (mut pause, mut refusals) = (FIRST_PAUSE, 0);
            while (maybe_in_flight || last.is_err())
                && timeout(pause, liveness.lost()).await.is_err()
            {
                last = delete().await;
                pause = pause.saturating_mul(2);
                // Renewals need no permission, so they would keep the key for ever.
                refusals = if last.as_ref().is_err_and(|error| !is_transient(error)) {
                    refusals + 1
                } else {
                    0
                };
                if refusals == MAX_REFUSALS
                    && let Some(session) = session.upgrade()
                {
                    let _ = session.keep_alive.close().await;
                }
            }
        });
    }
}
