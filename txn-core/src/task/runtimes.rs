//! Keeps a caller from depending on another Tokio runtime, which may be idle or gone.
//!
//! What tasks serve is either kept apart for each runtime, in a [`PerRuntime`], or has one task that
//! moves to a runtime that is running, a [`RoamingTask`].

use std::collections::HashMap;
use std::future::poll_fn;
use std::hash::Hash;
use std::pin::pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::Poll;
use std::time::Duration;

use tokio::runtime::{self, Handle};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;

use super::sync::{Signal, locked};

/// The caller's runtime.
pub fn here() -> runtime::Id {
    Handle::current().id()
}

/// Values that the callers on one runtime share by key, for as long as one of them uses them.
pub struct PerRuntime<K, V>(Mutex<HashMap<(runtime::Id, K), Weak<V>>>);

impl<K, V> Default for PerRuntime<K, V> {
    fn default() -> Self {
        PerRuntime(Mutex::default())
    }
}

impl<K: Eq + Hash, V> PerRuntime<K, V> {
    /// The value at `key`, if the caller has a runtime and anyone on it still has the value.
    pub fn get(&self, key: K) -> Option<Arc<V>> {
        let here = Handle::try_current().ok()?.id();
        locked(&self.0).get(&(here, key))?.upgrade()
    }

    /// The value at `key` if it is still `usable`, and otherwise a new one.
    pub fn get_or_make(
        &self,
        key: K,
        usable: impl FnOnce(&V) -> bool,
        make: impl FnOnce() -> Arc<V>,
    ) -> Arc<V> {
        let (mut values, key) = (locked(&self.0), (here(), key));
        let found = values.get(&key).and_then(Weak::upgrade);
        if let Some(found) = found.filter(|found| usable(found)) {
            return found;
        }
        if values.len() == values.capacity() {
            // The room to spare puts off the next sweep, so that sweeping costs little.
            values.retain(|_, value| value.strong_count() > 0);
            let in_use = values.len();
            values.reserve(in_use);
        }
        let made = make();
        values.insert(key, Arc::downgrade(&made));
        made
    }
}

/// How long the runtime of a [`RoamingTask`] may leave a roll call unanswered.
const PATIENCE: Duration = Duration::from_millis(100);

/// Work that runs on one runtime at a time. Each other runtime that needs it stands by, and starts
/// it anew if that one is idle or gone. It ends when this is dropped.
#[derive(Default)]
pub struct RoamingTask {
    candidates: Mutex<Candidates>,
    post: Arc<Signal<Post>>,
}

#[derive(Default)]
struct Candidates {
    tasks: JoinSet<()>,
    by_runtime: HashMap<runtime::Id, AbortHandle>,
}

#[derive(Default)]
struct Post {
    holder: Option<runtime::Id>,
    /// Whether the work is being polled. Work that is slow is not idle, and must never overlap.
    is_working: bool,
    is_called: bool,
    answers: u64,
}

impl RoamingTask {
    /// Makes `runtime` a candidate. If it is a new one, `prepare` gives its way to start the work.
    pub fn ensure<S, F>(&self, runtime: &Handle, prepare: impl FnOnce() -> S)
    where
        S: Fn() -> F + Send + 'static,
        F: Future<Output = ()> + Send,
    {
        let Candidates { tasks, by_runtime } = &mut *locked(&self.candidates);
        while tasks.try_join_next().is_some() {}
        by_runtime.retain(|_, task| !task.is_finished());
        if by_runtime.contains_key(&runtime.id()) {
            return;
        }
        let start = prepare();
        let candidate = Candidate {
            post: Arc::clone(&self.post),
            runtime: runtime.id(),
        };
        let stand_by = async move {
            loop {
                candidate.take_over().await;
                let work = start();
                if candidate.hold(work).await == Tenure::Finished {
                    return;
                }
            }
        };
        by_runtime.insert(runtime.id(), tasks.spawn_on(stand_by, runtime));
    }

    /// Ends the work.
    pub fn stop(&self) {
        *locked(&self.candidates) = Candidates::default();
    }
}

#[derive(PartialEq)]
enum Tenure {
    Finished,
    Replaced,
}

struct Candidate {
    post: Arc<Signal<Post>>,
    runtime: runtime::Id,
}

impl Candidate {
    /// Waits until the post is vacant, or its holder misses a roll call.
    async fn take_over(&self) {
        loop {
            let answers = self.post.update(|post| {
                post.is_called = true;
                post.answers
            });
            let vacant = self
                .post
                .wait_for(|post| post.holder.is_none().then_some(()));
            let _ = timeout(PATIENCE, vacant).await;
            let mut post = self.post.lock();
            if post.holder.is_none() || post.answers == answers && !post.is_working {
                post.holder = Some(self.runtime);
                post.answers += 1;
                return;
            }
        }
    }

    /// Runs `work` and answers roll calls, for as long as the post is ours.
    async fn hold(&self, work: impl Future<Output = ()>) -> Tenure {
        let mut work = pin!(work);
        let mut called = pin!(self.post.wait_for(|post| {
            if std::mem::take(&mut post.is_called) {
                post.answers += 1;
            }
            None::<()>
        }));
        poll_fn(|cx| {
            {
                let mut post = self.post.lock();
                if post.holder != Some(self.runtime) {
                    return Poll::Ready(Tenure::Replaced);
                }
                post.is_working = true;
            }
            let polled = work.as_mut().poll(cx);
            let _ = called.as_mut().poll(cx);
            self.post.lock().is_working = false;
            polled.map(|()| Tenure::Finished)
        })
        .await
    }
}

impl Drop for Candidate {
    fn drop(&mut self) {
        self.post
            .update(|post| post.holder.take_if(|holder| *holder == self.runtime));
    }
}
