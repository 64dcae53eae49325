//! A first-come, first-served queue for each key, so that one process's loops do not collide.
//!
//! Queues only save wasted attempts. The server's compares are what keeps a loop correct.

use std::collections::{BTreeSet, HashMap};
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, timeout_at};

use super::{Attempts, after, locked};
use crate::error::Error;

/// How long a queue may stand still before its waiters go ahead out of turn. The call at its head
/// may be a future that nobody polls, or be waiting for one of them.
const PATIENCE: Duration = Duration::from_secs(1);

/// The queues that are in use. Each call leaves a `T` for the next in its queue.
#[derive(Default)]
pub struct Lanes<T>(Mutex<HashMap<Vec<u8>, Arc<Lane<T>>>>);

#[derive(Default)]
struct Lane<T> {
    head: Arc<tokio::sync::Mutex<T>>,
    /// How many calls are in the queue. It changes only under the map's lock.
    members: AtomicUsize,
    /// How many have reached its head.
    served: AtomicUsize,
}

/// A call's place in one queue.
pub struct Turn<'a, T> {
    lanes: &'a Lanes<T>,
    key: Vec<u8>,
    lane: Arc<Lane<T>>,
    head: Option<OwnedMutexGuard<T>>,
    waited: bool,
}

impl<T: Default> Lanes<T> {
    /// How many keys have a queue.
    pub fn in_use(&self) -> usize {
        locked(&self.0).len()
    }

    fn join(&self, key: &[u8]) -> Turn<'_, T> {
        let mut lanes = locked(&self.0);
        let lane = Arc::clone(lanes.entry(key.to_vec()).or_default());
        let waited = lane.members.fetch_add(1, Ordering::Relaxed) > 0;
        Turn {
            lanes: self,
            key: key.to_vec(),
            lane,
            head: None,
            waited,
        }
    }

    /// Waits for the calls that are ahead at `key`.
    pub async fn enter(&self, key: &[u8], attempts: &Attempts) -> Result<Turn<'_, T>, Error> {
        let mut turn = self.join(key);
        let mut head = pin!(Arc::clone(&turn.lane.head).lock_owned());
        loop {
            let served = turn.lane.served.load(Ordering::Relaxed);
            if let Ok(head) = timeout_at(after(PATIENCE).min(attempts.deadline()), &mut head).await
            {
                turn.lane.served.fetch_add(1, Ordering::Relaxed);
                turn.head = Some(head);
                return Ok(turn);
            }
            if Instant::now() >= attempts.deadline() {
                return Err(attempts.contended());
            }
            if served == turn.lane.served.load(Ordering::Relaxed) {
                return Ok(turn);
            }
        }
    }
}

impl<T> Turn<'_, T> {
    /// What the call before left, unless this one went out of turn.
    pub fn state(&mut self) -> Option<&mut T> {
        self.head.as_deref_mut()
    }
}

impl<T> Drop for Turn<'_, T> {
    fn drop(&mut self) {
        let mut lanes = locked(&self.lanes.0);
        if self.lane.members.fetch_sub(1, Ordering::Relaxed) == 1 {
            lanes.remove(&self.key);
        }
    }
}

/// The places of a call that learns its keys as it goes.
pub struct Turns<'a, T> {
    lanes: &'a Lanes<T>,
    /// By key.
    held: Vec<Turn<'a, T>>,
}

impl<'a, T: Default> Turns<'a, T> {
    /// In no queue yet.
    pub fn new(lanes: &'a Lanes<T>) -> Self {
        Turns {
            lanes,
            held: Vec::new(),
        }
    }

    /// The [`state`](Turn::state) of each queue that this call heads.
    pub fn states(&mut self) -> impl Iterator<Item = &mut T> {
        self.held.iter_mut().filter_map(Turn::state)
    }

    /// Gets to the head of the queues of all `keys`, and says whether any had a call ahead.
    pub async fn cover(
        &mut self,
        keys: BTreeSet<Vec<u8>>,
        attempts: &Attempts,
    ) -> Result<bool, Error> {
        if keys
            .iter()
            .all(|key| self.held.binary_search_by(|turn| turn.key.cmp(key)).is_ok())
        {
            return Ok(false);
        }
        // Calls that all enter in key order cannot wait for each other in a circle.
        self.held.clear();
        for key in keys {
            // What stalls one queue most likely stalls the rest, so patience is spent once.
            let stalled = self.held.last().is_some_and(|turn| turn.head.is_none());
            self.held.push(if stalled {
                self.lanes.join(&key)
            } else {
                self.lanes.enter(&key, attempts).await?
            });
        }
        Ok(self.held.iter().any(|turn| turn.waited))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_call_that_stalls_on_many_keys_delays_the_next_once() -> Result<(), Error> {
        let (lanes, attempts) = (
            Lanes::<()>::default(),
            Attempts::until(after(30 * PATIENCE)),
        );
        let keys: BTreeSet<Vec<u8>> = (0..40).map(|key| vec![key]).collect();
        let (mut stalled, began) = (Turns::new(&lanes), Instant::now());
        assert!(!stalled.cover(keys.clone(), &attempts).await?);
        assert!(Turns::new(&lanes).cover(keys, &attempts).await?);
        assert_eq!(began.elapsed(), PATIENCE);
        Ok(())
    }
}
