//! A lease that is kept alive.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use etcd_client::Client;
use tokio::runtime::Handle;
use tokio::time::Instant;

use crate::backend::etcd_client::lease;
use crate::common::error::{Error, invalid};
use crate::common::keep_alive::KeepAlive;
use crate::common::retry::Repeat;
use crate::store::Store;
use crate::store::call::{Call, Link};
use crate::txn::build::AsLease;
use crate::txn::ids::LeaseId;

/// A lease that is renewed in the background, from [`Store::session`](crate::Store::session).
///
/// It survives broken connections and leader changes. Write `put k = v lease session` for a key that
/// ends with it. Once its last clone and its last [`Guard`](crate::Guard) are dropped, the lease is
/// revoked in the background.
#[derive(Clone)]
pub struct Session(pub(super) Arc<Inner>);

pub(super) struct Inner {
    id: LeaseId,
    acquisitions: AtomicU64,
    pub client: Arc<Client>,
    pub link: Arc<Link>,
    pub keep_alive: KeepAlive,
    /// For releasing a guard that is dropped outside any runtime.
    pub runtime: Handle,
}

impl Session {
    pub(super) async fn start(
        client: &Arc<Client>,
        link: &Arc<Link>,
        ttl: Duration,
    ) -> Result<Session, Error> {
        let Ok(seconds @ 1..) = u32::try_from(ttl.as_nanos().div_ceil(1_000_000_000)) else {
            return Err(invalid(format!(
                "a session's ttl must be above zero and at most {} seconds, not {ttl:?}",
                u32::MAX
            )));
        };
        let ttl = Duration::from_secs(seconds.into());
        // A lease that is granted twice leaves one that nobody knows, which expires.
        let grant = || async { Ok((Instant::now(), lease::grant(client, seconds).await?)) };
        let mut call = Call::start(link);
        call.budget = call.budget.for_ttl(ttl);
        let (sent, id) = call.retry(Repeat::Idempotent, grant).await?;
        let renew = {
            let (client, link) = (Arc::clone(client), Arc::clone(link));
            move || {
                let (client, call) = (Arc::clone(&client), Call::start(&link));
                async move {
                    let sent = Instant::now();
                    match call.budget.once(lease::renew(&client, id)).await {
                        Err(error) => Err(call
                            .mend_login(error, sent)
                            .await
                            .unwrap_or_else(|error| error)),
                        answer => answer,
                    }
                }
            }
        };
        let revoke = {
            let (client, link) = (Arc::clone(client), Arc::clone(link));
            move || {
                let (client, call) = (Arc::clone(&client), Call::start(&link));
                async move {
                    call.retry(Repeat::Idempotent, || lease::revoke(&client, id))
                        .await
                }
            }
        };
        Ok(Session(Arc::new(Inner {
            id,
            acquisitions: AtomicU64::new(0),
            client: Arc::clone(client),
            link: Arc::clone(link),
            keep_alive: KeepAlive::start(ttl, sent, renew, revoke),
            runtime: Handle::current(),
        })))
    }

    /// The lease.
    pub fn id(&self) -> LeaseId {
        self.0.id
    }

    /// Waits until the lease can no longer be counted on: etcd says that it is gone, the session
    /// was closed, or the `ttl` has passed since the last confirmed renewal was sent. A session
    /// never comes back from that.
    pub async fn lost(&self) {
        self.0.keep_alive.liveness().lost().await;
    }

    /// Revokes the lease, which deletes its keys and releases its locks. If that fails, the session
    /// has still ended; call this again, or let the lease expire.
    pub async fn close(&self) -> Result<(), Error> {
        self.0.keep_alive.close().await
    }

    /// The last part of a key that no other acquisition has.
    pub(super) fn next_name(&self) -> String {
        format!(
            "{:x}-{:x}",
            self.0.id.get(),
            self.0.acquisitions.fetch_add(1, Ordering::Relaxed)
        )
    }
}

#[diagnostic::do_not_recommend]
impl AsLease for Session {
    fn number(&self) -> i64 {
        self.id().get()
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("id", &self.id())
            .finish_non_exhaustive()
    }
}

impl Store<Client> {
    /// Starts a lease that is renewed in the background. `ttl` is rounded up to whole seconds.
    ///
    /// # Errors
    /// [`Invalid`](crate::ErrorKind::Invalid) if `ttl` is zero.
    pub async fn session(&self, ttl: Duration) -> Result<Session, Error> {
        Session::start(&self.kv, &self.link, ttl).await
    }
}
