//! Work that must go on when its caller is dropped.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

use crate::common::error::{Error, ErrorKind, Outcome, described, runtime_gone};

/// Turns a panic in `work` into an error. In a background task there is no caller to unwind into.
pub(crate) async fn catch_panic<T>(
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let caught = AssertUnwindSafe(work).catch_unwind().await;
    caught.unwrap_or_else(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let words = formatted.or(panic.downcast_ref::<&str>().copied());
        let message = format!(
            "the `Kv` panicked while it served this call: {}",
            words.unwrap_or("no message")
        );
        Err(described(ErrorKind::Other, Outcome::Unknown, message, None))
    })
}

/// Runs `work` to its end in a task of its own, and waits for it.
///
/// The task is on the caller's runtime, which is the only one that is known to be running.
pub(crate) async fn in_background<T: Send + 'static>(
    work: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> Result<T, Error> {
    let task = tokio::spawn(catch_panic(work));
    task.await.unwrap_or_else(|_| Err(runtime_gone()))
}
