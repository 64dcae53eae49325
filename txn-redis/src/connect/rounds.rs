//! Work that is done once for all the calls that need it.

use std::sync::{Arc, Mutex};

use tokio::sync::watch;
use txn_core::task::sync::locked;

/// Runs one round at a time. A call joins the next round, so the work begins after it asked.
pub(crate) struct Rounds<T> {
    /// The result of the round that has not begun, if a call has asked for one.
    next: Mutex<Option<watch::Receiver<Option<T>>>>,
    running: tokio::sync::Mutex<()>,
}

impl<T: Clone + Send + Sync + 'static> Rounds<T> {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Rounds {
            next: Mutex::default(),
            running: tokio::sync::Mutex::default(),
        })
    }

    /// Joins the next round, which does the `work` of the first call to join it. It runs even if the
    /// future is dropped. The result is `None` if the runtime shuts down.
    pub(crate) fn join<F: Future<Output = T> + Send + 'static>(
        self: &Arc<Self>,
        work: F,
    ) -> impl Future<Output = Option<T>> + use<T, F> {
        let schedule = || {
            let (rounds, (done, result)) = (Arc::clone(self), watch::channel(None));
            tokio::spawn(async move {
                let _running = rounds.running.lock().await;
                // Calls that one batch of replies has woken get to join too.
                tokio::task::yield_now().await;
                locked(&rounds.next).take();
                done.send_replace(Some(work.await));
            });
            result
        };
        let mut result = locked(&self.next).get_or_insert_with(schedule).clone();
        async move { result.wait_for(Option::is_some).await.ok()?.clone() }
    }
}
