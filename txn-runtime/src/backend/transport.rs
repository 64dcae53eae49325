//! A store's way to its `Kv`, whatever type that has.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::login::Logins;
use crate::common::error::Error;
use crate::common::key::Seal;
use crate::common::retry::{Budget, Repeat};
use crate::kv::{Kv, Namespace, Outgoing, Route};
use crate::wire::Response;

type LeasedKeys = Vec<Vec<u8>>;

/// `Kv` in a form that can stand behind `dyn`.
trait AnyKv: Send + Sync {
    fn send(&self, outgoing: Outgoing) -> BoxFuture<'_, Result<Response, Error>>;
    fn grant(&self, seconds: u64) -> BoxFuture<'_, Result<i64, Error>>;
    fn lease_keys(&self, lease: i64) -> BoxFuture<'_, Result<Option<LeasedKeys>, Error>>;
    fn log_in(&self) -> BoxFuture<'_, Result<bool, Error>>;
}

impl<K: Kv> AnyKv for K {
    fn send(&self, outgoing: Outgoing) -> BoxFuture<'_, Result<Response, Error>> {
        Box::pin(self.txn_send(outgoing, Seal))
    }

    fn grant(&self, seconds: u64) -> BoxFuture<'_, Result<i64, Error>> {
        Box::pin(self.txn_grant(seconds, Seal))
    }

    fn lease_keys(&self, lease: i64) -> BoxFuture<'_, Result<Option<LeasedKeys>, Error>> {
        Box::pin(self.txn_lease_keys(lease, Seal))
    }

    fn log_in(&self) -> BoxFuture<'_, Result<bool, Error>> {
        Box::pin(self.txn_log_in(Seal))
    }
}

/// A `Kv` and its logins. Every key that passes through it is a full key.
pub(crate) struct Transport {
    kv: Arc<dyn AnyKv>,
    pub(crate) route: Route<'static>,
    logins: Logins,
}

impl Transport {
    pub(crate) fn new(kv: Arc<impl Kv + 'static>) -> Transport {
        let route = Route {
            namespace: &Namespace::Root,
            ..kv.txn_route(Seal)
        };
        Transport {
            kv,
            route,
            logins: Logins::default(),
        }
    }

    /// Sends one request, with no timeout.
    pub(crate) fn send(
        &self,
        outgoing: Outgoing,
    ) -> impl Future<Output = Result<Response, Error>> + Send {
        self.logged_in(self.kv.send(outgoing))
    }

    /// Asks for one lease, with no timeout.
    pub(crate) fn grant(&self, seconds: u64) -> impl Future<Output = Result<i64, Error>> + Send {
        self.logged_in(self.kv.grant(seconds))
    }

    /// Runs a request that carries the client's token. See [`Logins::around`].
    pub(crate) fn logged_in<T>(
        &self,
        request: impl Future<Output = Result<T, Error>>,
    ) -> impl Future<Output = Result<T, Error>> {
        self.logins.around(|| self.kv.log_in(), request)
    }

    /// Asks for the keys of a lease, with no timeout. `None` if the lease is gone.
    pub(crate) fn lease_keys(
        &self,
        lease: i64,
    ) -> BoxFuture<'_, Result<Option<LeasedKeys>, Error>> {
        self.kv.lease_keys(lease)
    }

    /// Logs in once, with no timeout. False if the `Kv` cannot.
    pub(crate) async fn log_in(&self) -> Result<bool, Error> {
        self.kv.log_in().await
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
        let mend = |error, sent| self.mend_login(error, sent, budget);
        budget
            .retry_mending(repeat, || budget.once(send()), mend)
            .await
    }

    /// See [`Logins::mend`]. It is boxed because it is rare, and would make every call's future large.
    pub(crate) fn mend_login<'a>(
        &'a self,
        error: Error,
        sent: Instant,
        budget: &'a Budget,
    ) -> BoxFuture<'a, Result<Error, Error>> {
        Box::pin(self.logins.mend(error, sent, budget, self.log_in()))
    }
}
