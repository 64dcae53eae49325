//! A lease that is kept alive.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use txn_core::error::{Error, ErrorKind, SetOutcome, invalid, not_executed};
use txn_core::keep_alive::{KeepAlive, Liveness, Loss, Renewal};
use txn_core::task::background::in_background;

use super::lock::waiters::Lines;
use super::sweeper::Sweeper;
use crate::context::Context;
use crate::meters;
use crate::txn::build::{AsLease, Awaited};
use crate::txn::ids::LeaseId;
use crate::wire::ttl;

/// A lease that is renewed in the background, from [`Store::session`](crate::Store::session).
///
/// It survives broken connections and leader changes. Write `put k = v lease session` for a key that
/// ends with it. Once its last clone and its last [`Guard`](crate::Guard) are dropped, the lease is
/// revoked in the background.
#[derive(Clone)]
pub struct Session(pub(super) Arc<Inner>);

pub(super) struct Inner {
    id: LeaseId,
    pub(super) context: Context,
    pub(super) lines: Arc<Lines>,
    keep_alive: Arc<KeepAlive>,
    sweeper: Arc<Sweeper>,
    /// It has a receiver for each piece of work that `close` waits for.
    unfinished: watch::Sender<()>,
}

impl Session {
    /// Does the work of `Store::session`.
    pub(crate) async fn start(
        context: &Context,
        lines: Arc<Lines>,
        ttl: Duration,
    ) -> Result<Session, Error> {
        let Ok(seconds @ 1..) = u32::try_from(ttl::seconds(ttl)) else {
            return Err(invalid(format!(
                "a session's ttl must be above zero and at most {} seconds, not {ttl:?}",
                u32::MAX
            )));
        };
        context.namespace.check()?;
        let (context, ttl) = (context.clone(), Duration::from_secs(seconds.into()));
        let mut call = context.call();
        call.budget = call.budget.for_ttl(ttl);
        // A lease that is granted twice leaves one that nobody knows, which expires.
        let (sent, id) = call
            .retry(|| async {
                Ok((
                    Instant::now(),
                    call.transport().grant(seconds.into()).await?,
                ))
            })
            .await?;
        let (renewing, revoking) = (context.clone(), context.clone());
        let keep_alive = Arc::new(KeepAlive::start(
            ttl,
            sent,
            move || renew(renewing.clone(), id),
            move || revoke(revoking.clone(), id),
        ));
        meters::session(keep_alive.liveness());
        let inner = Inner {
            id: id.into(),
            sweeper: Arc::new(Sweeper::new(context.clone(), id, ttl, &keep_alive)),
            context,
            lines,
            keep_alive,
            unfinished: watch::Sender::new(()),
        };
        Ok(Session(Arc::new(inner)))
    }
}

/// One renewal. If it fails for a stale login, the next finds a new one.
async fn renew(context: Context, lease: i64) -> Result<Renewal, Error> {
    let (call, sent) = (context.call(), Instant::now());
    match call.budget.once(call.transport().renew(lease)).await {
        Err(error) => Err(call
            .transport()
            .recover_login(error, sent, &call.budget)
            .await
            .unwrap_or_else(|error| error)),
        answer => answer,
    }
}

async fn revoke(context: Context, lease: i64) -> Result<(), Error> {
    let call = context.call();
    call.retry(|| call.transport().revoke(lease)).await
}

impl Session {
    /// The lease.
    pub fn id(&self) -> LeaseId {
        self.0.id
    }

    /// Waits until the lease can no longer be counted on: etcd says that it is gone, the session
    /// was closed, or the `ttl` has passed since the last confirmed renewal was sent. A session
    /// never comes back from that.
    ///
    /// Outside a Tokio runtime it has no timer, and relies on the runtime that made the session to wake it.
    ///
    /// # Cancel safety
    /// Dropping the future changes nothing, so it can stand in a `select!` loop.
    pub async fn lost(&self) {
        self.liveness().lost().await;
    }

    /// Whether [`lost`](Self::lost) would return at once. It sends nothing.
    pub fn is_lost(&self) -> bool {
        self.liveness().loss().is_some()
    }

    /// Revokes the lease, which deletes its keys and releases its locks. If that fails, the session
    /// has still ended; call this again, or let the lease expire.
    ///
    /// If jobs are being given back in the background, it first waits for that, for one timeout at most.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// # let session = store.session(Duration::from_secs(10)).await?;
    /// session.close().await?;
    /// assert!(session.is_lost());
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    /// If the future is dropped, the revocation goes on in the background.
    pub async fn close(&self) -> Result<(), Error> {
        if self.0.unfinished.is_closed() {
            return self.0.keep_alive.close().await;
        }
        let session = Arc::clone(&self.0);
        let close = async move {
            let limit = session.context.sender.timeouts.timeout;
            let _ = timeout(limit, session.unfinished.closed()).await;
            session.keep_alive.close().await
        };
        in_background(self.runtime(), close).await
    }

    /// Makes [`close`](Self::close) wait for a while, until the result is dropped.
    pub(super) fn delay_close(&self) -> impl Send + use<> {
        self.0.unfinished.subscribe()
    }

    /// The runtime that renews the lease, and so runs for as long as the session lives.
    pub(super) fn runtime(&self) -> &Handle {
        self.0.keep_alive.runtime()
    }

    pub(super) fn liveness(&self) -> &Liveness {
        self.0.keep_alive.liveness()
    }

    /// Runs `steps`, which may put a key with our lease, unless the session ends first. The error
    /// then reads "the session has ended, so it cannot {purpose}".
    pub(super) async fn while_alive<T>(
        &self,
        purpose: impl Fn() -> String,
        steps: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let ended = || {
            not_executed(
                ErrorKind::LeaseNotFound,
                format!("the session has ended, so it cannot {}", purpose()),
            )
        };
        if self.is_lost() {
            return Err(ended());
        }
        let loss = tokio::select! {
            biased;
            loss = self.liveness().lost() => loss,
            result = steps => return result,
        };
        // While etcd has the lease, a key that `steps` put may still block others. So the outcome is
        // `Unknown` unless the lease is known to be gone.
        let limit = self.0.context.sender.timeouts.timeout;
        let is_gone = loss == Loss::Gone
            || loss == Loss::Closed && timeout(limit, self.liveness().released()).await.is_ok();
        Err(if is_gone {
            ended()
        } else {
            ended().into_unknown()
        })
    }

    /// The last part of a key that no other acquisition has.
    pub(super) fn next_name(&self) -> String {
        self.0.sweeper.next_name()
    }

    pub(super) fn sweeper(&self) -> &Arc<Sweeper> {
        &self.0.sweeper
    }
}

#[diagnostic::do_not_recommend]
impl AsLease for Session {
    type Owns = Session;

    fn number(&self) -> i64 {
        self.id().get()
    }
}

impl Awaited<Session> {
    /// Stands in for [`Session::id`], and gives the session itself, which `lease` refuses as a temporary.
    #[doc(hidden)]
    pub fn id(self) -> Session {
        self.0
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("id", &self.id())
            .finish_non_exhaustive()
    }
}
