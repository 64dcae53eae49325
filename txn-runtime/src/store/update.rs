//! `update` and `try_update`.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::Store;
use super::call::Call;
use super::runs::{self, Kind, Member, Message};
use super::seen::Seen;
use super::swap::{Change, Swap};
use crate::common::codec::{self, Decode, Encode};
use crate::common::error::{Error, runtime_gone};
use crate::common::key::KeyFor;
use crate::common::retry::Attempts;
use crate::common::trace::Span;

/// The largest value that is combined with others. A larger one is sent, so that etcd can refuse it.
const MAX_COMBINED_BYTES: usize = 256 << 10;

impl<K> Store<K> {
    /// Replaces the value of `key` by what `change` makes of it, and returns that.
    ///
    /// `change` may run several times, also on values that turn out to be stale, so it should have
    /// no effects of its own. The key is written even if the value is the same, and keeps its lease.
    /// What `V` does not know of the stored value, such as a newer program's members of a `Json`, is
    /// [kept](Encode::merge).
    ///
    /// Only `txn!` fills in `{id}` in a string. Here, write `format!("/row/{id}")`.
    ///
    /// ```
    /// # use txn_runtime::{Error, Store, testing::MemoryKv, txn};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// let stock = store.update("/stock", |old: Option<u32>| old.unwrap_or(0) + 5).await?;
    /// assert_eq!(stock, 5);
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    /// Dropping the future stops the loop. A write that was under way may still commit.
    pub async fn update<V: Encode + Decode>(
        &self,
        key: impl KeyFor<V>,
        mut change: impl FnMut(Option<V>) -> V,
    ) -> Result<V, Error> {
        let key = self.namespace.full_key(&key)?;
        self.swap(key, move |key, stored, old| {
            let new = change(old);
            Ok((Change::Put(codec::encode_over(key, stored, &new)?), new))
        })
        .await
    }

    /// Like [`update`](Store::update), but `change` can delete the key with `None`, or end the call
    /// with an error. That error is returned only if it came from a value read during this call.
    ///
    /// ```
    /// # use txn_runtime::{Error, Store, testing::MemoryKv, txn};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// let sell = |stock: Option<u32>| -> Result<Option<u32>, txn_runtime::BoxError> {
    ///     let stock = stock.ok_or("sold out")?;
    ///     // The last one deletes the key.
    ///     Ok(stock.checked_sub(1).filter(|left| *left > 0))
    /// };
    /// txn! { put "/stock" = 1 }.commit(&store).await?;
    /// assert!(matches!(store.try_update("/stock", sell).await, Ok(None)));
    /// assert!(store.try_update("/stock", sell).await.is_err());
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    /// Dropping the future stops the loop. A write that was under way may still commit.
    pub async fn try_update<V: Encode + Decode, E: From<Error>>(
        &self,
        key: impl KeyFor<V>,
        mut change: impl FnMut(Option<V>) -> Result<Option<V>, E>,
    ) -> Result<Option<V>, E> {
        let key = self.namespace.full_key(&key)?;
        self.swap(key, move |key, stored, old| match change(old)? {
            Some(new) => Ok((
                Change::Put(codec::encode_over(key, stored, &new)?),
                Some(new),
            )),
            None => Ok((Change::Delete, None)),
        })
        .await
    }

    async fn swap<V: Decode, T, E: From<Error>>(
        &self,
        key: Vec<u8>,
        mut change: impl FnMut(&[u8], Option<&[u8]>, Option<V>) -> Result<(Change, T), E>,
    ) -> Result<T, E> {
        let call = Call::start_loop(&self.core);
        let mut change = |seen: &Seen| change(&key, seen.value.as_deref(), seen.decode(&key)?);
        if self.core.settings.batching
            && let Some(answer) = in_run(&call, &key, &mut change).await?
        {
            return answer;
        }
        let (span, mut attempts) = (Span::update(), Attempts::default());
        let result = span.around(alone(&call, &key, &mut attempts, change)).await;
        span.end(&attempts, &result);
        result?
    }
}

/// Tries `change` until it goes through. The inner error is `change`'s own.
async fn alone<T, E>(
    call: &Call,
    key: &[u8],
    attempts: &mut Attempts,
    mut change: impl FnMut(&Seen) -> Result<(Change, T), E>,
) -> Result<Result<T, E>, Error> {
    let mut permit = call.core.shared.updates.acquire(key, &call.budget).await?;
    let mut swap = Swap::begin(call, key, &mut permit, attempts).await?;
    loop {
        let seen = swap.basis().await?;
        let (change, answer) = match change(seen) {
            Ok(decided) => decided,
            Err(_) if swap.forget_if_remembered() => continue,
            Err(error) => return Ok(Err(error)),
        };
        if swap.commit(change).await?.is_break() {
            return Ok(Ok(answer));
        }
    }
}

/// Takes part in the key's runs. `None` if the call has to go on alone.
async fn in_run<T, E>(
    call: &Call,
    key: &[u8],
    mut change: impl FnMut(&Seen) -> Result<(Change, T), E>,
) -> Result<Option<Result<T, E>>, Error> {
    let (caller, mut messages) = mpsc::unbounded_channel();
    runs::join(
        &call.core,
        &Arc::from(key),
        Member {
            budget: call.budget.clone(),
            kind: Kind::Update(caller),
        },
    );
    let mut answer = None;
    loop {
        match messages.recv().await.ok_or_else(runtime_gone)? {
            Message::Apply(seen, reply) => {
                let decided;
                (decided, answer) = match change(&seen) {
                    Ok((Change::Put(value), _)) if value.len() > MAX_COMBINED_BYTES => {
                        return Ok(None);
                    }
                    Ok((decided, new)) => (decided, Some(Ok(new))),
                    Err(error) => (Change::Keep, Some(Err(error))),
                };
                let _ = reply.send(decided);
            }
            Message::Ended(result) => return result.map(|()| answer),
            Message::Dismissed => return Ok(None),
        }
    }
}
