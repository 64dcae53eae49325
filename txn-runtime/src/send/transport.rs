//! A store's way to its server: the driver, and logging in again when etcd asks for that.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::Instant;
use txn_core::error::Error;
use txn_core::keep_alive::Renewal;
use txn_core::retry::{Budget, Repeat};

use super::login::Logins;
use crate::backend::driver::{Driver, LeasedKeys};
use crate::kv::{Outgoing, Route};
use crate::meters;
use crate::wire::Response;

/// A driver and its logins. Every key that passes through it is a full key. Only
/// [`retry`](Self::retry) has a timeout.
pub(crate) struct Transport {
    pub(crate) driver: Arc<dyn Driver>,
    pub(crate) route: Route<'static>,
    logins: Logins,
}

impl Transport {
    pub(crate) fn new(driver: Arc<dyn Driver>) -> Transport {
        meters::describe();
        Transport {
            route: driver.route(),
            driver,
            logins: Logins::default(),
        }
    }

    /// Sends one request, whose puts all have their leases.
    pub(crate) fn send(
        &self,
        outgoing: Outgoing,
    ) -> impl Future<Output = Result<Response, Error>> + Send {
        self.logged_in("txn", self.driver.send(outgoing.request))
    }

    /// Asks for one lease.
    pub(crate) async fn grant(&self, seconds: u64) -> Result<i64, Error> {
        self.logged_in("lease_grant", self.driver.grant(seconds))
            .await
    }

    /// Asks for the keys of a lease. `None` if the lease is gone.
    pub(crate) async fn lease_keys(&self, lease: i64) -> Result<Option<LeasedKeys>, Error> {
        self.logged_in("lease_time_to_live", self.driver.lease_keys(lease))
            .await
    }

    /// Starts a lease's time to live anew.
    pub(crate) async fn renew(&self, lease: i64) -> Result<Renewal, Error> {
        self.logged_in("lease_keep_alive", self.driver.renew(lease))
            .await
    }

    /// Ends a lease, unless it has ended already.
    pub(crate) async fn revoke(&self, lease: i64) -> Result<(), Error> {
        self.logged_in("lease_revoke", self.driver.revoke(lease))
            .await
    }

    /// Runs a request that carries the client's token, as [`Logins::around`] does. `method` labels its metrics.
    fn logged_in<T>(
        &self,
        method: &'static str,
        request: impl Future<Output = Result<T, Error>>,
    ) -> impl Future<Output = Result<T, Error>> {
        self.logins
            .around(|| self.driver.log_in(), meters::request(method, request))
    }

    /// Sends until there is an answer or the deadline passes, and logs in again if etcd asks for that.
    pub(crate) async fn retry<T, F>(
        &self,
        budget: &Budget,
        repeat: Repeat,
        mut send: impl FnMut() -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        self.retry_attempts(budget, repeat, || budget.once(send()))
            .await
    }

    /// Like [`retry`](Self::retry), where each `attempt` bounds its own requests with [`Budget::once`].
    pub(super) async fn retry_attempts<T, F>(
        &self,
        budget: &Budget,
        repeat: Repeat,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let mut is_resend = false;
        let attempt = || {
            if is_resend {
                meters::resend();
            }
            is_resend = true;
            attempt()
        };
        let recover = |error, sent| self.recover_login(error, sent, budget);
        budget.retry_recovering(repeat, attempt, recover).await
    }

    /// See [`Logins::recover`]. It is boxed because it is rare, and would make every call's future large.
    pub(crate) fn recover_login<'a>(
        &'a self,
        error: Error,
        sent: Instant,
        budget: &'a Budget,
    ) -> BoxFuture<'a, Result<Error, Error>> {
        Box::pin(
            self.logins
                .recover(error, sent, budget, self.driver.log_in()),
        )
    }
}
