//! From a `Txn` to its output: route, validate, lower, send, and read the reply.

use txn_core::error::Error;
use txn_core::key::Seal;
use txn_core::trace::Span;

use super::Txn;
use super::lower::{Lowered, Options, RequestSize, add_witnesses, flat, lower, ttl_needs_backend};
use super::output::{Output, Shape};
use crate::kv::{Kv, Outgoing, Route};
use crate::wire::Response;

/// A transaction that has passed every check, as a request with full keys.
pub(crate) struct Prepared {
    pub(crate) outgoing: Outgoing,
    pub(crate) shape: Shape,
    pub(crate) size: RequestSize,
}

impl<R> Txn<R> {
    /// Checks the transaction, and makes its request.
    #[inline]
    pub(crate) fn lower(self) -> Result<Lowered, Error> {
        self.lower_for(Route::PLAIN)
    }

    #[inline]
    fn lower_for(mut self, route: Route<'_>) -> Result<Lowered, Error> {
        if let Some(conditional) = flat::conditional(&mut self) {
            return Ok(flat::lower(conditional));
        }
        let options = Options {
            adds_marker: route.adds_marker,
            ..self.options()
        };
        lower(self.plan.validate()?, options)
    }

    #[inline]
    pub(super) fn options(&self) -> Options {
        Options {
            serializable: self.serializable,
            packed: self.plan.is_packed,
            adds_marker: false,
        }
    }

    /// Everything that one commit along `route` does before it sends.
    #[inline]
    pub(crate) fn prepare(mut self, route: Route<'_>) -> Result<Prepared, Error> {
        let needs_own_revision = self.adds_job();
        let Lowered {
            request,
            shape,
            size,
        } = self.routed(route)?.lower_for(route)?;
        if size.has_ttl && !route.is_backend {
            return Err(ttl_needs_backend());
        }
        let outgoing = Outgoing {
            request,
            has_ttl: size.has_ttl,
            namespace: route.namespace.clone(),
            needs_own_revision,
        };
        Ok(Prepared {
            outgoing,
            shape,
            size,
        })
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
                    shape,
                    size,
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

/// Sends a request that nothing more will be added to. Every commit passes through here, so this
/// is where it gets the witnesses that keep a refusal from splitting the cluster. A batch comes
/// later, but has no read at its top level, and so needs none.
pub(crate) async fn send(
    kv: &impl Kv,
    mut outgoing: Outgoing,
    size: RequestSize,
) -> Result<Response, Error> {
    let witnesses = add_witnesses(&mut outgoing.request);
    let needed = RequestSize::of(&outgoing.request).budget.ops;
    let explain = |error| size.explain(error, needed);
    let mut response = kv.txn_send(outgoing, Seal).await.map_err(explain)?;
    witnesses.strip(&mut response)?;
    Ok(response)
}
