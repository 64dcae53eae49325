//! The seam between a transaction and whatever sends it.

use std::sync::Arc;

pub(crate) use crate::wire::namespace::Namespace;

use txn_core::error::Error;
use txn_core::key::Seal;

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
        }
    )*};
}

pointer!(&K, &mut K, Arc<K>);
