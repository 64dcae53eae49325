//! A back end whose type is forgotten.

use std::fmt;
use std::sync::Arc;

use super::hub::Hub;
use super::raw::Raw;
use super::{Backend, Transport};
use crate::common::error::Error;
use crate::common::key::Seal;
use crate::kv::{Kv, Outgoing, Route};
use crate::wire::{Request, Response};

/// Stands for any [`Backend`]. A plain [`Store`](crate::Store) is a `Store<Erased>`, and
/// [`Store::erased`](crate::Store::erased) makes one.
pub struct Erased {
    transport: Arc<Transport>,
    pub(crate) raw: Arc<dyn Raw>,
    pub(crate) hub: Hub,
}

impl Erased {
    pub(crate) fn new(transport: Arc<Transport>, raw: Arc<dyn Raw>) -> Erased {
        Erased {
            hub: Hub::new(Arc::clone(&transport), Arc::clone(&raw)),
            transport,
            raw,
        }
    }
}

impl Kv for Erased {
    fn execute(&self, request: Request) -> impl Future<Output = Result<Response, Error>> + Send {
        self.transport.send(request.into())
    }

    fn txn_route(&self, _: Seal) -> Route<'_> {
        self.transport.route
    }

    fn txn_send(
        &self,
        outgoing: Outgoing,
        _: Seal,
    ) -> impl Future<Output = Result<Response, Error>> + Send {
        self.transport.send(outgoing)
    }

    fn txn_grant(&self, seconds: u64, _: Seal) -> impl Future<Output = Result<i64, Error>> + Send {
        self.transport.grant(seconds)
    }

    fn txn_lease_keys(
        &self,
        lease: i64,
        _: Seal,
    ) -> impl Future<Output = Result<Option<Vec<Vec<u8>>>, Error>> + Send {
        self.transport.lease_keys(lease)
    }

    fn txn_log_in(&self, _: Seal) -> impl Future<Output = Result<bool, Error>> + Send {
        self.transport.log_in()
    }
}

impl Backend for Erased {
    fn txn_raw(&self, _: Seal) -> Arc<dyn Raw> {
        Arc::clone(&self.raw)
    }
}

impl fmt::Debug for Erased {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Erased").finish_non_exhaustive()
    }
}
