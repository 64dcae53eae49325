//! A leased key that is put back whenever it is missing.
//!
//! Every write reads the key first, and is a compare-and-swap on what it read. So it never
//! overwrites another's key by accident. A late copy of it can only fill the key while that is
//! missing, and the keeper's watch then corrects the value. Closing revokes the lease. That deletes
//! the key only if it is ours, and makes etcd refuse any put still on its way.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::sleep;
use txn_core::branch::Branch;
use txn_core::codec::{self, Encode};
use txn_core::error::{Error, ErrorKind, SetOutcome, not_executed};
use txn_core::key::range::Keys;
use txn_core::key::{AsKey, Holds};
use txn_core::printing::Literal;
use txn_core::retry::{Attempts, pause_after_failure};
use txn_core::task::background::{TaskPerRuntime, catch_panic, in_background};
use txn_core::task::sync::locked;
use txn_core::trace;

use super::session::Session;
use crate::context::Context;
use crate::live::waiter::Waiter;
use crate::txn;

/// The pause before another try, after etcd has refused one.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(1);

/// A key that is there for as long as this value is, from [`Store::register`](crate::Store::register). Dropping it closes it
/// in the background.
#[must_use = "the key is removed as soon as the registration is dropped"]
pub struct Registration {
    shared: Arc<Shared>,
    keeper: TaskPerRuntime,
}

struct Shared {
    context: Context,
    /// A full key.
    key: Vec<u8>,
    ttl: Duration,
    state: Mutex<State>,
    /// Tells the keeper that a `set` has left its value unwritten.
    set_failed: Notify,
}

struct State {
    /// What the key should hold.
    value: Vec<u8>,
    /// The shorter values that were set before it, oldest first, while etcd may yet find it too large.
    fallbacks: Vec<Vec<u8>>,
    /// The length of a value that etcd has found too large since the last `set` began, and its error.
    too_large: Option<(usize, Error)>,
    session: Session,
    is_closed: bool,
}

impl State {
    fn set(&mut self, value: Vec<u8>) {
        self.fallbacks
            .push(std::mem::replace(&mut self.value, value));
        // If the new value is too large, so is any that is no shorter.
        self.fallbacks
            .retain(|older| older.len() < self.value.len());
        self.too_large = None;
    }

    /// Gives up `value`, which could never be put back. False if there is no other.
    fn fall_back_from(&mut self, value: &[u8], refusal: &Error) -> bool {
        self.too_large = Some((value.len(), refusal.clone()));
        if self.value == value {
            let Some(older) = self.fallbacks.pop() else {
                return false;
            };
            self.value = older;
        }
        true
    }

    /// Notes that etcd has `value`, and says whether that is still the one to have.
    fn note_stored(&mut self, value: &[u8]) -> bool {
        let is_current = self.value == value;
        if is_current {
            self.fallbacks.clear();
        }
        is_current
    }
}

/// What a write does to a key that has another's lease, or none.
#[derive(Clone, Copy, PartialEq)]
enum Foreign {
    Overwrite,
    Leave,
}

/// Whose key was there in the end, at which revision.
struct Found {
    is_ours: bool,
    revision: i64,
}

impl Registration {
    /// Does the work of `Store::register`.
    pub(crate) async fn start<V: Encode>(
        context: &Context,
        key: impl AsKey + Holds<V>,
        value: V,
        ttl: Duration,
    ) -> Result<Registration, Error> {
        let key = context.namespace.full_key(&key)?;
        let value = codec::encode(&key, &value)?;
        txn! { put key = value }.lower()?;
        let state = Mutex::new(State {
            value,
            fallbacks: Vec::new(),
            too_large: None,
            session: Session::start(context, Arc::default(), ttl).await?,
            is_closed: false,
        });
        let shared = Arc::new(Shared {
            context: context.clone(),
            key,
            ttl,
            state,
            set_failed: Notify::new(),
        });
        // A read may fail after an earlier put ran. The key is then there until the lease is revoked.
        let in_doubt = |error: Error| match error.kind() {
            ErrorKind::Unavailable | ErrorKind::Timeout | ErrorKind::Contended => {
                error.into_unknown()
            }
            _ => error,
        };
        shared.write(Foreign::Overwrite).await.map_err(in_doubt)?;
        let keeper = TaskPerRuntime::default();
        keeper.ensure(&Handle::current(), || Arc::clone(&shared).keep());
        Ok(Registration { shared, keeper })
    }
}

impl Registration {
    /// Changes the key's value, now and whenever it is put back.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// let listed = store.register("/workers/1", "starting", Duration::from_secs(10)).await?;
    /// listed.set("ready").await?;
    /// assert!(txn! { if "/workers/1" value == "ready" }.commit(&store).await?.succeeded());
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// - [`TooLarge`](ErrorKind::TooLarge) if etcd refuses the value. The one before it stays.
    /// - [`Fenced`](ErrorKind::Fenced) if it is closed, or if somebody else has taken the key.
    ///
    /// After an error whose outcome is [`Unknown`](crate::Outcome::Unknown), `value` is written as
    /// soon as it can be: when etcd is back, or when the other's key has gone.
    ///
    /// # Cancel safety
    /// If the future is dropped, the change goes on in the background.
    pub async fn set(&self, value: impl Encode) -> Result<(), Error> {
        let value = codec::encode(&self.shared.key, &value)?;
        let (shared, session) = (Arc::clone(&self.shared), self.shared.session()?);
        let length = value.len();
        locked(&shared.state).set(value);
        in_background(
            session.runtime(),
            async move { shared.finish_set(length).await },
        )
        .await
    }

    /// Removes the key for good, unless somebody else has taken it.
    ///
    /// # Errors
    /// If etcd cannot be reached by the deadline. Call this again, or let the lease expire.
    ///
    /// # Cancel safety
    /// If the future is dropped, closing goes on in the background.
    pub async fn close(&self) -> Result<(), Error> {
        self.stop().close().await
    }

    fn stop(&self) -> Session {
        self.keeper.stop();
        let mut state = locked(&self.shared.state);
        state.is_closed = true;
        state.session.clone()
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // The session is revoked once the tasks that share it have ended.
        self.stop();
    }
}

impl Shared {
    /// Writes the value of this `length` that `set` has just chosen, or leaves that to the keeper.
    async fn finish_set(&self, length: usize) -> Result<(), Error> {
        let written = self.write(Foreign::Leave).await;
        let state = locked(&self.state);
        let error = match (written, &state.too_large) {
            (_, Some((limit, refusal))) if length >= *limit => return Err(refusal.clone()),
            (Ok(Found { is_ours: true, .. }), _) => return Ok(()),
            (Ok(_), _) => {
                let message = format!(
                    "{} is now somebody else's, so it keeps their value until it is deleted",
                    Literal(&self.key)
                );
                not_executed(ErrorKind::Fenced, message)
            }
            (Err(error), _) => error,
        };
        self.set_failed.notify_one();
        Err(error.into_unknown())
    }

    async fn keep(self: Arc<Self>) {
        let mut waiter = Waiter::new(&self.context, vec![Keys::one(&self.key)]);
        loop {
            let round = async {
                let found = self.write(Foreign::Leave).await?;
                let session = self.session()?;
                tokio::select! {
                    biased;
                    () = session.lost() => Ok(()),
                    () = self.set_failed.notified() => Ok(()),
                    woken = waiter.sleep(found.revision) => woken.map(drop),
                }
            };
            if let Err(error) = catch_panic(round).await {
                trace::registration_failed(&error);
                if error.is_transient() {
                    pause_after_failure().await
                } else {
                    sleep(PAUSE_AFTER_REFUSAL).await
                }
            }
        }
    }

    /// Makes the key hold our value with our lease.
    async fn write(&self, mut foreign: Foreign) -> Result<Found, Error> {
        let (key, call, mut attempts) = (
            &self.key,
            self.context.call().idempotent(),
            Attempts::default(),
        );
        loop {
            attempts.begin(&call.budget).await?;
            let session = self.live_session().await?;
            let (entry, revision) = call.read(txn! { get key, revision }).await?;
            // The value is taken after the read. If a `set` comes between, one of the two swaps fails.
            let value = locked(&self.state).value.clone();
            if let Some(entry) = &entry {
                let is_ours = entry.lease == Some(session.id());
                if is_ours && entry.value == value || !is_ours && foreign == Foreign::Leave {
                    return Ok(Found {
                        is_ours,
                        revision: revision.get(),
                    });
                }
            }
            let swap =
                txn! { if key unchanged since entry => put key = value lease session, revision };
            match swap.commit(&call).await.map(Branch::into_result) {
                Ok(Ok(revision)) if locked(&self.state).note_stored(&value) => {
                    return Ok(Found {
                        is_ours: true,
                        revision: revision.get(),
                    });
                }
                Ok(Ok(_)) => foreign = Foreign::Leave,
                Ok(Err(())) => {}
                // The session would only notice at its next renewal.
                Err(error) if error.kind() == ErrorKind::LeaseNotFound => session.close().await?,
                Err(error)
                    if error.kind() == ErrorKind::TooLarge
                        && locked(&self.state).fall_back_from(&value, &error) => {}
                Err(error) => return Err(error),
            }
        }
    }

    fn session(&self) -> Result<Session, Error> {
        let state = locked(&self.state);
        if state.is_closed {
            return Err(not_executed(
                ErrorKind::Fenced,
                format!("the registration of {} is closed", Literal(&self.key)),
            ));
        }
        Ok(state.session.clone())
    }

    /// Replaces a session that is lost. The old one is revoked first, so only one lease is ever ours.
    async fn live_session(&self) -> Result<Session, Error> {
        let old = self.session()?;
        if old.is_lost() {
            old.close().await?;
            let new = Session::start(&self.context, Arc::default(), self.ttl).await?;
            let mut state = locked(&self.state);
            if !state.is_closed && state.session.id() == old.id() {
                state.session = new;
            }
        }
        self.session()
    }
}

impl fmt::Debug for Registration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Registration({})",
            Literal(self.shared.context.namespace.relative(&self.shared.key))
        )
    }
}
