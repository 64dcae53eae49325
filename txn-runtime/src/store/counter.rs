//! Counters. The adds that wait on one store go to the server as one compare-and-swap.

use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::fmt;
use std::sync::{Arc, Mutex};

use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::call::{Call, Link};
use super::seen::Seen;
use super::swap::{self, Change, Memo};
use crate::common::background::catch_panic;
use crate::common::codec::{self, BigEndian};
use crate::common::error::{Error, ErrorKind, Outcome, invalid, is_transient, runtime_gone};
use crate::common::key::{AsKey, Key, KeyFor, bytes_of};
use crate::common::printing::Literal;
use crate::common::queues::KeyQueues;
use crate::common::retry::{Attempts, Budget};
use crate::common::sync::locked;
use crate::common::trace::Span;

/// How many idle counters a store remembers the value of, which saves each a read.
const MAX_IDLE: usize = 1024;

/// A key that can hold a counter: a string, bytes, a `Key<i64>` or a `Key<BigEndian<i64>>`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a counter's key",
    label = "expected a string, bytes, a `Key<i64>` or a `Key<BigEndian<i64>>`"
)]
pub trait CounterKey: AsKey {
    /// Whether the count is stored as eight bytes, rather than as text.
    #[doc(hidden)]
    const BIG_ENDIAN: bool;
}

#[diagnostic::do_not_recommend]
impl<K: KeyFor<i64>> CounterKey for K {
    const BIG_ENDIAN: bool = false;
}

#[diagnostic::do_not_recommend]
impl CounterKey for Key<BigEndian<i64>> {
    const BIG_ENDIAN: bool = true;
}

#[diagnostic::do_not_recommend]
impl CounterKey for &Key<BigEndian<i64>> {
    const BIG_ENDIAN: bool = true;
}

/// An `i64` under one key, from [`Store::counter`](crate::Store::counter). A missing key is 0.
#[derive(Clone)]
pub struct Counter {
    place: Place,
    link: Arc<Link>,
    counters: Arc<Counters>,
    queues: Arc<KeyQueues<Memo>>,
}

/// Where a count is stored, and how.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Place {
    key: Arc<[u8]>,
    big_endian: bool,
}

/// The counters of one store.
#[derive(Default)]
pub(crate) struct Counters(Mutex<State>);

#[derive(Default)]
struct State {
    /// A counter is here exactly while it has a [`Worker`] on that runtime. A worker on another
    /// runtime would be of no use while that is idle.
    waiting: HashMap<(runtime::Id, Place), Vec<Add>>,
    idle: HashMap<Place, Memo>,
}

struct Add {
    delta: i64,
    budget: Budget,
    reply: oneshot::Sender<Result<i64, Error>>,
}

impl Counters {
    pub(crate) fn in_use(&self) -> usize {
        locked(&self.0).waiting.len()
    }
}

impl Counter {
    pub(super) fn new<K: CounterKey>(
        key: &K,
        link: &Arc<Link>,
        counters: &Arc<Counters>,
        queues: &Arc<KeyQueues<Memo>>,
    ) -> Counter {
        let place = Place {
            key: bytes_of(key).into(),
            big_endian: K::BIG_ENDIAN,
        };
        Counter {
            place,
            link: Arc::clone(link),
            counters: Arc::clone(counters),
            queues: Arc::clone(queues),
        }
    }

    /// Adds `delta`, and returns the count that this very add produced.
    ///
    /// # Errors
    /// [`Invalid`](ErrorKind::Invalid) if this add would overflow; those beside it still count.
    pub async fn add(&self, delta: i64) -> Result<i64, Error> {
        let (reply, replied) = oneshot::channel();
        let slot = (Handle::current().id(), self.place.clone());
        if let Some(memo) = self.enqueue(
            &slot,
            Add {
                delta,
                budget: self.link.limits.start(),
                reply,
            },
        ) {
            // No caller does the work itself: dropping that one would leave the others in doubt.
            tokio::spawn(
                Worker {
                    counter: self.clone(),
                    slot,
                    memo,
                    retired: false,
                }
                .run(),
            );
        }
        replied.await.map_err(|_| runtime_gone())?
    }

    /// The current count.
    pub async fn get(&self) -> Result<i64, Error> {
        self.place
            .count(&Seen::read(&Call::start(&self.link), &self.place.key).await?)
    }

    /// Returns what to start a worker with, if the counter has none.
    fn enqueue(&self, slot: &(runtime::Id, Place), add: Add) -> Option<Memo> {
        let state = &mut *locked(&self.counters.0);
        match state.waiting.entry(slot.clone()) {
            Occupied(waiting) => {
                waiting.into_mut().push(add);
                None
            }
            Vacant(waiting) => {
                waiting.insert(vec![add]);
                Some(state.idle.remove(&self.place).unwrap_or_default())
            }
        }
    }

    /// Moves the waiting adds to `batch`, and drops those whose caller has gone.
    fn collect(&self, slot: &(runtime::Id, Place), batch: &mut Vec<Add>) {
        if let Some(waiting) = locked(&self.counters.0).waiting.get_mut(slot) {
            batch.append(waiting);
        }
        batch.retain(|add| !add.reply.is_closed());
    }
}

impl fmt::Debug for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Counter({})", Literal(&self.place.key))
    }
}

type Counts = Vec<Result<i64, Error>>;

impl Place {
    fn count(&self, seen: &Seen) -> Result<i64, Error> {
        let count = if self.big_endian {
            seen.decode(&self.key)?.map(|BigEndian(count)| count)
        } else {
            seen.decode(&self.key)?
        };
        Ok(count.unwrap_or(0))
    }

    /// What to write, and what each add of `batch` then returns.
    fn sum(&self, mut count: i64, batch: &[Add]) -> Result<(Change, Counts), Error> {
        let add = |add: &Add| {
            let overflow = || {
                invalid(format!(
                    "adding {} to the counter {} would overflow",
                    add.delta,
                    Literal(&self.key)
                ))
            };
            count = count.checked_add(add.delta).ok_or_else(overflow)?;
            Ok(count)
        };
        let counts: Counts = batch.iter().map(add).collect();
        let change = match (counts.iter().any(Result::is_ok), self.big_endian) {
            (false, _) => Change::Keep,
            (true, true) => Change::Put(codec::encode(&self.key, &BigEndian(count))?),
            (true, false) => Change::Put(codec::encode(&self.key, &count)?),
        };
        Ok((change, counts))
    }
}

/// The task that serves one counter until no add is waiting.
struct Worker {
    counter: Counter,
    slot: (runtime::Id, Place),
    memo: Memo,
    retired: bool,
}

impl Worker {
    async fn run(mut self) {
        let mut batch = Vec::new();
        while !self.retired {
            // Lets the callers that were just answered join this batch.
            tokio::task::yield_now().await;
            self.counter.collect(&self.slot, &mut batch);
            let counts = self.swap(&mut batch).await;
            self.answer(&mut batch, counts);
        }
    }

    /// Answers the adds at the front of `batch`. The rest have time left for another try.
    async fn swap(&mut self, batch: &mut Vec<Add>) -> Counts {
        let Some(oldest) = batch.first() else {
            return Vec::new();
        };
        let Counter {
            place,
            link,
            queues,
            ..
        } = &self.counter;
        let call = Call {
            link: Arc::clone(link),
            budget: oldest.budget.clone().for_queue(),
        };
        let (span, mut attempts) = (Span::add(), Attempts::default());
        let swap = async {
            let mut permit = queues.acquire(&place.key, &call.budget).await?;
            if permit.state.written.is_none() {
                permit.state = std::mem::take(&mut self.memo);
            }
            let counts = swap::run(&call, &place.key, &mut permit, &mut attempts, |seen| {
                let count = place.count(seen)?;
                self.counter.collect(&self.slot, batch);
                place.sum(count, batch)
            })
            .await?;
            self.memo = permit.state.clone();
            counts
        };
        let result = span.around(catch_panic(swap)).await;
        span.count("adds", batch.len());
        span.end(&attempts, &result);
        result.unwrap_or_else(|error| {
            let out_of_time = error.outcome() == Outcome::NotExecuted
                && (is_transient(&error) || error.kind() == ErrorKind::Contended);
            let cutoff = call.budget.deadline.max(Instant::now());
            batch
                .iter()
                .take_while(|add| !out_of_time || add.budget.deadline <= cutoff)
                .map(|_| Err(error.clone()))
                .collect()
        })
    }

    /// Replies to the front of `batch`, and retires if no add is left. It is one step under the lock,
    /// so that the first caller to come back finds the memo, and does not set off without the others.
    fn answer(&mut self, batch: &mut Vec<Add>, counts: Counts) {
        let place = &self.counter.place;
        let mut state = locked(&self.counter.counters.0);
        for (add, count) in batch.drain(..counts.len()).zip(counts) {
            let _ = add.reply.send(count);
        }
        if batch.is_empty() && state.waiting.get(&self.slot).is_some_and(Vec::is_empty) {
            state.waiting.remove(&self.slot);
            if state.idle.len() == MAX_IDLE {
                state.idle.clear();
            }
            state
                .idle
                .insert(place.clone(), std::mem::take(&mut self.memo));
            self.retired = true;
        }
    }
}

impl Drop for Worker {
    /// If the runtime shuts down, the adds that wait are told.
    fn drop(&mut self) {
        if !self.retired {
            locked(&self.counter.counters.0).waiting.remove(&self.slot);
        }
    }
}
