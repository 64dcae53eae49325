//! Connections for `stm`. `WATCH` belongs to a connection, so each call needs one to itself.
//!
//! A call keeps its connection while its closure runs, and that closure may wait for another call.
//! With a single queue, the two could wait for each other. So the connections come in tiers of
//! eight, each with its own queue, and nearly all calls use the first. A call that is made inside a
//! closure starts one tier deeper than that closure's call. A call whose tier is stuck moves one deeper.

use std::sync::{Arc, Mutex};

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;
use txn_core::error::{Error, ErrorKind, SetOutcome, not_executed};
use txn_core::retry::{Budget, Repeat};
use txn_core::task::sync::locked;
use txn_core::turns::KeyTurns;

use super::tier::Tier;
use crate::connect::{Client, Conn, Link, Receipt, Route, Slot};
use crate::failure;

tokio::task_local! {
    /// The tier of the call whose closure is being polled.
    static DEPTH: usize;
}

/// Runs the `closure` of a call in the tier `depth`.
pub(crate) fn inside<F: Future>(depth: usize, closure: F) -> impl Future<Output = F::Output> {
    DEPTH.scope(depth, closure)
}

/// What the `stm` calls of one store share.
#[derive(Default)]
pub(crate) struct Pool {
    tiers: Mutex<Vec<Arc<Tier>>>,
    /// The queues in which calls take turns at each key.
    pub queues: KeyTurns<()>,
}

/// What a checkout's connection watches, and so what a new connection would lose.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Watched {
    Nothing,
    Keys,
}

/// One call's right to a connection. Dropping it closes the connection, whatever state that is in.
pub(crate) struct Checkout {
    pub client: Client,
    tier: Arc<Tier>,
    depth: usize,
    budget: Budget,
    /// Absent before an attempt's first request, and after any failure.
    held: Option<Held>,
    _permit: OwnedSemaphorePermit,
}

/// A connection, and where it leads.
#[derive(Clone)]
struct Held {
    route: Route,
    link: Arc<Link>,
}

impl Held {
    fn conn(&self) -> Conn {
        self.link.conn.asking(self.route.is_asking)
    }
}

impl Pool {
    /// Waits for the right to a connection.
    pub(crate) async fn checkout(
        &self,
        client: &Client,
        budget: Budget,
    ) -> Result<Checkout, Error> {
        let began = Instant::now();
        let mut depth = DEPTH.try_with(|outer| outer + 1).unwrap_or(0);
        loop {
            let tier = self.tier(depth);
            if let Some(permit) = tier.enter(began, &budget).await? {
                return Ok(Checkout {
                    client: client.clone(),
                    tier,
                    depth,
                    budget,
                    held: None,
                    _permit: permit,
                });
            }
            depth += 1;
        }
    }

    fn tier(&self, depth: usize) -> Arc<Tier> {
        let mut tiers = locked(&self.tiers);
        if tiers.len() <= depth {
            tiers.resize_with(depth + 1, || Arc::new(Tier::new()));
        }
        Arc::clone(&tiers[depth])
    }
}

/// A new link that may use `MULTI`. Where that is refused, the writes behind it run unguarded.
async fn open(route: &Route) -> Result<Arc<Link>, Error> {
    let link = route.node.open().await?;
    let mut probe = redis::pipe();
    probe.cmd("MULTI").cmd("EXEC");
    let answer = probe.exec_async(&mut link.conn.clone()).await;
    answer.map_err(|error| failure::error(error).into_not_executed())?;
    Ok(link)
}

impl Checkout {
    /// Its tier.
    pub(crate) fn depth(&self) -> usize {
        self.depth
    }

    /// Sends a `request` that writes nothing, and whose keys are in `slot`.
    ///
    /// While nothing is watched, it finds the primary for that slot, and is sent again on a new
    /// connection if need be. Later it is not, as that connection would watch nothing.
    pub(crate) async fn read<T, F: Future<Output = Result<T, Error>>>(
        &mut self,
        watched: Watched,
        slot: Option<Slot>,
        request: impl Fn(Conn) -> F,
    ) -> Result<T, Error> {
        if watched == Watched::Keys {
            return self.send(request).await.map_err(Error::into_not_executed);
        }
        self.put_back();
        let (client, budget, tier, request) = (&self.client, &self.budget, &self.tier, &request);
        let mut is_first_try = true;
        let attempt = || {
            // What broke one idle connection has probably broken the others.
            let may_reuse = std::mem::take(&mut is_first_try);
            tier.observe(client.routed(budget, slot, move |route| async move {
                let link = match may_reuse.then(|| route.node.take_idle()).flatten() {
                    Some(link) => link,
                    None => open(&route).await?,
                };
                let held = Held { route, link };
                let reply = client
                    .if_primary(&held.link, |_| false, request(held.conn()))
                    .await?;
                Ok((reply, held))
            }))
        };
        let answer = Client::retry(budget, Repeat::Idempotent, attempt).await;
        let (reply, held) = answer.map_err(Error::into_not_executed)?;
        self.held = Some(held);
        Ok(reply)
    }

    /// Sends `request` once, on the connection that the attempt's earlier requests used.
    pub(crate) async fn send<T, F: Future<Output = Result<T, Error>>>(
        &mut self,
        request: impl FnOnce(Conn) -> F,
    ) -> Result<T, Error> {
        self.on_held(|held| request(held.conn())).await
    }

    /// Gets the attempt's connection ready for a write, and gives the receipt for it.
    pub(crate) async fn prepare(&mut self) -> Result<Receipt, Error> {
        let client = self.client.clone();
        let prepare = |held: Held| async move { client.prepare(&held.route, &held.link).await };
        self.on_held(prepare)
            .await
            .map_err(Error::into_not_executed)
    }

    async fn on_held<T, F: Future<Output = Result<T, Error>>>(
        &mut self,
        request: impl FnOnce(Held) -> F,
    ) -> Result<T, Error> {
        let lost = || not_executed(ErrorKind::Unavailable, "the attempt's connection was lost");
        let held = self.held.take().ok_or_else(lost)?;
        let answer = self
            .tier
            .observe(self.budget.once(Box::pin(request(held.clone()))))
            .await;
        let reply = answer.map_err(|error| self.client.directory.failed(error))?;
        self.held = Some(held);
        Ok(reply)
    }

    /// Keeps the connection for another attempt or call. It must not be watching a key.
    pub(crate) fn put_back(&mut self) {
        if let Some(Held { route, link }) = self.held.take() {
            route.node.put_back(link);
        }
    }
}
