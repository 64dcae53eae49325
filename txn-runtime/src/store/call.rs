//! One call on a store: its deadline, and which of its requests may be sent again.

use std::sync::Arc;

use super::batch::{self, Answer};
use super::core::Core;
use super::leases;
use crate::backend::Transport;
use crate::common::branch::Branch;
use crate::common::error::{Error, SetOutcome};
use crate::common::key::Seal;
use crate::common::retry::{Budget, Repeat};
use crate::kv::{Kv, Outgoing, Route};
use crate::txn::ids::Revision;
use crate::txn::lower::writes;
use crate::txn::output::Output;
use crate::txn::{Cond, Txn};
use crate::wire::{Request, Response};

/// A call in progress. As a `Kv`, it takes full keys, and resends what is read-only or provably
/// did not run.
#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) core: Arc<Core>,
    pub(crate) budget: Budget,
    /// Whether its writes may be sent again when they may have run.
    writes: Repeat,
    /// Whether its writes keep out of batches.
    goes_alone: bool,
}

/// What became of a loop's write.
pub(super) enum Commit<E> {
    Applied(Revision),
    /// The guard did not hold, and this is what the `else` arm read.
    Refused(E),
    /// It was in doubt, and has been settled: it did not run, and cannot any more.
    Void,
}

impl Call {
    pub(crate) fn start(core: &Arc<Core>) -> Call {
        Call::with_budget(core, core.settings.limits.start())
    }

    /// A call that will queue on a key.
    pub(crate) fn start_loop(core: &Arc<Core>) -> Call {
        Call::with_budget(core, core.settings.limits.start().for_queue())
    }

    pub(crate) fn with_budget(core: &Arc<Core>, budget: Budget) -> Call {
        Call {
            core: Arc::clone(core),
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

    /// This call, for a write whose place in a line is its revision.
    pub(crate) fn unbatched(self) -> Call {
        Call {
            goes_alone: true,
            ..self
        }
    }

    pub(crate) fn transport(&self) -> &Transport {
        &self.core.shared.transport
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

    /// Runs a loop's `writes` if `guard` holds, and its `reads` if not.
    pub(super) async fn commit<E: Output>(
        &self,
        guard: Cond,
        writes: Txn<()>,
        reads: Txn<E>,
    ) -> Result<Commit<E>, Error> {
        let commit = crate::txn! { if guard => run writes, revision; else => run reads };
        let ended = match &self.core.settings.markers {
            Some(markers) => Box::pin(markers.commit_or_void(self, commit)).await,
            None => commit.commit(self).await.map(Some),
        };
        Ok(match ended.map_err(Error::into_unknown_if_executed)? {
            Some(Branch::Then(((), revision))) => Commit::Applied(revision),
            Some(Branch::Else(found)) => Commit::Refused(found),
            None => Commit::Void,
        })
    }

    /// Sends `outgoing` until there is an answer, as far as that is safe.
    pub(super) async fn send(&self, mut outgoing: Outgoing) -> Result<Response, Error> {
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
                    Box::pin(leases::send_with_ttl(self, copy)).await
                } else {
                    self.send_once(copy).await
                }
            }
        };
        let mend = |error, sent| self.transport().mend_login(error, sent, &self.budget);
        self.budget.retry_mending(repeat, attempt, mend).await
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
    pub(super) async fn offer(&self, outgoing: Outgoing) -> Result<Answer, Error> {
        let send = async {
            if self.core.settings.batching
                && let Some(kind) = batch::Kind::of(&outgoing, self.transport().route)
            {
                batch::send(&self.core, kind, outgoing.request).await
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
