//! Work in tasks of its own.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use tokio::runtime::Handle;
use tokio::task::JoinSet;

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

/// Starts `work` in a task, which goes on while the future is not polled, and ends when it is dropped.
pub fn in_task<T: Send + 'static>(
    work: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> impl Future<Output = Result<T, Error>> {
    let mut task = JoinSet::from_iter([catch_panic(work)]);
    async move {
        let ended = task.join_next().await.and_then(Result::ok);
        ended.unwrap_or_else(|| Err(runtime_gone()))
    }
}
