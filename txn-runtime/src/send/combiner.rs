//! Calls that wait to be served together. Counters, batched updates and batched commits use this.
//!
//! The first call for a key starts a worker, and those that come meanwhile wait for that worker's
//! next round. So a lone call waits for nobody. The worker is a task, because a caller that did the
//! work itself could be dropped, and would leave the others in doubt.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use tokio::runtime;
use txn_core::task::runtimes::here;
use txn_core::task::sync::locked;

/// A key is here exactly while it has a worker on that runtime. A worker on another runtime would
/// be of no use while that is idle.
type Waiting<K, T> = Mutex<HashMap<(runtime::Id, K), Vec<T>>>;

/// The waiting calls of each key.
pub(crate) struct Combiner<K, T>(Arc<Waiting<K, T>>);

/// The duty to serve one key's calls. If it is dropped early, so are the calls that wait.
pub(crate) struct WorkerSlot<K: Eq + Hash, T> {
    waiting: Arc<Waiting<K, T>>,
    /// `None` once the worker has retired.
    slot: Option<(runtime::Id, K)>,
}

impl<K, T> Default for Combiner<K, T> {
    fn default() -> Self {
        Combiner(Arc::default())
    }
}

impl<K: Clone + Eq + Hash, T> Combiner<K, T> {
    /// How many keys have a worker.
    pub(crate) fn in_use(&self) -> usize {
        locked(&self.0).len()
    }

    /// Adds a call. If the key has no worker, the caller must spawn one with the slot it is given.
    pub(crate) fn join(&self, key: K, call: T) -> Option<WorkerSlot<K, T>> {
        match locked(&self.0).entry((here(), key)) {
            Entry::Occupied(waiting) => {
                waiting.into_mut().push(call);
                None
            }
            Entry::Vacant(waiting) => {
                let slot = Some(waiting.key().clone());
                waiting.insert(vec![call]);
                Some(WorkerSlot {
                    waiting: Arc::clone(&self.0),
                    slot,
                })
            }
        }
    }
}

impl<K: Eq + Hash, T> WorkerSlot<K, T> {
    /// Waits for the next round, and says whether there is one.
    pub(crate) async fn next_round(&self) -> bool {
        if self.slot.is_some() {
            // Lets the callers that were just answered join it.
            tokio::task::yield_now().await;
        }
        self.slot.is_some()
    }

    /// Moves the waiting calls to `round`.
    pub(crate) fn collect(&self, round: &mut Vec<T>) {
        if let Some(slot) = &self.slot
            && let Some(waiting) = locked(&self.waiting).get_mut(slot)
        {
            round.append(waiting);
        }
    }

    /// Runs `answer`, and retires if neither that nor anyone else has left a call to serve.
    ///
    /// It is one step under the lock, so the first caller to come back does not set off without
    /// the others. `answer` says whether it has calls left.
    pub(crate) fn end_round(&mut self, answer: impl FnOnce() -> bool) {
        let mut waiting = locked(&self.waiting);
        let has_more = answer();
        if let Some(slot) = self
            .slot
            .take_if(|slot| !has_more && waiting.get(slot).is_none_or(Vec::is_empty))
        {
            waiting.remove(&slot);
        }
    }
}

impl<K: Eq + Hash, T> Drop for WorkerSlot<K, T> {
    fn drop(&mut self) {
        if let Some(slot) = &self.slot {
            locked(&self.waiting).remove(slot);
        }
    }
}
