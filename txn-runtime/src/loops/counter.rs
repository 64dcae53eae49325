//! Counters. The adds that wait on one store go to the server as one compare-and-swap.

use std::fmt;
use std::sync::Arc;

use tokio::sync::oneshot;
use txn_core::error::{Error, runtime_gone};
use txn_core::key::CounterKey;
use txn_core::printing::Literal;

use super::add::{Add, Format};
use super::combined::{self, CombinedCalls, Kind, Member};
use super::key_state::KeyState;
use crate::context::Context;
use crate::send::call::Call;
use crate::send::sender::Sender;

/// An `i64` under one key, from [`Store::counter`](crate::Store::counter). A missing key is 0.
#[derive(Clone)]
pub struct Counter {
    sender: Arc<Sender>,
    combined: Arc<CombinedCalls>,
    /// The full key.
    key: Result<Arc<[u8]>, Error>,
    format: Format,
}

impl Counter {
    /// Does the work of `Store::counter`.
    pub(crate) fn new(
        context: &Context,
        combined: &Arc<CombinedCalls>,
        key: impl CounterKey,
    ) -> Counter {
        let full_key = context.namespace.full_key(&key).map(Arc::from);
        Counter {
            sender: Arc::clone(&context.sender),
            combined: Arc::clone(combined),
            key: full_key,
            format: format_of(&key),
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
        let add = Add::new(delta, self.format, reply);
        let member = Member {
            budget: self.sender.timeouts.start(),
            kind: Kind::Add(add),
        };
        combined::join(&self.sender, &self.combined, self.key()?, member);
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
            .decode(key, &KeyState::read(&Call::start(&self.sender), key).await?)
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

fn format_of<K: CounterKey>(_: &K) -> Format {
    if K::BIG_ENDIAN {
        Format::BigEndian
    } else {
        Format::Text
    }
}
