//! The seam between a transaction and whatever sends it.

mod namespace;
pub(crate) mod ttl;

use std::sync::Arc;

pub(crate) use namespace::Namespace;

use crate::common::error::{Error, invalid};
use crate::common::key::Seal;
use crate::wire::{Request, Response};

/// Something that runs a transaction: an etcd client, a [`Store`](crate::Store), or your own.
///
/// ```
/// use txn_runtime::wire::{Request, Response};
/// use txn_runtime::{Error, Kv};
///
/// struct Logged<K>(K);
///
/// impl<K: Kv> Kv for Logged<K> {
///     async fn execute(&self, request: Request) -> Result<Response, Error> {
///         println!("{} compares", request.compare.len());
///         self.0.execute(request).await
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot run a transaction",
    label = "not a `Kv`",
    note = "pass an `etcd_client::Client`, a `KvClient` or a `Store`",
    note = "for an older etcd-client, turn on txn-runtime's feature for its version, such as `etcd-client-0_18`"
)]
pub trait Kv: Send + Sync {
    /// Runs `request` atomically, and returns its reply.
    fn execute(&self, request: Request) -> impl Future<Output = Result<Response, Error>> + Send;

    /// What a transaction must know of this `Kv` before it becomes a request.
    #[doc(hidden)]
    fn txn_route(&self, _: Seal) -> Route<'_> {
        Route::PLAIN
    }

    /// Runs a request that was made for this `Kv`'s [`Route`], so its keys are full keys.
    #[doc(hidden)]
    fn txn_send(
        &self,
        outgoing: Outgoing,
        _: Seal,
    ) -> impl Future<Output = Result<Response, Error>> + Send {
        self.execute(outgoing.request)
    }

    /// Makes a lease that lives for at least `seconds`.
    #[doc(hidden)]
    fn txn_grant(&self, _seconds: u64, _: Seal) -> impl Future<Output = Result<i64, Error>> + Send {
        async { Err(invalid("this `Kv` has no leases")) }
    }

    /// The keys that a lease has, or `None` if the lease is gone.
    #[doc(hidden)]
    fn txn_lease_keys(
        &self,
        _lease: i64,
        _: Seal,
    ) -> impl Future<Output = Result<Option<Vec<Vec<u8>>>, Error>> + Send {
        async { Err(invalid("this `Kv` has no leases")) }
    }

    /// Gets a new token with the client's user name and password. False if this `Kv` cannot.
    #[doc(hidden)]
    fn txn_log_in(&self, _: Seal) -> impl Future<Output = Result<bool, Error>> + Send {
        async { Ok(false) }
    }
}

/// Where a `Kv` puts a transaction's keys, and what it can do besides running requests.
#[expect(unnameable_types, reason = "only hidden methods use it")]
#[derive(Clone, Copy)]
pub struct Route<'a> {
    pub(crate) namespace: &'a Namespace,
    /// Whether there is a [`Backend`](crate::live::Backend) behind it, with no user's `Kv` between.
    pub(crate) is_backend: bool,
    /// Whether it is known to refuse large replies, as a `KvClient` does.
    pub(crate) limits_replies: bool,
    /// Whether exactly-once will add ops of its own to the request.
    pub(crate) adds_marker: bool,
}

impl Route<'_> {
    /// Of a `Kv` that only runs requests.
    pub(crate) const PLAIN: Route<'static> = Route {
        namespace: &Namespace::Root,
        is_backend: false,
        limits_replies: false,
        adds_marker: false,
    };

    /// Of a bare back end.
    #[cfg(any(feature = "any-etcd-client", feature = "testing"))]
    pub(crate) const BACKEND: Route<'static> = Route {
        is_backend: true,
        ..Route::PLAIN
    };
}

/// A request with full keys, and what its sender must know of it.
#[expect(unnameable_types, reason = "only hidden methods use it")]
#[derive(Clone)]
pub struct Outgoing {
    pub(crate) request: Request,
    /// Whether some of its puts still need a lease. See [`ttl`].
    pub(crate) has_ttl: bool,
    /// The namespace that its keys were given in.
    pub(crate) namespace: Namespace,
    /// Whether it must keep out of batches, as when its revision is its place in a queue.
    pub(crate) goes_alone: bool,
}

impl From<Request> for Outgoing {
    fn from(request: Request) -> Outgoing {
        Outgoing {
            request,
            has_ttl: false,
            namespace: Namespace::Root,
            goes_alone: false,
        }
    }
}

macro_rules! pointer {
    ($($type:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<K: Kv + ?Sized> Kv for $type {
            fn execute(&self, request: Request) -> impl Future<Output = Result<Response, Error>> + Send {
                (**self).execute(request)
            }

            fn txn_route(&self, seal: Seal) -> Route<'_> {
                (**self).txn_route(seal)
            }

            fn txn_send(&self, outgoing: Outgoing, seal: Seal) -> impl Future<Output = Result<Response, Error>> + Send {
                (**self).txn_send(outgoing, seal)
            }

            fn txn_grant(&self, seconds: u64, seal: Seal) -> impl Future<Output = Result<i64, Error>> + Send {
                (**self).txn_grant(seconds, seal)
            }

            fn txn_lease_keys(&self, lease: i64, seal: Seal) -> impl Future<Output = Result<Option<Vec<Vec<u8>>>, Error>> + Send {
                (**self).txn_lease_keys(lease, seal)
            }

            fn txn_log_in(&self, seal: Seal) -> impl Future<Output = Result<bool, Error>> + Send {
                (**self).txn_log_in(seal)
            }
        }
    )*};
}

pointer!(&K, &mut K, Arc<K>);
