//! The driver of a `Kv` that is not a `Backend`.

use futures_util::future::BoxFuture;
use txn_core::error::{Error, invalid};
use txn_core::keep_alive::Renewal;
use txn_core::key::Seal;

use super::driver::{Driver, LeasedKeys, WatchStream};
use crate::kv::{Kv, Route};
use crate::wire::{Request, Response};

/// Runs requests, and refuses everything else.
pub(crate) struct KvOnly<K>(pub(crate) K);

/// The error for `what`, which needs a lease or a watch, on a store that has neither.
pub(crate) fn needs_backend(what: &str) -> Error {
    invalid(format!(
        "{what} needs leases or watches, but this store was made by `Store::from_kv`, and a `Kv` \
         only runs transactions; make the store with `Store::new`, from an `etcd_client::Client` \
         or a `MemoryKv`"
    ))
}

fn no_leases<'a, T>() -> BoxFuture<'a, Result<T, Error>> {
    Box::pin(async { Err(needs_backend("a session, a registration or exactly-once")) })
}

impl<K: Kv> Driver for KvOnly<K> {
    fn route(&self) -> Route<'static> {
        Route {
            limits_replies: self.0.txn_route(Seal).limits_replies,
            ..Route::PLAIN
        }
    }

    fn send(&self, request: Request) -> BoxFuture<'_, Result<Response, Error>> {
        Box::pin(self.0.execute(request))
    }

    fn grant(&self, _: u64) -> BoxFuture<'_, Result<i64, Error>> {
        no_leases()
    }

    fn lease_keys(&self, _: i64) -> BoxFuture<'_, Result<Option<LeasedKeys>, Error>> {
        no_leases()
    }

    fn renew(&self, _: i64) -> BoxFuture<'_, Result<Renewal, Error>> {
        no_leases()
    }

    fn revoke(&self, _: i64) -> BoxFuture<'_, Result<(), Error>> {
        no_leases()
    }

    fn open_watches(&self) -> BoxFuture<'_, Result<Box<dyn WatchStream>, Error>> {
        Box::pin(async { Err(needs_backend("waiting for a change")) })
    }
}
