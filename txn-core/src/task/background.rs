//! Work in tasks of its own.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::runtime::{self, Handle};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::sync::{Signal, locked};
use crate::error::{Error, ErrorKind, Outcome, runtime_gone, with_source};

/// Turns a panic in `work` into an error. In a background task there is no caller to unwind into.
pub async fn catch_panic<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let caught = AssertUnwindSafe(work).catch_unwind().await;
    caught.unwrap_or_else(|panic| {
        let message = format!(
            "the `Kv` or a codec panicked while it served this call: {}",
            panic_message(&*panic)
        );
        Err(with_source(
            ErrorKind::Other,
            Outcome::Unknown,
            message,
            None,
        ))
    })
}

/// The words of a panic that was caught.
pub fn panic_message(panic: &(dyn std::any::Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let words = formatted.or(panic.downcast_ref::<&str>().copied());
    words.unwrap_or("no message")
}

/// Runs `work` to its end in a task of its own, and waits for it.
///
/// The task is on the caller's runtime, which is the only one that is known to be running. For a
/// caller that has none, it is on `home`.
pub async fn in_background<T: Send + 'static>(
    home: &Handle,
    work: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> Result<T, Error> {
    let task = current_or(home).spawn(catch_panic(work));
    task.await.unwrap_or_else(|_| Err(runtime_gone()))
}

/// The caller's runtime, or `home` if it has none.
pub fn current_or(home: &Handle) -> Handle {
    Handle::try_current().unwrap_or_else(|_| home.clone())
}

/// A task that ends when this is dropped.
pub struct Task<T> {
    handle: JoinHandle<T>,
    runtime: runtime::Id,
}

impl<T: Send + 'static> Task<T> {
    pub(crate) fn spawn_on(
        runtime: &Handle,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Self {
        Task {
            handle: runtime.spawn(work),
            runtime: runtime.id(),
        }
    }

    /// Starts `work` on the current runtime.
    pub fn spawn(work: impl Future<Output = T> + Send + 'static) -> Self {
        Task::spawn_on(&Handle::current(), work)
    }
}

impl<T> Task<T> {
    /// Whether it is on the caller's runtime. Any other may be idle.
    pub fn is_here(&self) -> bool {
        self.runtime == Handle::current().id()
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.handle.poll_unpin(cx).map_err(|_| runtime_gone())
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.handle.abort();
    }
}

/// One copy of a task for each runtime that asks, so that no caller depends on an idle runtime.
#[derive(Default)]
pub struct TaskPerRuntime(Mutex<Vec<Task<()>>>);

impl TaskPerRuntime {
    /// Starts `work` on `runtime`, unless a copy is running there.
    pub fn ensure<F: Future<Output = ()> + Send + 'static>(
        &self,
        runtime: &Handle,
        work: impl FnOnce() -> F,
    ) {
        let mut tasks = locked(&self.0);
        tasks.retain(|task| !task.handle.is_finished());
        if tasks.iter().all(|task| task.runtime != runtime.id()) {
            tasks.push(Task::spawn_on(runtime, work()));
        }
    }

    /// Ends every copy.
    pub fn stop(&self) {
        locked(&self.0).clear();
    }
}

/// How long the runtime of a [`RoamingTask`] may leave a roll call unanswered.
const PATIENCE: Duration = Duration::from_millis(100);

/// Work that runs on one runtime at a time. Each other runtime that needs it stands by, and starts
/// it anew if that one is idle or gone. It ends when this is dropped.
#[derive(Default)]
pub struct RoamingTask {
    candidates: TaskPerRuntime,
    post: Arc<Signal<Post>>,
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
    /// Makes the caller's runtime a candidate. If it is a new one, `prepare` gives its way to start the work.
    pub fn ensure<S, F>(&self, prepare: impl FnOnce() -> S)
    where
        S: Fn() -> F + Send + 'static,
        F: Future<Output = ()> + Send,
    {
        let runtime = Handle::current();
        self.candidates.ensure(&runtime, || {
            let start = prepare();
            let candidate = Candidate {
                post: Arc::clone(&self.post),
                runtime: runtime.id(),
            };
            async move {
                loop {
                    candidate.take_over().await;
                    let work = start();
                    if candidate.hold(work).await == Tenure::Finished {
                        return;
                    }
                }
            }
        });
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
