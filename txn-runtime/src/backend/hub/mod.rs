//! The one watch stream that a store shares among everything that waits.
//!
//! A [`Subscription`] is one watch on that stream. It never outlives the stream: when the stream
//! breaks, every subscription ends, and its owner subscribes again from where it stands. So the
//! hub itself never has to resume anything.
//!
//! Each runtime has a stream of its own, served by a task there, since another runtime may be idle.

mod driver;
mod health;
mod subscription;
mod table;
mod trigger;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::runtime::{self, Handle};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

pub(crate) use subscription::{End, Subscription};
pub(crate) use trigger::{Trigger, Wake};

use super::Transport;
use super::raw::Raw;
use crate::common::error::{Error, ErrorKind, Hint, SetOutcome, refused};
use crate::common::key_range::Keys;
use crate::common::retry::{Budget, Repeat};
use crate::common::sync::{Registry, Signal};
use crate::txn::lower::DEFAULT_MAX_REQUEST_BYTES;
use subscription::Delivery;
use table::Table;

/// How many of a store's waiters send requests at once. Thousands that woke together would
/// overload etcd, and their writes would time out with no known outcome.
const MAX_WOKEN_REQUESTS: usize = 128;

/// How often etcd may refuse a watch of keys that it lets us read, before we give up.
const MAX_REFUSALS: usize = 3;

/// The most bytes in the two ends of a watched span: etcd's default limit on a request. A command
/// that is too large would break the stream for every watch on it.
const MAX_KEY_BYTES: usize = DEFAULT_MAX_REQUEST_BYTES;

/// A store's watch streams.
pub(crate) struct Hub {
    transport: Arc<Transport>,
    raw: Arc<dyn Raw>,
    streams: Registry<runtime::Id, Signal<Table>>,
    /// The watches of [`Trigger`]s, which any number of waiters with the same timeout share.
    shared: Registry<(runtime::Id, Keys, Duration), Subscription>,
    turns: Registry<(runtime::Id, Lane), Semaphore>,
}

/// Whom a waiter takes turns with.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Lane {
    /// Those that the user asked for, such as `wait` and `follow`.
    Waits,
    /// Those that check a lock or a claim. A loss must not go unnoticed behind a crowd of the others.
    Claims,
}

/// A waiter's turn to send requests. It ends when it is dropped.
pub(crate) struct Turn {
    _permit: Option<OwnedSemaphorePermit>,
}

impl Hub {
    pub(crate) fn new(transport: Arc<Transport>, raw: Arc<dyn Raw>) -> Hub {
        let (streams, shared, turns) = Default::default();
        Hub {
            transport,
            raw,
            streams,
            shared,
            turns,
        }
    }

    /// A watch that keeps the events of `keys` from the revision `start` on. 0 means from now.
    pub(crate) async fn events(
        &self,
        keys: &Keys,
        start: i64,
        budget: &Budget,
    ) -> Result<Arc<Subscription>, Error> {
        check_length(keys)?;
        self.established(budget, || {
            self.subscribe(keys, start, Delivery::Events, budget.timeout)
        })
        .await
    }

    /// A trigger for any change of `spans` from now on.
    pub(crate) async fn trigger(&self, spans: &[Keys], budget: &Budget) -> Result<Trigger, Error> {
        let mut watches = Vec::new();
        // etcd refuses to watch an empty range, and nothing in one can change.
        for keys in spans.iter().filter(|keys| !keys.range().is_empty()) {
            check_length(keys)?;
            watches.push(self.established(budget, move || {
                let subscribe = || self.subscribe(keys, 0, Delivery::WakeUps, budget.timeout);
                self.shared.get_or_make(
                    (Handle::current().id(), keys.clone(), budget.timeout),
                    Subscription::is_live,
                    subscribe,
                )
            }));
        }
        try_join_all(watches).await.map(Trigger::new)
    }

    /// Waits until few enough other waiters are sending. At the deadline it goes ahead anyway,
    /// because those may be futures that nobody polls.
    pub(crate) async fn turn(&self, lane: Lane, budget: &Budget) -> Turn {
        let make = || Arc::new(Semaphore::new(MAX_WOKEN_REQUESTS));
        let turns = self
            .turns
            .get_or_make((Handle::current().id(), lane), |_| true, make);
        let permit = timeout_at(budget.wait_limit(), turns.acquire_owned()).await;
        Turn {
            _permit: permit.ok().and_then(Result::ok),
        }
    }

    fn subscribe(
        &self,
        keys: &Keys,
        start: i64,
        delivery: Delivery,
        timeout: Duration,
    ) -> Arc<Subscription> {
        let start_driver = || {
            let table = Arc::new(Signal::new(Table::new(timeout)));
            tokio::spawn(driver::run(
                Arc::clone(&table),
                Arc::clone(&self.transport),
                Arc::clone(&self.raw),
            ));
            table
        };
        let is_open = |table: &Signal<Table>| !table.lock().is_closed;
        let table = self
            .streams
            .get_or_make(Handle::current().id(), is_open, start_driver);
        Arc::new(Subscription::new(
            table,
            keys.clone(),
            start,
            delivery,
            timeout,
        ))
    }

    /// Subscribes until the server has created the watch.
    async fn established(
        &self,
        budget: &Budget,
        subscribe: impl Fn() -> Arc<Subscription>,
    ) -> Result<Arc<Subscription>, Error> {
        let (limit, mut refusals) = (budget.wait_limit(), 0);
        loop {
            let (subscription, sent) = (subscribe(), Instant::now());
            match timeout_at(limit, subscription.created()).await {
                Ok(Ok(())) => return Ok(subscription),
                Err(_) => return Err(subscription.outage().into_not_executed()),
                Ok(Err(End::Failed(error))) => return Err(error.into_not_executed()),
                Ok(Err(End::Refused(reason))) => {
                    // etcd gives the same reason for a denied key and for a stream whose login has
                    // expired. A read tells them apart, and logs in again if it has to.
                    let read = || {
                        self.transport
                            .send(health::count(subscription.keys().clone()))
                    };
                    self.transport
                        .retry(budget, Repeat::Idempotent, read)
                        .await
                        .map_err(Error::into_not_executed)?;
                    let message = format!(
                        "etcd refuses to watch {}: {reason}",
                        subscription.keys().range()
                    );
                    let refusal = refused(ErrorKind::Auth, message);
                    refusals += 1;
                    if refusals == MAX_REFUSALS {
                        return Err(refusal);
                    }
                    // The read may have gone to a member that still takes the old login.
                    let stale = refusal.with_hint(Some(Hint::StaleLogin));
                    let _ = self.transport.mend_login(stale, sent, budget).await;
                    subscription.reopen_stream();
                }
                // A stream that was closing as we joined it ends us at once, so let its task finish.
                Ok(Err(End::Broken | End::Compacted)) => tokio::task::yield_now().await,
            }
        }
    }
}

fn check_length(keys: &Keys) -> Result<(), Error> {
    let bytes = keys.key.len() + keys.range_end.len();
    if bytes <= MAX_KEY_BYTES {
        return Ok(());
    }
    let message = format!(
        "a key or span of {bytes} bytes is too long to watch; the limit is {MAX_KEY_BYTES}"
    );
    Err(refused(ErrorKind::TooLarge, message))
}
