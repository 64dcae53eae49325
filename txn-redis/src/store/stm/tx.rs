//! What an attempt's closure works with.

use std::borrow::Borrow;
use std::fmt;

use tokio::sync::Mutex;
use txn_core::codec::{Decode, Encode, decode};
use txn_core::error::{Error, SetOutcome};
use txn_core::key::{AsKey, Holds, KeyFor, given};
use txn_core::write_set::WriteSet;

use super::commit::Attempt;
use super::pool::Checkout;
use super::watch::Watch;
use crate::cond::Cond;

/// One attempt of [`Store::stm`](crate::Store::stm). Reads see the keys as they all were at one
/// moment, plus the attempt's own writes, which are held back until it commits.
pub struct Tx {
    watch: Mutex<Watch>,
    buffer: WriteSet,
    fences: Vec<Cond>,
}

impl Tx {
    pub(super) fn new(checkout: Checkout) -> Tx {
        Tx {
            watch: Mutex::new(Watch::new(checkout)),
            buffer: WriteSet::default(),
            fences: Vec::new(),
        }
    }

    pub(super) fn finish(self) -> Attempt {
        let mut watch = self.watch.into_inner();
        Attempt {
            failure: watch.failure.take().or(self.buffer.failure),
            watch,
            writes: self.buffer.writes,
            fences: self.fences,
        }
    }

    /// The value of `key`. An attempt may read 10,000 different keys.
    ///
    /// # Errors
    /// A value that is not a `V` is an error that you may handle. After any other, the attempt
    /// does not commit.
    pub async fn get<V: Encode + Decode>(&self, key: impl KeyFor<V>) -> Result<Option<V>, Error> {
        let key = match given(&key).into_key() {
            Ok(key) => key.into_owned(),
            Err(error) => return Err(self.watch.lock().await.failure.get_or_insert(error).clone()),
        };
        if let Some(write) = self.buffer.writes.get(&key) {
            return self.buffer.read_back(&key, write);
        }
        let mut watch = self.watch.lock().await;
        if let Some(error) = &watch.failure {
            return Err(error.clone());
        }
        let value = watch
            .read(&key)
            .await
            .inspect_err(|error| watch.failure = Some(error.clone()))?;
        let Some(bytes) = value else {
            return Ok(None);
        };
        let value = decode(&key, bytes.clone(), "").map_err(Error::into_not_executed)?;
        self.buffer.note_read::<V>(&key, bytes);
        Ok(Some(value))
    }

    /// Puts `value` at commit. If it cannot be encoded, the call fails. Any
    /// [`KeyFor<V>`](crate::KeyFor) will do as the key.
    ///
    /// If this attempt has read the key, the put [keeps](Encode::merge) what the type that read it
    /// does not know. To replace the whole value, [`delete`](Self::delete) the key first.
    pub fn put<V: Encode>(&mut self, key: impl AsKey + Holds<V>, value: V) {
        if let Some(key) = self.written(&key) {
            self.buffer.put(&key, &value);
        }
    }

    /// Deletes `key` at commit.
    pub fn delete(&mut self, key: impl AsKey) {
        if let Some(key) = self.written(&key) {
            self.buffer.delete(&key);
        }
    }

    /// The key of a write. If it is refused, the attempt does not commit.
    fn written(&mut self, key: &impl AsKey) -> Option<Vec<u8>> {
        match given(key).into_key() {
            Ok(key) => Some(key.into_owned()),
            Err(error) => {
                self.buffer.failure.get_or_insert(error);
                None
            }
        }
    }

    /// Ends the call with [`Fenced`](crate::ErrorKind::Fenced) if `fence` does not hold at commit.
    ///
    /// That is so even if a key that was read has changed too. For a condition that should restart
    /// the attempt, [`get`](Tx::get) its keys instead.
    ///
    /// ```no_run
    /// # async fn report(store: txn_redis::Store) -> Result<(), txn_redis::Error> {
    /// let guard = store.lock("report", std::time::Duration::from_secs(10)).await?;
    /// store.stm(async |tx| {
    ///     tx.require(guard.held());
    ///     tx.put("summary", "done");
    ///     Ok(())
    /// }).await
    /// # }
    /// ```
    pub fn require(&mut self, fence: impl Borrow<Cond>) {
        self.fences.push(fence.borrow().clone());
    }
}

impl fmt::Debug for Tx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tx").finish_non_exhaustive()
    }
}
