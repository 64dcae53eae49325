//! From a `Txn` to its output: route, validate, lower, send, and read the reply.

use txn_core::error::Error;
use txn_core::key::Seal;
use txn_core::trace::Span;

use super::Txn;
use super::lower::{Lowered, Options, RequestSize, add_witnesses, lower, ttl_needs_backend};
use super::output::{Decoder, Output, Parts, Shape};
use crate::kv::{Kv, Outgoing, Route};
use crate::wire::{Request, Response};

/// A transaction that has passed every check, as a request with full keys. It can be sent many times.
#[derive(Clone)]
pub(crate) struct Prepared {
    pub(crate) outgoing: Outgoing,
    pub(crate) size: RequestSize,
    shape: Shape,
}

impl Prepared {
    /// Sends a copy of the request.
    pub(crate) async fn send(&self, kv: &impl Kv) -> Result<Response, Error> {
        let size = RequestSize::of(&self.outgoing.request);
        send(kv, self.outgoing.clone(), size).await
    }

    /// The parts of the output in what `send` gave, with keys as the user knows them.
    pub(crate) fn read(&self, mut response: Response) -> Result<Parts, Error> {
        self.outgoing.namespace.strip_response(&mut response);
        self.shape.unpack(response)
    }
}

/// Sends a request of that `size`, with the witnesses that keep a refusal from splitting the cluster.
/// A batch comes later, but has no read beside a write, and so needs none.
async fn send(kv: &impl Kv, mut outgoing: Outgoing, size: RequestSize) -> Result<Response, Error> {
    let witnesses = add_witnesses(&mut outgoing.request);
    let needed = RequestSize::of(&outgoing.request).budget.ops;
    let sent = kv.txn_send(outgoing, Seal).await;
    let mut response = sent.map_err(|error| size.explain(error, needed))?;
    witnesses.strip(&mut response)?;
    Ok(response)
}

impl<R> Txn<R> {
    /// Checks the transaction, and makes its request.
    pub(crate) fn lower(self) -> Result<Lowered, Error> {
        let options = self.options(Route::PLAIN);
        lower(self.plan.validate()?, options)
    }

    pub(super) fn options(&self, route: Route<'_>) -> Options {
        Options {
            serializable: self.serializable,
            packed: self.plan.is_packed,
            adds_marker: route.adds_marker,
        }
    }

    /// Everything that one commit along `route` does before it sends.
    pub(crate) fn prepare(mut self, route: Route<'_>) -> Result<Prepared, Error> {
        let goes_alone = self.adds_job();
        let options = self.options(route);
        let Lowered {
            request,
            shape,
            size,
        } = lower(self.routed(route)?.plan.validate()?, options)?;
        if size.has_ttl && !route.is_backend {
            return Err(ttl_needs_backend());
        }
        let outgoing = Outgoing {
            request,
            has_ttl: size.has_ttl,
            namespace: route.namespace.clone(),
            goes_alone,
        };
        Ok(Prepared {
            outgoing,
            size,
            shape,
        })
    }

    /// The request, and the decoder for its reply, for sending it yourself.
    ///
    /// ```
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let client = MemoryKv::new();
    /// let (request, decoder) = txn! { count prefix "/k/" }.into_request()?;
    /// assert_eq!(decoder.decode(client.execute(request).await?)?, 0);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// What [`commit`](Txn::commit) would refuse before sending.
    pub fn into_request(self) -> Result<(Request, Decoder<R>), Error> {
        let lowered = self
            .routed(Route::PLAIN)?
            .lower()?
            .for_any_sender(add_witnesses)?;
        Ok((lowered.request, Decoder::new(lowered.shape)))
    }
}

impl<R: Output> Txn<R> {
    /// Sends the transaction as one atomic request. A bare client sends it once, and never retries.
    ///
    /// ```
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let client = MemoryKv::new();
    /// let claim = txn! { if "/owner" absent => put "/owner" = "me"; else => count "/owner" };
    /// assert_eq!(claim.clone().commit(&client).await?, Branch::Then(()));
    /// assert_eq!(claim.commit(&client).await?, Branch::Else(1));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// A condition that fails is `Ok(Else(…))`, not an error. After an error, see
    /// [`Error::outcome`] before you send the transaction again.
    ///
    /// # Cancel safety
    /// If the future is dropped, the transaction may still run, as a whole.
    #[expect(clippy::manual_async_fn, reason = "the signature promises `Send`")]
    pub fn commit(self, kv: impl Kv) -> impl Future<Output = Result<R, Error>> + Send {
        async move {
            let span = Span::commit();
            let commit = async {
                let route = kv.txn_route(Seal);
                let Prepared {
                    outgoing,
                    size,
                    shape,
                } = self.prepare(route)?;
                span.count("compares", size.compares);
                span.count("ops", size.ops);
                let mut response = send(&kv, outgoing, size).await?;
                route.namespace.strip_response(&mut response);
                let mut parts = shape.unpack(response)?;
                span.arm(parts.first_condition());
                R::read(&mut parts)
            };
            span.around(commit)
                .await
                .inspect_err(|error| span.fail(error))
        }
    }
}
