//! All that loops, views and recipes need of a store.

use std::sync::Arc;

use txn_core::error::{Error, invalid};
use txn_core::key::Seal;

use crate::backend::driver::Driver;
use crate::backend::kv_only::needs_backend;
use crate::kv::{Kv, Outgoing, Route};
use crate::send::call::Call;
use crate::send::sender::Sender;
use crate::send::transport::Transport;
use crate::txn::Txn;
use crate::txn::output::Output;
use crate::watch::{Hub, Priority};
use crate::wire::namespace::Namespace;
use crate::wire::{Request, Response};

/// How a store sends, how it watches, and where its keys are. Clones are cheap.
#[derive(Clone)]
pub(crate) struct Context {
    pub(crate) sender: Arc<Sender>,
    pub(crate) namespace: Namespace,
    hub: Arc<Hub>,
}

impl Context {
    /// A context with the default settings, and no namespace.
    pub(crate) fn new(driver: Arc<dyn Driver>) -> Context {
        let transport = Arc::new(Transport::new(driver));
        Context {
            hub: Arc::new(Hub::new(Arc::clone(&transport))),
            sender: Arc::new(Sender::new(transport)),
            namespace: Namespace::Root,
        }
    }

    /// A call that starts now. It takes full keys.
    pub(crate) fn call(&self) -> Call {
        Call::start(&self.sender)
    }

    /// See [`Hub::in_turn`].
    pub(crate) fn in_turn<T: Send + 'static>(
        &self,
        priority: Priority,
        requests: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> impl Future<Output = Result<T, Error>> {
        let limit = self.call().budget.wait_limit();
        self.hub.in_turn(priority, limit, requests)
    }

    pub(crate) fn hub(&self) -> &Hub {
        &self.hub
    }

    /// What a transaction on the user's keys must know before it becomes a request.
    pub(crate) fn route(&self) -> Route<'_> {
        Route {
            namespace: &self.namespace,
            ..self.sender.transport.route
        }
    }

    /// Refuses `what`, unless there are leases and watches for it.
    pub(crate) fn check_backend(&self, what: &str) -> Result<(), Error> {
        if self.sender.transport.route.is_backend {
            Ok(())
        } else {
            Err(needs_backend(what))
        }
    }

    /// Commits a transaction on the user's keys, exactly once if that is turned on.
    pub(crate) async fn commit_once_if_on<R: Output>(&self, txn: Txn<R>) -> Result<R, Error> {
        match &self.sender.markers {
            Some(markers) => Box::pin(markers.commit(&self.call(), &self.namespace, txn)).await,
            None => txn.commit(self).await,
        }
    }
}

impl Kv for Context {
    async fn execute(&self, request: Request) -> Result<Response, Error> {
        self.namespace.check()?;
        // A request does not say which of its keys are full keys already, as those of a fence are.
        if !self.namespace.is_root() {
            return Err(invalid(
                "a namespaced `Store` cannot `execute` a request, since a fence in it would get the prefix twice; \
                 wrap the store that has no namespace, and put the namespace outside: \
                 `Store::from_kv(your_kv).namespace(…)`",
            ));
        }
        self.call().send(request.into()).await
    }

    fn txn_route(&self, _: Seal) -> Route<'_> {
        self.route()
    }

    async fn txn_send(&self, outgoing: Outgoing, _: Seal) -> Result<Response, Error> {
        self.call().send(outgoing).await
    }
}
