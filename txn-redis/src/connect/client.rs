//! Sends one request to the primary for its keys.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::Instant;
use txn_core::error::{Error, SetOutcome};
use txn_core::retry::{Budget, Repeat, Timeouts, after};

use super::confirm::{Receipt, Site};
use super::conn::Conn;
use super::directory::Directory;
use super::link::Link;
use super::node::{Lane, Route};
use super::role;
use super::slot::Slot;
use crate::command::effects::Writes;

/// How many redirections one try follows. A slot that has moved and is moving again takes two.
const MAX_REDIRECTIONS: usize = 4;

/// How long a write that has run may be waited for, however near its call's deadline is.
const LEAST_WAIT: Duration = Duration::from_millis(500);

/// What the calls of one store need to reach Redis.
#[derive(Clone)]
pub(crate) struct Client {
    pub directory: Arc<Directory>,
    pub timeouts: Timeouts,
    pub waits_for_replicas: bool,
}

/// How a request is to be sent.
#[derive(Clone, Copy)]
pub(crate) struct Request {
    pub slot: Option<Slot>,
    pub writes: Writes,
    pub lane: Lane,
    /// How long its connection may have been silent.
    pub patience: Duration,
}

impl Client {
    pub(crate) fn new(directory: Directory) -> Client {
        Client {
            directory: Arc::new(directory),
            timeouts: Timeouts::default(),
            waits_for_replicas: true,
        }
    }

    /// A request on the main connection.
    pub(crate) fn request(&self, slot: Option<Slot>, writes: Writes) -> Request {
        Request {
            slot,
            writes,
            lane: Lane::Main,
            patience: self.timeouts.timeout,
        }
    }

    /// Makes `attempt` until there is an answer, as `repeat` allows. It bounds its own requests.
    pub(crate) fn retry<T, F: Future<Output = Result<T, Error>>>(
        budget: &Budget,
        repeat: Repeat,
        attempt: impl FnMut() -> F,
    ) -> impl Future<Output = Result<T, Error>> {
        budget.retry_recovering(repeat, attempt, |error, _| ready(Err(error)))
    }

    /// Makes one try, on a shared connection. `wrote` tells from the answer whether it wrote.
    pub(crate) async fn send<T, F: Future<Output = Result<T, Error>>>(
        &self,
        budget: &Budget,
        request: Request,
        commands: impl Fn(Conn) -> F,
        wrote: impl Fn(&T) -> bool,
    ) -> Result<(T, Receipt), Error> {
        let (started, is_sent) = (Instant::now(), AtomicBool::new(false));
        let (commands, wrote, is_sent) = (&commands, &wrote, &is_sent);
        let on_link = move |route: Route, link: Arc<Link>| async move {
            let receipt = match request.writes {
                Writes::Never => Receipt::default(),
                _ => self.prepare(&route, &link).await?,
            };
            is_sent.store(true, Relaxed);
            let answer = commands(link.conn.asking(route.is_asking));
            let answer = match request.writes {
                Writes::Always => answer.await?,
                _ => self.if_primary(&link, wrote, answer).await?,
            };
            let receipt = if wrote(&answer) {
                receipt
            } else {
                Receipt::default()
            };
            Ok((answer, receipt))
        };
        let on_route = move |route: Route| async move {
            is_sent.store(false, Relaxed);
            let shared = route.node.lane(request.lane);
            shared
                .send(started, request.patience, |link| {
                    on_link(route.clone(), link)
                })
                .await
        };
        let result = self.routed(budget, request.slot, on_route).await;
        result.map_err(|error| {
            if is_sent.load(Relaxed) {
                error
            } else {
                error.into_not_executed()
            }
        })
    }

    /// Runs `request` on the primary for `slot`, and follows redirections, all within one timeout.
    pub(crate) async fn routed<T, F: Future<Output = Result<T, Error>>>(
        &self,
        budget: &Budget,
        slot: Option<Slot>,
        request: impl Fn(Route) -> F,
    ) -> Result<T, Error> {
        let follow = async {
            let mut route = self.directory.primary(slot).await?;
            let mut redirections = 0;
            loop {
                let node = Arc::clone(&route.node);
                // The box keeps the futures of all callers small enough for a debug build's stack.
                let error = match Box::pin(request(route)).await {
                    Ok(answer) => return Ok(answer),
                    Err(error) => error,
                };
                redirections += 1;
                match self.directory.redirection(&node, &error) {
                    Some(next) if redirections <= MAX_REDIRECTIONS => route = next,
                    _ => return Err(error),
                }
            }
        };
        budget
            .once(follow)
            .await
            .map_err(|error| self.directory.failed(error))
    }

    /// The result of `request`, unless it comes from a replica and `wrote` nothing.
    pub(crate) async fn if_primary<T>(
        &self,
        link: &Link,
        wrote: impl Fn(&T) -> bool,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        // A cluster's replica answers `MOVED`.
        if self.directory.is_cluster() {
            request.await
        } else {
            role::checked(link.conn.clone(), wrote, request).await
        }
    }

    /// Gets `link` ready for a write, and gives the receipt for it. An error is `NotExecuted`.
    pub(crate) async fn prepare(&self, route: &Route, link: &Arc<Link>) -> Result<Receipt, Error> {
        if !self.waits_for_replicas {
            return Ok(Receipt::default());
        }
        let site = Site {
            directory: Arc::clone(&self.directory),
            node: Arc::clone(&route.node),
            link: Arc::clone(link),
            timeout: self.timeouts.timeout,
        };
        site.prepare().await
    }

    /// The moment at which a call with this `budget` stops waiting for replicas.
    pub(crate) fn wait_limit(budget: &Budget) -> Instant {
        budget.wait_limit().max(after(LEAST_WAIT))
    }
}
