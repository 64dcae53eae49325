//! Commits that touch different keys, or reads of single keys, sent as one request.
//!
//! A batch sits below a call's resends and markers. To each call it looks like the server: the
//! call hands over one request, and gets the reply or the error that it would have got alone.

mod packed;
mod reads;
mod writes;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::oneshot;
use tokio::time::timeout;
use txn_core::error::{Error, Outcome, runtime_gone, timed_out};
use txn_core::task::background::catch_panic;

use super::combiner::{Combiner, WorkerSlot};
use super::transport::Transport;
use crate::kv::{Outgoing, Route};
use crate::wire::{Request, Response};
use packed::Batch;

/// How long new requests gather behind a batch that has had no reply. Its member may be silent.
const PATIENCE: Duration = Duration::from_millis(50);

/// The requests that wait for the next batch, and where that is sent.
pub(crate) struct Batcher {
    waiting: Combiner<Kind, (Request, Caller)>,
    transport: Arc<Transport>,
    timeout: Duration,
}

type Caller = oneshot::Sender<Result<Answer, Error>>;

/// Reads and writes have batches of their own, so that no read waits for a disk.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Reads,
    Writes,
}

impl Kind {
    /// The kind of batch that `outgoing` may join, if any.
    pub(super) fn of(outgoing: &Outgoing, route: Route<'_>) -> Option<Kind> {
        if outgoing.goes_alone {
            None
        } else if writes::admits(&outgoing.request, route) {
            Some(Kind::Writes)
        } else {
            (reads::admits(&outgoing.request) && !route.limits_replies).then_some(Kind::Reads)
        }
    }
}

pub(super) enum Answer {
    Replied(Response),
    /// The call is to send its request itself. etcd has refused its batch, for something that may be
    /// only one member's fault.
    SendAlone(Request),
}

impl Batcher {
    pub(super) fn new(transport: Arc<Transport>, timeout: Duration) -> Arc<Batcher> {
        Arc::new(Batcher {
            waiting: Combiner::default(),
            transport,
            timeout,
        })
    }

    /// Sends `request` with whichever others are waiting.
    pub(super) async fn send(
        self: &Arc<Self>,
        kind: Kind,
        request: Request,
    ) -> Result<Answer, Error> {
        let (reply, answer) = oneshot::channel();
        if let Some(worker_slot) = self.waiting.join(kind, (request, reply)) {
            tokio::spawn(serve(Arc::clone(self), kind, worker_slot));
        }
        answer.await.map_err(|_| runtime_gone())?
    }
}

async fn serve(
    batcher: Arc<Batcher>,
    kind: Kind,
    mut worker_slot: WorkerSlot<Kind, (Request, Caller)>,
) {
    while worker_slot.next_round().await {
        let mut waiting = Vec::new();
        worker_slot.collect(&mut waiting);
        waiting.retain(|(_, reply)| !reply.is_closed());
        let batches = match kind {
            Kind::Reads => reads::pack(waiting),
            Kind::Writes => writes::pack(waiting),
        };
        let mut sends = Vec::new();
        for batch in batches {
            sends.push(send_batch(Arc::clone(&batcher), kind, batch));
        }
        let mut round = Box::pin(join_all(sends));
        if timeout(PATIENCE, &mut round).await.is_err() {
            tokio::spawn(round);
        }
        worker_slot.end_round(|| false);
    }
}

async fn send_batch(batcher: Arc<Batcher>, kind: Kind, batch: Batch<Caller>) {
    let Batch { request, members } = batch;
    let limit = batcher.timeout;
    let sent = async {
        timeout(limit, batcher.transport.send(request.into()))
            .await
            .unwrap_or_else(|_| Err(timed_out(limit)))
    };
    match catch_panic(sent).await.and_then(|response| match kind {
        Kind::Reads => reads::split(response, &members),
        Kind::Writes => writes::split(response, members.len()),
    }) {
        Ok(responses) => {
            for ((_, reply), response) in members.into_iter().zip(responses) {
                let _ = reply.send(Ok(Answer::Replied(response)));
            }
        }
        Err(error) => {
            let may_be_ones_fault = members.len() > 1
                && (kind == Kind::Reads || error.outcome() == Outcome::NotExecuted)
                && !error.is_transient();
            for (request, reply) in members {
                let _ = reply.send(if may_be_ones_fault {
                    Ok(Answer::SendAlone(request))
                } else {
                    Err(error.clone())
                });
            }
        }
    }
}
