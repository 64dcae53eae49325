//! One call on a store: its deadline, and which of its requests may be sent again.

use std::sync::Arc;

use txn_core::error::{Error, SetOutcome};
use txn_core::key::Seal;
use txn_core::retry::{Budget, Repeat};

use super::batch::{self, Answer};
use super::leases::{KEYS_PER_LEASE, LeaseClass, may_be_revoked};
use super::sender::Sender;
use super::transport::Transport;
use crate::kv::{Kv, Outgoing, Route};
use crate::txn::Txn;
use crate::txn::lower::writes;
use crate::txn::output::Output;
use crate::wire::{Request, Response, ttl};

/// A call in progress. As a `Kv`, it takes full keys, and resends what is read-only or provably
/// did not run.
#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) sender: Arc<Sender>,
    pub(crate) budget: Budget,
    /// Whether its writes may be sent again when they may have run.
    writes: Repeat,
    /// Whether its requests keep out of batches.
    goes_alone: bool,
}

impl Call {
    /// A call that starts now.
    pub(crate) fn start(sender: &Arc<Sender>) -> Call {
        Call::with_budget(sender, sender.timeouts.start())
    }

    /// A call that starts now, and will take turns on a key.
    pub(crate) fn start_loop(sender: &Arc<Sender>) -> Call {
        Call::with_budget(sender, sender.timeouts.start().for_queue())
    }

    pub(crate) fn with_budget(sender: &Arc<Sender>, budget: Budget) -> Call {
        Call {
            sender: Arc::clone(sender),
            budget,
            writes: Repeat::AtMostOnce,
            goes_alone: false,
        }
    }

    /// This call, for writes that do no harm when they run twice.
    pub(crate) fn idempotent(self) -> Call {
        Call {
            writes: Repeat::Idempotent,
            ..self
        }
    }

    /// This call, for a write that needs a revision of its own, as joining a line does. The writes
    /// of a batch share one.
    pub(crate) fn unbatched(self) -> Call {
        Call {
            goes_alone: true,
            ..self
        }
    }

    pub(crate) fn transport(&self) -> &Transport {
        &self.sender.transport
    }

    /// Sends a request that may run twice until there is an answer, or the deadline passes.
    pub(crate) async fn retry<T, F>(&self, send: impl FnMut() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        self.transport()
            .retry(&self.budget, Repeat::Idempotent, send)
            .await
    }

    /// Runs a loop's read. Whatever became of the read, the loop has written nothing.
    pub(crate) async fn read<R: Output>(&self, read: Txn<R>) -> Result<R, Error> {
        read.commit(self).await.map_err(Error::into_not_executed)
    }

    /// Sends `outgoing` until there is an answer, as far as that is safe.
    pub(crate) async fn send(&self, mut outgoing: Outgoing) -> Result<Response, Error> {
        let is_write = writes(&outgoing.request.success) || writes(&outgoing.request.failure);
        let repeat = if is_write {
            self.writes
        } else {
            Repeat::Idempotent
        };
        outgoing.goes_alone |= self.goes_alone;
        let attempt = || {
            let copy = outgoing.clone();
            // A batch of reads may have timed out because its values together were too large.
            outgoing.goes_alone |= !is_write;
            async move {
                if copy.has_ttl {
                    Box::pin(send_with_ttl(self, copy)).await
                } else {
                    self.send_once(copy).await
                }
            }
        };
        self.transport()
            .retry_attempts(&self.budget, repeat, attempt)
            .await
    }

    /// Sends one copy of a request whose puts all have their leases.
    async fn send_once(&self, mut outgoing: Outgoing) -> Result<Response, Error> {
        loop {
            outgoing = match self.offer(outgoing).await? {
                Answer::Replied(response) => return Ok(response),
                Answer::SendAlone(request) => Outgoing {
                    goes_alone: true,
                    ..request.into()
                },
            };
        }
    }

    /// Offers such a request to the next batch, or sends it at once if no batch may take it.
    async fn offer(&self, outgoing: Outgoing) -> Result<Answer, Error> {
        let send = async {
            if let Some(batcher) = &self.sender.batcher
                && let Some(kind) = batch::Kind::of(&outgoing, self.transport().route)
            {
                batcher.send(kind, outgoing.request).await
            } else {
                self.transport().send(outgoing).await.map(Answer::Replied)
            }
        };
        self.budget.once(send).await
    }
}

impl Kv for Call {
    fn execute(&self, request: Request) -> impl Future<Output = Result<Response, Error>> + Send {
        self.send(request.into())
    }

    fn txn_route(&self, _: Seal) -> Route<'_> {
        self.transport().route
    }

    fn txn_send(
        &self,
        outgoing: Outgoing,
        _: Seal,
    ) -> impl Future<Output = Result<Response, Error>> + Send {
        self.send(outgoing)
    }
}

/// Gives the `ttl` puts of `outgoing` their leases, and sends it. Each send checks them afresh.
async fn send_with_ttl(call: &Call, mut outgoing: Outgoing) -> Result<Response, Error> {
    let mut has_checked_leases = false;
    loop {
        match call.offer(with_leases(call, outgoing.clone()).await?).await {
            Ok(Answer::Replied(response)) => return Ok(response),
            Ok(Answer::SendAlone(_)) => outgoing.goes_alone = true,
            // If it happens with checked leases too, the missing lease is the user's.
            Err(error) if may_be_revoked(&error) && !has_checked_leases => {
                call.sender.leases.doubt_all();
                has_checked_leases = true;
            }
            Err(error) => return Err(error),
        }
    }
}

async fn with_leases(call: &Call, mut outgoing: Outgoing) -> Result<Outgoing, Error> {
    let lease = |needed: u64, keys| {
        let class = LeaseClass::for_ttl(&outgoing.namespace, needed);
        call.sender
            .leases
            .lease(call.transport(), &call.budget, class, keys)
    };
    ttl::fill(&mut outgoing.request, KEYS_PER_LEASE, lease).await?;
    Ok(Outgoing {
        has_ttl: false,
        ..outgoing
    })
}
