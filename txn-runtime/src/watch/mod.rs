//! The one watch stream that a store shares among everything that waits.
//!
//! A [`Subscription`] is one watch on that stream. It never outlives the stream: when the stream
//! breaks, every subscription ends, and its owner subscribes again from where it stands. So the
//! hub itself never has to resume anything.
//!
//! A subscription never has a gap. Where events may have been lost, it ends instead (`watcher.rs`).
//!
//! Each runtime has a stream of its own, served by a task there, since another runtime may be idle.

mod audit;
mod connection;
pub(crate) mod contest;
mod health;
mod inbox;
mod server_queue;
mod stream;
mod subscription;
mod table;
mod trigger;
mod watcher;

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

pub(crate) use inbox::{End, Next};
pub(crate) use subscription::Subscription;
pub(crate) use trigger::Trigger;

use txn_core::error::{Error, ErrorKind, Hint, SetOutcome, not_executed};
use txn_core::key::range::Keys;
use txn_core::retry::{Budget, Repeat};
use txn_core::task::background::in_task;
use txn_core::task::runtimes::PerRuntime;
use txn_core::task::sync::Signal;

use crate::send::transport::Transport;
use crate::txn::lower::DEFAULT_MAX_REQUEST_BYTES;
use crate::wire::Request;
use contest::Contest;
use inbox::Delivery;
use table::{Purpose, Table};
use watcher::Order;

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
    streams: PerRuntime<(), Signal<Table>>,
    /// The watches of [`Trigger`]s, which any number of waiters with the same timeout share.
    shared: PerRuntime<(Keys, Duration), Subscription>,
    turns: PerRuntime<Priority, Semaphore>,
    /// By their test, and by the timeout of their stores.
    contests: PerRuntime<(Request, Duration), Contest>,
    catch_up_silences: Arc<AtomicU32>,
}

/// Which stream a watch of events goes on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Carrier {
    Shared,
    /// One of its own, where a backlog holds up no other watch. It reports [`Next::Calm`].
    Own {
        /// Whether the backlog comes in pieces, and so takes bounded memory.
        in_fragments: bool,
    },
}

/// Whom a waiter takes turns with.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Priority {
    /// Those that the user asked for, such as `wait` and `follow`.
    Waits,
    /// Those that check a lock or a claim. A loss must not go unnoticed behind a crowd of the others.
    Claims,
}

impl Hub {
    pub(crate) fn new(transport: Arc<Transport>) -> Hub {
        let (streams, shared, turns) = Default::default();
        Hub {
            transport,
            streams,
            shared,
            turns,
            contests: PerRuntime::default(),
            catch_up_silences: Arc::default(),
        }
    }

    /// A watch that keeps the events of `keys` from the revision `start` on. 0 means from now.
    pub(crate) async fn events(
        &self,
        keys: &Keys,
        start: i64,
        carrier: Carrier,
        budget: &Budget,
    ) -> Result<Arc<Subscription>, Error> {
        let order = Order {
            start,
            in_fragments: carrier == Carrier::Own { in_fragments: true },
            ..order(keys, Delivery::Events, budget)?
        };
        let subscribe = || match carrier {
            Carrier::Shared => self.subscribe(order.clone()),
            Carrier::Own { .. } => self.subscribe_alone(order.clone()),
        };
        self.established(keys, budget, subscribe).await
    }

    /// A subscription that gets no events, and lasts as long as the shared stream. See
    /// [`Subscription::vouches_for`]. The stream's checks may read the first of `keys`.
    pub(crate) async fn witness(
        &self,
        keys: &Keys,
        budget: &Budget,
    ) -> Result<Arc<Subscription>, Error> {
        let order = order(keys, Delivery::Nothing, budget)?;
        self.established(keys, budget, || self.subscribe(order.clone()))
            .await
    }

    /// A trigger for any change of `spans` from now on.
    pub(crate) async fn trigger(&self, spans: &[Keys], budget: &Budget) -> Result<Trigger, Error> {
        let mut watches = Vec::new();
        // etcd refuses to watch an empty range, and nothing in one can change.
        for keys in spans.iter().filter(|keys| !keys.range().is_empty()) {
            let order = order(keys, Delivery::WakeUps, budget)?;
            watches.push(self.established(keys, budget, move || {
                self.shared.get_or_make(
                    (keys.clone(), budget.timeout),
                    Subscription::is_live,
                    || self.subscribe(order.clone()),
                )
            }));
        }
        try_join_all(watches).await.map(Trigger::new)
    }

    /// Runs `requests` once few enough other waiters are sending, or at `limit`.
    ///
    /// They run in a task, so a caller that is no longer polled keeps no turn from the others.
    pub(crate) fn in_turn<T: Send + 'static>(
        &self,
        priority: Priority,
        limit: Instant,
        requests: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> impl Future<Output = Result<T, Error>> {
        let make = || Arc::new(Semaphore::new(MAX_WOKEN_REQUESTS));
        let turns = self.turns.get_or_make(priority, |_| true, make);
        let requests = Box::pin(requests);
        in_task(async move {
            let _turn = timeout_at(limit, turns.acquire()).await;
            requests.await
        })
    }

    /// The contest among the waits that send `test`.
    pub(crate) fn contest(&self, test: Request, budget: &Budget) -> Arc<Contest> {
        self.contests
            .get_or_make((test, budget.timeout), |_| true, Arc::default)
    }

    fn subscribe(&self, order: Order) -> Arc<Subscription> {
        let open = || {
            let table = Table::new(Purpose::Shared, order.timeout, Arc::default());
            let table = Arc::new(Signal::new(table));
            self.serve(&table);
            table
        };
        let is_open = |table: &Signal<Table>| !table.lock().is_closed;
        let table = self.streams.get_or_make((), is_open, open);
        Arc::new(Subscription::new(table, order))
    }

    fn subscribe_alone(&self, order: Order) -> Arc<Subscription> {
        let silences = Arc::clone(&self.catch_up_silences);
        let table = Table::new(Purpose::CatchUp, order.timeout, silences);
        let table = Arc::new(Signal::new(table));
        let subscription = Subscription::new(Arc::clone(&table), order);
        self.serve(&table);
        Arc::new(subscription)
    }

    fn serve(&self, table: &Arc<Signal<Table>>) {
        tokio::spawn(stream::run(Arc::clone(table), Arc::clone(&self.transport)));
    }

    /// Subscribes until the server has created the watch.
    async fn established(
        &self,
        keys: &Keys,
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
                    let read = || self.transport.send(health::count(keys.clone(), 0));
                    self.transport
                        .retry(budget, Repeat::Idempotent, read)
                        .await
                        .map_err(Error::into_not_executed)?;
                    let message = format!("etcd refuses to watch {}: {reason}", keys.range());
                    let refusal = not_executed(ErrorKind::Auth, message);
                    refusals += 1;
                    if refusals == MAX_REFUSALS {
                        return Err(refusal);
                    }
                    // The read may have gone to a member that still takes the old login.
                    let stale = refusal.with_hint(Some(Hint::StaleLogin));
                    let _ = self.transport.recover_login(stale, sent, budget).await;
                    subscription.reopen_stream();
                }
                // A stream that was closing as we joined it ends us at once, so let its task finish.
                Ok(Err(_)) => tokio::task::yield_now().await,
            }
        }
    }
}

/// A watch of `keys` from now on.
fn order(keys: &Keys, delivery: Delivery, budget: &Budget) -> Result<Order, Error> {
    let bytes = keys.key.len() + keys.range_end.len();
    if bytes <= MAX_KEY_BYTES {
        return Ok(Order {
            keys: keys.clone(),
            start: 0,
            delivery,
            in_fragments: false,
            timeout: budget.timeout,
        });
    }
    let message = format!(
        "a key or span of {bytes} bytes is too long to watch; the limit is {MAX_KEY_BYTES}"
    );
    Err(not_executed(ErrorKind::TooLarge, message))
}
