//! Counters. The adds that wait on one store go to the server as one compare-and-swap.

use std::fmt;
use std::sync::Arc;

use tokio::sync::oneshot;

use super::Store;
use super::call::Call;
use super::core::Core;
use super::runs::{self, Kind, Member};
use super::seen::Seen;
use super::swap::Change;
use crate::common::codec::{self, BigEndian};
use crate::common::error::{Error, invalid, runtime_gone};
use crate::common::key::{AsKey, Key, KeyFor};
use crate::common::printing::Literal;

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

/// An `i64` under one key, from [`Store::counter`]. A missing key is 0.
#[derive(Clone)]
pub struct Counter {
    core: Arc<Core>,
    /// The full key.
    key: Result<Arc<[u8]>, Error>,
    format: Format,
}

/// How a count is stored.
#[derive(Clone, Copy)]
enum Format {
    Text,
    BigEndian,
}

impl<K> Store<K> {
    /// The counter at `key`. It is stored as decimal text, or as eight bytes if `key` is a
    /// `Key<BigEndian<i64>>`.
    ///
    /// ```
    /// # use txn_runtime::{Error, Store, testing::MemoryKv, txn};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// let next_id = store.counter("/ids").add(1).await?;
    /// assert_eq!(next_id, 1);
    /// # Ok(()) }
    /// ```
    pub fn counter(&self, key: impl CounterKey) -> Counter {
        let full_key = self.namespace.full_key(&key).map(Arc::from);
        Counter {
            core: Arc::clone(&self.core),
            key: full_key,
            format: Format::of(&key),
        }
    }
}

impl Counter {
    /// Adds `delta`, and returns the count that this very add produced.
    ///
    /// ```
    /// # use txn_runtime::{Error, Store, testing::MemoryKv, txn};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// let orders = store.counter("/orders");
    /// assert_eq!(orders.add(1).await?, 1);
    /// assert_eq!(orders.add(10).await?, 11);
    /// assert_eq!(orders.get().await?, 11);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// [`Invalid`](crate::ErrorKind::Invalid) if this add would overflow; those beside it still count.
    ///
    /// # Cancel safety
    /// If the future is dropped, the add may still count. Those beside it are not affected.
    pub async fn add(&self, delta: i64) -> Result<i64, Error> {
        let (reply, replied) = oneshot::channel();
        let add = Add {
            delta,
            format: self.format,
            count: Ok(0),
            reply,
        };
        let member = Member {
            budget: self.core.settings.limits.start(),
            kind: Kind::Add(add),
        };
        runs::join(&self.core, self.key()?, member);
        replied.await.map_err(|_| runtime_gone())?
    }

    /// The current count.
    ///
    /// ```
    /// # use txn_runtime::{Error, Store, testing::MemoryKv, txn};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// assert_eq!(store.counter("/never/added/to").get().await?, 0);
    /// # Ok(()) }
    /// ```
    pub async fn get(&self) -> Result<i64, Error> {
        let key = self.key()?;
        self.format
            .decode(key, &Seen::read(&Call::start(&self.core), key).await?)
    }

    fn key(&self) -> Result<&Arc<[u8]>, Error> {
        self.key.as_ref().map_err(Error::clone)
    }
}

impl fmt::Debug for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Counter({})",
            Literal(self.key.as_deref().unwrap_or_default())
        )
    }
}

impl Format {
    fn of<K: CounterKey>(_: &K) -> Format {
        if K::BIG_ENDIAN {
            Format::BigEndian
        } else {
            Format::Text
        }
    }

    fn decode(self, key: &[u8], seen: &Seen) -> Result<i64, Error> {
        let count = match self {
            Format::Text => seen.decode(key)?,
            Format::BigEndian => seen.decode(key)?.map(|BigEndian(count)| count),
        };
        Ok(count.unwrap_or(0))
    }

    fn encode(self, key: &[u8], count: i64) -> Result<Vec<u8>, Error> {
        match self {
            Format::Text => codec::encode(key, &count),
            Format::BigEndian => codec::encode(key, &BigEndian(count)),
        }
    }
}

/// One call of [`Counter::add`].
pub(super) struct Add {
    delta: i64,
    format: Format,
    /// What it returns if its latest run goes through.
    count: Result<i64, Error>,
    reply: oneshot::Sender<Result<i64, Error>>,
}

impl Add {
    pub(super) fn is_gone(&self) -> bool {
        self.reply.is_closed()
    }

    pub(super) fn apply(&mut self, key: &[u8], seen: &Seen) -> Change {
        let overflow = || {
            invalid(format!(
                "adding {} to the counter {} would overflow",
                self.delta,
                Literal(key)
            ))
        };
        let sum = self
            .format
            .decode(key, seen)
            .and_then(|count| count.checked_add(self.delta).ok_or_else(overflow));
        let change;
        (self.count, change) =
            match sum.and_then(|count| Ok((count, self.format.encode(key, count)?))) {
                Ok((count, value)) => (Ok(count), Change::Put(value)),
                Err(error) => (Err(error), Change::Keep),
            };
        change
    }

    pub(super) fn end(self, result: Result<(), Error>) {
        let _ = self.reply.send(result.and(self.count));
    }
}
