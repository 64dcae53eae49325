//! Runs a reader's requests in tasks, which is what makes `recv()` cancel-safe.
//!
//! A *step* is the work up to the reader's next item. It goes on when `recv()` is dropped, and its
//! result waits for the next call. Being a task, it also never leaves a reply half read on the
//! shared connection while the reader is busy. No further step starts until the reader asks, so a
//! reader that stops takes bounded memory.

use std::task::{Context, Poll, ready};

use tokio::runtime;
use tokio::task::JoinSet;
use txn_core::error::{Error, ErrorKind, SetOutcome, runtime_gone};
use txn_core::task::background::catch_panic;
use txn_core::task::runtimes::here;

/// What a step works with. The reader can make one anew from where it stands.
pub(super) trait Cursor: Send + 'static {
    type Item: Send + 'static;

    fn step(&mut self) -> impl Future<Output = Result<Self::Item, Error>> + Send;
}

type Stepped<C> = (Box<C>, Result<<C as Cursor>::Item, Error>);

/// A cursor, and the runtime that serves its watches.
#[derive(Default)]
pub(super) enum Steps<C: Cursor> {
    #[default]
    Unstarted,
    Resting(runtime::Id, Box<C>),
    Running(runtime::Id, JoinSet<Stepped<C>>),
}

impl<C: Cursor> Steps<C> {
    /// Polls for the next item. A reader that has moved to another runtime starts afresh there.
    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        start: impl FnOnce() -> C,
    ) -> Poll<Result<C::Item, Error>> {
        let spawn = |mut cursor: Box<C>| {
            JoinSet::from_iter([async move {
                let item = catch_panic(cursor.step()).await;
                (cursor, item)
            }])
        };
        let mut task = match std::mem::take(self) {
            Steps::Running(runtime, task) if runtime == here() => task,
            Steps::Resting(runtime, cursor) if runtime == here() => spawn(cursor),
            _ => spawn(Box::new(start())),
        };
        let polled = task.poll_join_next(cx);
        if polled.is_pending() {
            *self = Steps::Running(here(), task);
        }
        let Some(Ok((cursor, item))) = ready!(polled) else {
            return Poll::Ready(Err(runtime_gone().into_not_executed()));
        };
        *self = Steps::Resting(here(), cursor);
        Poll::Ready(item)
    }
}

/// Whether a `Stream` ends with `item`: an error that its reader cannot get past by going on.
pub(super) fn is_last<T>(item: &Result<T, Error>) -> bool {
    item.as_ref()
        .is_err_and(|error| !error.is_transient() && error.kind() != ErrorKind::Decode)
}
