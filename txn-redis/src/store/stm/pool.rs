//! Connections for `stm`. `WATCH` belongs to a connection, so each call needs one to itself.
//!
//! A call keeps its connection while its closure runs, and that closure may wait for another call.
//! With a single queue, the two could wait for each other. So the connections come in tiers of
//! eight, each with its own queue, and nearly all calls use the first. A call that is made inside a
//! closure starts one tier deeper than that closure's call. A call whose tier is stuck moves one deeper.

use std::sync::{Arc, Mutex};

use txn_core::error::{Error, ErrorKind};
use txn_core::error::{SetOutcome, not_executed};
use txn_core::retry::{Budget, Repeat};
use txn_core::task::sync::locked;
use txn_core::turns::KeyTurns;

use redis::aio::MultiplexedConnection;
use tokio::runtime::{self, Handle};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use super::tier::{self, Tier};
use crate::failure;
use crate::store::{connection, primary};

/// How many connections stay open between calls: enough for calls that nest once.
const MAX_IDLE: usize = 2 * tier::SIZE;

tokio::task_local! {
    /// The tier of the call whose closure is being polled.
    static DEPTH: usize;
}

/// Runs the `closure` of a call in the tier `depth`.
pub(crate) fn inside<F: Future>(depth: usize, closure: F) -> impl Future<Output = F::Output> {
    DEPTH.scope(depth, closure)
}

/// What the `stm` calls of one store share.
pub(crate) struct Pool {
    client: redis::Client,
    tiers: Mutex<Vec<Arc<Tier>>>,
    /// None of these is watching a key. Each works only while the runtime that opened it runs.
    idle: Mutex<Vec<(runtime::Id, MultiplexedConnection)>>,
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
    pool: Arc<Pool>,
    tier: Arc<Tier>,
    depth: usize,
    budget: Budget,
    /// Absent before the first use, and after any failure.
    conn: Option<MultiplexedConnection>,
    _permit: OwnedSemaphorePermit,
}

impl Pool {
    pub(crate) fn new(client: redis::Client) -> Pool {
        Pool {
            client,
            tiers: Mutex::default(),
            idle: Mutex::default(),
            queues: KeyTurns::default(),
        }
    }

    /// Waits for the right to a connection.
    pub(crate) async fn checkout(self: &Arc<Self>, budget: Budget) -> Result<Checkout, Error> {
        let began = Instant::now();
        let mut depth = DEPTH.try_with(|outer| outer + 1).unwrap_or(0);
        loop {
            let tier = self.tier(depth);
            if let Some(permit) = tier.enter(began, &budget).await? {
                let conn = self.take_idle();
                return Ok(Checkout {
                    pool: Arc::clone(self),
                    tier,
                    depth,
                    budget,
                    conn,
                    _permit: permit,
                });
            }
            depth += 1;
        }
    }

    fn take_idle(&self) -> Option<MultiplexedConnection> {
        let (mut idle, ours) = (locked(&self.idle), Handle::current().id());
        let position = idle.iter().rposition(|(runtime, _)| *runtime == ours)?;
        Some(idle.remove(position).1)
    }

    fn tier(&self, depth: usize) -> Arc<Tier> {
        let mut tiers = locked(&self.tiers);
        if tiers.len() <= depth {
            tiers.resize_with(depth + 1, || Arc::new(Tier::new()));
        }
        Arc::clone(&tiers[depth])
    }

    /// A connection that may use `MULTI`. Where that is refused, the writes behind it run unguarded.
    async fn open(&self) -> Result<MultiplexedConnection, Error> {
        let mut conn = connection::open(&self.client).await?;
        let probe = redis::pipe()
            .cmd("MULTI")
            .cmd("EXEC")
            .exec_async(&mut conn)
            .await;
        probe
            .map_err(failure::error)
            .map_err(Error::into_not_executed)?;
        Ok(conn)
    }
}

impl Checkout {
    /// Its tier.
    pub(crate) fn depth(&self) -> usize {
        self.depth
    }

    /// Sends a `request` that writes nothing.
    ///
    /// While nothing is watched, it also makes sure that the server is no replica, and is sent again
    /// on a new connection if need be. Later it is not, as that connection would watch nothing.
    pub(crate) async fn read<T, F: Future<Output = Result<T, Error>>>(
        &mut self,
        watched: Watched,
        request: impl Fn(MultiplexedConnection) -> F,
    ) -> Result<T, Error> {
        if watched == Watched::Keys {
            return self.send(request).await.map_err(Error::into_not_executed);
        }
        let mut kept = self.conn.take();
        let (pool, request) = (&self.pool, &request);
        let send = || {
            let kept = kept.take();
            self.tier.observe(async move {
                let conn = match kept {
                    Some(conn) => conn,
                    None => pool.open().await?,
                };
                Ok((
                    primary::checked(conn.clone(), |_| false, request).await?,
                    conn,
                ))
            })
        };
        let (reply, conn) = self
            .budget
            .retry(Repeat::Idempotent, send)
            .await
            .map_err(Error::into_not_executed)?;
        self.conn = Some(conn);
        Ok(reply)
    }

    /// Sends `request` once, on the connection that the attempt's earlier requests used.
    pub(crate) async fn send<T, F: Future<Output = Result<T, Error>>>(
        &mut self,
        request: impl FnOnce(MultiplexedConnection) -> F,
    ) -> Result<T, Error> {
        let lost = || not_executed(ErrorKind::Unavailable, "the attempt's connection was lost");
        let conn = self.conn.take().ok_or_else(lost)?;
        let reply = self
            .tier
            .observe(self.budget.once(request(conn.clone())))
            .await?;
        self.conn = Some(conn);
        Ok(reply)
    }

    /// Keeps the connection for another call. It must not be watching a key.
    pub(crate) fn put_back(self) {
        let mut idle = locked(&self.pool.idle);
        idle.extend(self.conn.map(|conn| (Handle::current().id(), conn)));
        if idle.len() > MAX_IDLE {
            idle.remove(0);
        }
    }
}
