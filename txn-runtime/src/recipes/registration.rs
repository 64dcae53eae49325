//! A leased key that is put back whenever it is missing.
//!
//! Every write reads the key first, and is a compare-and-swap on what it read. So it never
//! overwrites another's key by accident. A late copy of it can only fill the key while that is
//! missing, and the keeper's watch then corrects the value. Closing revokes the lease. That deletes
//! the key only if it is ours, and makes etcd refuse any put still on its way.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout_at;
use txn_core::branch::Branch;
use txn_core::codec::{self, Encode};
use txn_core::error::{Error, ErrorKind, SetOutcome, not_executed};
use txn_core::key::range::Keys;
use txn_core::key::{AsKey, Holds};
use txn_core::printing::Literal;
use txn_core::retry::{Attempts, Backoff, pause_after_failure};
use txn_core::task::background::{catch_panic, in_background};
use txn_core::task::runtimes::RoamingTask;
use txn_core::task::sync::Signal;
use txn_core::trace;

use super::session::Session;
use crate::context::Context;
use crate::live::waiter::Waiter;
use crate::txn::Cond;
use crate::txn::compare::Term;
use crate::txn::ids::{LeaseId, Revision};
use crate::wire::namespace::Namespace;
use crate::{cond, txn};

/// A key that is there for as long as this value is, from [`Store::register`](crate::Store::register). Dropping it closes it
/// in the background.
#[must_use = "the key is removed as soon as the registration is dropped"]
pub struct Registration {
    shared: Arc<Shared>,
    keeper: RoamingTask,
}

struct Shared {
    context: Context,
    /// A full key.
    key: Vec<u8>,
    ttl: Duration,
    state: Signal<State>,
    /// Tells the keeper that a `set` has left its value unwritten.
    set_failed: Notify,
}

struct State {
    /// What the key should hold.
    value: Vec<u8>,
    /// The value that etcd has last taken. It replaces a `value` that turns out to be too large.
    previous: Vec<u8>,
    /// Why it has replaced the value of the latest `set`, if it has.
    refusal: Option<Error>,
    /// Closes when the latest `set` has ended.
    latest_set: Option<oneshot::Receiver<()>>,
    session: Session,
    is_closed: bool,
    /// The key as the keeper has last seen it, if it was ours.
    tenure: Option<Tenure>,
    /// The condition of the latest tenure, also after that has ended.
    held: Cond,
}

/// One unbroken time for which the key is ours. Once another has overwritten the key, we put it
/// again only after a delete, so no two tenures are equal.
#[derive(Clone, Copy, PartialEq)]
struct Tenure {
    created: Revision,
    lease: LeaseId,
}

impl State {
    /// The tenure, unless its lease may have ended.
    fn live_tenure(&self) -> Option<Tenure> {
        let is_live = !self.is_closed && !self.session.is_lost();
        self.tenure
            .filter(|tenure| is_live && tenure.lease == self.session.id())
    }

    /// Notes that etcd has `value`, and says whether that is still the one to have.
    fn note_stored(&mut self, value: Vec<u8>) -> bool {
        self.previous = value;
        self.previous == self.value
    }

    /// Gives up `value`, which could never be put back, unless there is no other.
    fn fall_back_from(&mut self, value: &[u8], refusal: Error) -> Result<(), Error> {
        if self.previous == value {
            return Err(refusal);
        }
        if self.value == value {
            self.value = self.previous.clone();
            self.refusal = Some(refusal);
        }
        Ok(())
    }
}

/// Who writes the key.
#[derive(Clone, Copy, PartialEq)]
enum Writer {
    /// The only one that overwrites a key with another's lease, or none.
    Register,
    Keeper,
    /// It runs beside the keeper, so what it finds may be older than what the keeper knows.
    Set,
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
        let state = Signal::new(State {
            previous: value.clone(),
            value,
            refusal: None,
            latest_set: None,
            session: Session::start(context, Arc::default(), ttl).await?,
            is_closed: false,
            tenure: None,
            held: Cond(Term::Const(false)),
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
        shared.write(Writer::Register).await.map_err(in_doubt)?;
        let (keeper, kept) = (RoamingTask::default(), Arc::clone(&shared));
        keeper.ensure(&Handle::current(), || move || Arc::clone(&kept).keep());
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
        // Sets take turns, in the order in which they were called.
        let (turn, ended) = oneshot::channel();
        let ahead = shared.state.lock().latest_set.replace(ended);
        let set = async move {
            let _turn = turn;
            if let Some(ahead) = ahead {
                // The one ahead may be on a runtime that has gone idle.
                let _ = timeout_at(shared.context.call().budget.wait_limit(), ahead).await;
            }
            shared.set(value).await
        };
        in_background(session.runtime(), set).await
    }

    /// A condition that holds while the key has been ours without a break since this call. After a
    /// lapse it stays false, even once the key is back, so call this again.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// let me = store.register("/workers/1", "ready", Duration::from_secs(10)).await?;
    /// let take_shard = txn! { if me.held() => put "/shards/7" = "worker 1" };
    /// assert!(me.is_live() && take_shard.clone().commit(&store).await?.succeeded());
    ///
    /// let lapsed = me.lapsed();
    /// txn! { delete "/workers/1" }.commit(&store).await?;
    /// lapsed.await; // Others may have seen it go, and taken its shards.
    /// assert!(!take_shard.commit(&store).await?.succeeded());
    /// # Ok(()) }
    /// ```
    pub fn held(&self) -> Cond {
        self.shared.state.lock().held.clone()
    }

    /// Whether the key is there and ours, as far as is known. It sends nothing. See
    /// [`held`](Self::held) for an example.
    pub fn is_live(&self) -> bool {
        self.shared.state.lock().live_tenure().is_some()
    }

    /// Waits until the key is gone, or may be: it was deleted or taken, its lease was not renewed in
    /// time, or the registration was closed. See [`held`](Self::held) for an example.
    ///
    /// It ends at once if the registration is not [live](Self::is_live). It notices any lapse after
    /// this call, however short, even one before the future is first polled.
    ///
    /// # Cancel safety
    /// A lapse that begins and ends between two calls is missed. In a `select!` loop, pin one future
    /// outside the loop.
    pub fn lapsed(&self) -> impl Future<Output = ()> + Send + '_ {
        let state = &self.shared.state;
        let (tenure, liveness) = {
            let state = state.lock();
            (state.live_tenure(), state.session.liveness().clone())
        };
        async move {
            if tenure.is_none() {
                // A loop around this call must let the keeper put the key back.
                return tokio::task::yield_now().await;
            }
            let has_ended = |now: &mut State| now.live_tenure() != tenure;
            tokio::select! {
                biased;
                () = state.wait_for(|now| has_ended(now).then_some(())) => {}
                _ = liveness.lost() => {}
            }
        }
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
        self.shared.state.update(|state| {
            state.is_closed = true;
            state.session.clone()
        })
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // The session is revoked once the tasks that share it have ended.
        self.stop();
    }
}

impl Shared {
    /// Writes `value`, or leaves that to the keeper.
    async fn set(&self, value: Vec<u8>) -> Result<(), Error> {
        let before = {
            let mut state = self.state.lock();
            state.refusal = None;
            std::mem::replace(&mut state.value, value)
        };
        let written = self.write(Writer::Set).await;
        let mut state = self.state.lock();
        let error = match (state.refusal.take(), written) {
            (Some(refusal), _) => {
                state.value = before;
                refusal
            }
            (None, Ok(Found { is_ours: true, .. })) => return Ok(()),
            (None, Ok(_)) => {
                let message = format!(
                    "{} is now somebody else's, so it keeps their value until it is deleted",
                    Literal(&self.key)
                );
                not_executed(ErrorKind::Fenced, message).into_unknown()
            }
            (None, Err(error)) => error.into_unknown(),
        };
        self.set_failed.notify_one();
        Err(error)
    }

    async fn keep(self: Arc<Self>) {
        let mut waiter = Waiter::new(&self.context, vec![Keys::one(&self.key)]);
        let mut refusals = Backoff::REFUSAL;
        loop {
            let round = async {
                let found = self.write(Writer::Keeper).await?;
                let session = self.session()?;
                tokio::select! {
                    biased;
                    () = session.lost() => Ok(()),
                    () = self.set_failed.notified() => Ok(()),
                    woken = waiter.sleep(found.revision) => woken.map(drop),
                }
            };
            let Err(error) = catch_panic(round).await else {
                refusals = Backoff::REFUSAL;
                continue;
            };
            trace::registration_failed(&error);
            if error.is_transient() {
                pause_after_failure().await;
            } else {
                // In an outage the lease still vouches for the key. After a refusal nothing does.
                self.note_found(Writer::Keeper, None);
                refusals.pause().await;
            }
        }
    }

    /// Makes the key hold our value with our lease.
    async fn write(&self, writer: Writer) -> Result<Found, Error> {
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
            let value = self.state.lock().value.clone();
            let lease = session.id();
            let ours = entry.as_ref().filter(|entry| entry.lease == Some(lease));
            let created = entry.as_ref().map(|entry| entry.create_revision);
            self.note_found(
                writer,
                ours.and(created).map(|created| Tenure { created, lease }),
            );
            let is_done = match ours {
                Some(entry) => entry.value == value,
                None => entry.is_some() && writer != Writer::Register,
            };
            if is_done {
                return Ok(Found {
                    is_ours: ours.is_some(),
                    revision: revision.get(),
                });
            }
            let swap =
                txn! { if key unchanged since entry => put key = value lease session, revision };
            match swap.commit(&call).await.map(Branch::into_result) {
                Ok(Ok(revision)) => {
                    let created = created.unwrap_or(revision);
                    self.note_found(writer, Some(Tenure { created, lease }));
                    if self.state.lock().note_stored(value) {
                        return Ok(Found {
                            is_ours: true,
                            revision: revision.get(),
                        });
                    }
                }
                Ok(Err(())) => {}
                // The session would only notice at its next renewal.
                Err(error) if error.kind() == ErrorKind::LeaseNotFound => session.close().await?,
                Err(error) if error.kind() == ErrorKind::TooLarge => {
                    self.state.lock().fall_back_from(&value, error)?
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Notes that `writer` has found the key in this tenure, or not ours.
    fn note_found(&self, writer: Writer, tenure: Option<Tenure>) {
        if writer == Writer::Set {
            return;
        }
        self.state.update(|state| {
            state.tenure = tenure;
            if let Some(Tenure { created, lease }) = tenure {
                let held = cond! { self.key createrev == created && self.key lease == lease };
                state.held = held.fixed_in(&Namespace::Root).into_fence();
            }
        });
    }

    fn session(&self) -> Result<Session, Error> {
        let state = self.state.lock();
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
            let mut state = self.state.lock();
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
