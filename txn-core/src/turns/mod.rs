//! A first-come, first-served queue for each key, so that one process's loops do not collide.
//!
//! Queues only save wasted attempts. The server's compares are what keeps a loop correct.
//!
//! The call at the head of a queue has the turn (`permit` in the code). That call may stall: the server
//! may be silent, its closure may hang, or nobody may poll it. After a second at most, it loses the turn to the
//! next call, and to that call alone. If all the waiters went ahead, they would collide, and go on
//! colliding long after the stall. A call that has lost its turn finishes its attempt. If that
//! attempt is refused, the call goes back to the front of the queue.

mod queue;

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use tokio::time::{Instant, timeout_at};

use crate::error::Error;
use crate::retry::Budget;
use crate::retry::activity::Activity;
use crate::task::sync::locked;
use queue::{Caller, Next, Queue};

/// The queues that are in use. Each call leaves a `T` for the next in its queue.
#[derive(Default)]
pub struct KeyTurns<T> {
    queues: Mutex<HashMap<Arc<[u8]>, Queue<T>>>,
    next_ticket: AtomicU64,
}

/// A call's turn on one key. Dropping it lets the next call go.
pub struct KeyTurn<'a, T: Default> {
    queues: &'a KeyTurns<T>,
    key: Arc<[u8]>,
    caller: Caller,
    waited: bool,
    /// What the call before left, and what this one will leave.
    pub state: T,
}

impl<T: Default> KeyTurns<T> {
    /// How many keys have a queue.
    pub fn in_use(&self) -> usize {
        locked(&self.queues).len()
    }

    /// Waits for the calls that are ahead at `key`.
    pub async fn acquire(&self, key: &[u8], budget: &Budget) -> Result<KeyTurn<'_, T>, Error> {
        self.acquire_as(self.new_caller(budget), key, budget).await
    }

    fn new_caller(&self, budget: &Budget) -> Caller {
        Caller {
            ticket: self.next_ticket.fetch_add(1, Ordering::Relaxed),
            wake: Arc::default(),
            activity: budget.activity.clone(),
        }
    }

    async fn acquire_as(
        &self,
        caller: Caller,
        key: &[u8],
        budget: &Budget,
    ) -> Result<KeyTurn<'_, T>, Error> {
        let mut permit = KeyTurn {
            queues: self,
            key: key.into(),
            caller,
            waited: false,
            state: T::default(),
        };
        permit.wait(budget).await?;
        Ok(permit)
    }
}

impl<T: Default> KeyTurn<'_, T> {
    /// Waits for the turn again, if it was lost in a stall.
    pub async fn regain(&mut self, budget: &Budget) -> Result<(), Error> {
        if self.is_held() {
            Ok(())
        } else {
            self.wait(budget).await
        }
    }

    fn is_held(&self) -> bool {
        let queues = locked(&self.queues.queues);
        queues
            .get(&self.key)
            .is_some_and(|queue| queue.is_held_by(self.caller.ticket))
    }

    async fn wait(&mut self, budget: &Budget) -> Result<(), Error> {
        let _counted = budget.activity.as_deref().map(Activity::pause);
        let joined = Instant::now();
        loop {
            let next = {
                let mut queues = locked(&self.queues.queues);
                let queue = queues.entry(Arc::clone(&self.key)).or_default();
                if self.waited && budget.is_spent() {
                    return Err(queue.why_late(joined));
                }
                queue.poll(&self.caller)
            };
            match next {
                Next::Go(left) => {
                    self.state = left.unwrap_or_default();
                    return Ok(());
                }
                Next::Wait(until) => {
                    self.waited = true;
                    let _ =
                        timeout_at(until.min(budget.deadline), self.caller.wake.notified()).await;
                }
            }
        }
    }
}

impl<T: Default> Drop for KeyTurn<'_, T> {
    fn drop(&mut self) {
        let mut queues = locked(&self.queues.queues);
        if let Some(queue) = queues.get_mut(&self.key) {
            queue.leave(self.caller.ticket, std::mem::take(&mut self.state));
            if queue.is_empty() {
                queues.remove(&self.key);
            }
        }
    }
}

/// The turns of a call that learns its keys as it goes.
pub struct HeldTurns<'a, T: Default> {
    queues: &'a KeyTurns<T>,
    /// The same for every key, and kept when the call queues again, so that it keeps its place.
    caller: Option<Caller>,
    /// By key.
    held: Vec<KeyTurn<'a, T>>,
}

impl<'a, T: Default> HeldTurns<'a, T> {
    /// In no queue yet.
    pub fn new(queues: &'a KeyTurns<T>) -> Self {
        HeldTurns {
            queues,
            caller: None,
            held: Vec::new(),
        }
    }

    /// The [`state`](KeyTurn::state) of each turn.
    pub fn states(&mut self) -> impl Iterator<Item = &mut T> {
        self.held.iter_mut().map(|permit| &mut permit.state)
    }

    /// Whether the call was given the turns of all `keys`. It may have lost some since.
    fn covers(&self, keys: &BTreeSet<Vec<u8>>) -> bool {
        keys.iter().all(|key| {
            self.held
                .binary_search_by(|permit| (*permit.key).cmp(key))
                .is_ok()
        })
    }

    /// Gets the turns of all `keys`, and says whether any had a call ahead.
    pub async fn acquire_all(
        &mut self,
        keys: &BTreeSet<Vec<u8>>,
        budget: &Budget,
    ) -> Result<bool, Error> {
        if self.covers(keys) && self.held.iter().all(KeyTurn::is_held) {
            return Ok(false);
        }
        // Calls that all acquire in key order cannot wait for each other in a circle.
        self.held.clear();
        let caller = self
            .caller
            .get_or_insert_with(|| self.queues.new_caller(budget));
        for key in keys {
            self.held
                .push(self.queues.acquire_as(caller.clone(), key, budget).await?);
        }
        Ok(self.held.iter().any(|permit| permit.waited))
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use futures_util::FutureExt;
    use futures_util::future::join_all;
    use tokio::time::timeout;

    use super::*;
    use crate::retry::Timeouts;
    use crate::retry::activity::PATIENCE;

    fn budget() -> Budget {
        Timeouts::default().start().for_queue()
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_that_stalls_on_many_keys_delays_the_next_once() -> Result<(), Error> {
        let queues = KeyTurns::<()>::default();
        let keys: BTreeSet<Vec<u8>> = (0..40).map(|key| vec![key]).collect();
        let (mut stalled, began) = (HeldTurns::new(&queues), Instant::now());
        assert!(!stalled.acquire_all(&keys, &budget()).await?);
        assert!(
            HeldTurns::new(&queues)
                .acquire_all(&keys, &budget())
                .await?
        );
        assert_eq!(began.elapsed(), PATIENCE);
        Ok(())
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_server_lets_one_more_call_go_each_second() {
        let (queues, admitted) = (KeyTurns::<()>::default(), AtomicU64::new(0));
        let call = || async {
            let budget = budget();
            let _permit = queues.acquire(b"k", &budget).await?;
            admitted.fetch_add(1, Ordering::Relaxed);
            budget.once(pending::<Result<(), Error>>()).await
        };
        let _ = timeout(PATIENCE * 7 / 2, join_all((0..100).map(|_| call()))).await;
        assert_eq!(admitted.into_inner(), 4);
    }

    #[tokio::test(start_paused = true)]
    async fn many_hung_closures_cost_little_more_than_one() {
        let (queues, began) = (KeyTurns::<()>::default(), Instant::now());
        let hung = (0..100).map(|_| async {
            let _permit = queues.acquire(b"k", &budget()).await;
            pending::<()>().await;
        });
        let mut hung = std::pin::pin!(join_all(hung));
        assert!((&mut hung).now_or_never().is_none());
        let budget = budget();
        tokio::select! {
            _ = hung => panic!("they hang"),
            last = queues.acquire(b"k", &budget) => assert!(last.is_ok()),
        }
        assert!(began.elapsed() < 3 * PATIENCE, "{:?}", began.elapsed());
    }

    #[tokio::test(start_paused = true)]
    async fn many_calls_that_nobody_polls_cost_little_more_than_one() -> Result<(), Error> {
        let (queues, budget, began) = (KeyTurns::<()>::default(), budget(), Instant::now());
        let first = queues.acquire(b"k", &budget).await?;
        let mut forgotten: Vec<_> = (0..100)
            .map(|_| Box::pin(queues.acquire(b"k", &budget)))
            .collect();
        assert!(
            forgotten
                .iter_mut()
                .all(|call| call.now_or_never().is_none())
        );
        drop(first);
        queues.acquire(b"k", &budget).await?;
        assert_eq!(began.elapsed(), 2 * PATIENCE);
        Ok(())
    }
}
