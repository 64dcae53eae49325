//! The seam between a transaction and whatever sends it.

use std::sync::Arc;

use crate::common::error::Error;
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

    /// Gets a new token with the client's user name and password. False if this `Kv` cannot.
    #[doc(hidden)]
    fn txn_log_in(&self, _: Seal) -> impl Future<Output = Result<bool, Error>> + Send {
        async { Ok(false) }
    }
}

macro_rules! pointer {
    ($($type:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<K: Kv + ?Sized> Kv for $type {
            fn execute(&self, request: Request) -> impl Future<Output = Result<Response, Error>> + Send {
                (**self).execute(request)
            }

            fn txn_log_in(&self, seal: Seal) -> impl Future<Output = Result<bool, Error>> + Send {
                (**self).txn_log_in(seal)
            }
        }
    )*};
}

pointer!(&K, &mut K, Arc<K>);
