//! Loops, counters and locks, all written with `txn!`.

pub(crate) mod call;
mod counter;
#[cfg(feature = "etcd-client-0_21")]
mod markers;
mod seen;
mod stm;
mod streak;
mod swap;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use counter::{Counter, CounterKey};
pub use stm::Tx;

use call::{Call, Link};
use counter::Counters;
use seen::Seen;
use swap::{Change, Memo};

use crate::common::codec::{self, Decode, Encode};
use crate::common::error::Error;
use crate::common::key::{KeyFor, bytes_of};
use crate::common::queues::KeyQueues;
use crate::common::retry::Attempts;
use crate::common::trace::Span;
use crate::kv::Kv;
use crate::wire::{Request, Response};

/// A [`Kv`] with timeouts and safe resends, and the loops, counters and locks that stand on one.
///
/// It resends only what is read-only or provably did not run. A loop backs off on conflict, ends at
/// its deadline with [`Contended`](crate::ErrorKind::Contended), keeps the lease of each key that it
/// puts, and stops at a write whose outcome is [`Unknown`](crate::Outcome::Unknown).
///
/// Clones are cheap, and share the queues in which calls for one key wait instead of colliding.
/// Every call needs a Tokio runtime with its timer on, and may be dropped at any point.
///
/// ```
/// use txn_runtime::{Error, Store};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Error> {
/// # let client = txn_runtime::testing::MemoryKv::new();
/// let store = Store::new(client);
/// assert_eq!(store.update("/stock", |old: Option<u32>| old.unwrap_or(0) + 5).await?, 5);
/// assert_eq!(store.counter("/orders").add(1).await?, 1);
///
/// store.stm(async |tx| {
///     let stock: u32 = tx.get("/stock").await?.unwrap_or(0);
///     tx.put("/shipped", stock);
///     tx.delete("/stock");
///     Ok::<_, Error>(())
/// }).await?;
/// # Ok(()) }
/// ```
pub struct Store<K> {
    pub(crate) kv: Arc<K>,
    pub(crate) link: Arc<Link>,
    counters: Arc<Counters>,
    updates: Arc<KeyQueues<Memo>>,
    /// Apart from `updates`, so that a closure may call `update` without queueing behind itself.
    stms: Arc<KeyQueues<stm::Handover>>,
}

impl<K: Kv + 'static> Store<K> {
    /// A store with a timeout of 5 seconds and a deadline of 30.
    pub fn new(kv: K) -> Self {
        let kv = Arc::new(kv);
        let link = Arc::new(Link::new(Arc::clone(&kv)));
        Store {
            kv,
            link,
            counters: Arc::default(),
            updates: Arc::default(),
            stms: Arc::default(),
        }
    }
}

impl<K> Store<K> {
    /// Sets how long each request may wait for its reply.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        self.relinked(|link| link.limits.timeout = timeout)
    }

    /// Sets how long each call may go on trying. No request starts after that, except to find out
    /// whether a write ran, and one that is under way gets half a second more. Zero means one attempt.
    #[must_use]
    pub fn with_deadline(self, deadline: Duration) -> Self {
        self.relinked(|link| link.limits.deadline = deadline)
    }

    /// Adds are combined only with those that have the same settings.
    fn relinked(mut self, change: impl FnOnce(&mut Link)) -> Self {
        change(Arc::make_mut(&mut self.link));
        Store {
            counters: Arc::default(),
            ..self
        }
    }

    /// Replaces the value of `key` by what `change` makes of it, and returns that.
    ///
    /// `change` may run several times, also on values that turn out to be stale, so it should have
    /// no effects of its own.
    pub async fn update<V: Encode + Decode>(
        &self,
        key: impl KeyFor<V>,
        mut change: impl FnMut(Option<V>) -> V,
    ) -> Result<V, Error> {
        self.swap(bytes_of(&key).to_vec(), move |key, old| {
            let new = change(old);
            Ok((Change::Put(codec::encode(key, &new)?), new))
        })
        .await
    }

    /// Like [`update`](Store::update), but `change` can delete the key with `None`, or end the call
    /// with an error. That error is returned only if it came from a value read during this call.
    pub async fn try_update<V: Encode + Decode, E: From<Error>>(
        &self,
        key: impl KeyFor<V>,
        mut change: impl FnMut(Option<V>) -> Result<Option<V>, E>,
    ) -> Result<Option<V>, E> {
        self.swap(bytes_of(&key).to_vec(), move |key, old| {
            match change(old)? {
                Some(new) => Ok((Change::Put(codec::encode(key, &new)?), Some(new))),
                None => Ok((Change::Delete, None)),
            }
        })
        .await
    }

    async fn swap<V: Decode, T, E: From<Error>>(
        &self,
        key: Vec<u8>,
        mut change: impl FnMut(&[u8], Option<V>) -> Result<(Change, T), E>,
    ) -> Result<T, E> {
        let (call, span) = (Call::start_loop(&self.link), Span::update());
        let mut attempts = Attempts::default();
        let run = async {
            let mut permit = self.updates.acquire(&key, &call.budget).await?;
            let change = |seen: &Seen| change(&key, seen.decode(&key)?);
            swap::run(&call, &key, &mut permit, &mut attempts, change).await
        };
        let result = span.around(run).await;
        span.end(&attempts, &result);
        result?
    }

    /// The counter at `key`. It is stored as decimal text, or as eight bytes if `key` is a
    /// `Key<BigEndian<i64>>`.
    pub fn counter(&self, key: impl CounterKey) -> Counter {
        Counter::new(&key, &self.link, &self.counters, &self.updates)
    }

    /// Runs `body` on a snapshot, and commits its writes if nothing that it read has changed.
    /// Otherwise `body` runs again, so it should have no effects of its own.
    ///
    /// If `body` returns an error, nothing is written.
    pub async fn stm<T, E: From<Error>>(
        &self,
        body: impl AsyncFnOnce(&mut Tx) -> Result<T, E> + Clone,
    ) -> Result<T, E> {
        stm::run(Call::start_loop(&self.link), &self.stms, body).await
    }
}

impl<K: Kv> Kv for Store<K> {
    async fn execute(&self, request: Request) -> Result<Response, Error> {
        Call::start(&self.link).execute(request).await
    }
}

impl<K> Clone for Store<K> {
    fn clone(&self) -> Self {
        let Store {
            kv,
            link,
            counters,
            updates,
            stms,
        } = self;
        Store {
            kv: kv.clone(),
            link: link.clone(),
            counters: counters.clone(),
            updates: updates.clone(),
            stms: stms.clone(),
        }
    }
}

impl<K> fmt::Debug for Store<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store")
            .field("timeout", &self.link.limits.timeout)
            .field("deadline", &self.link.limits.deadline)
            .field(
                "queues",
                &(self.counters.in_use() + self.updates.in_use() + self.stms.in_use()),
            )
            .finish_non_exhaustive()
    }
}
