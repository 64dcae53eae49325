//! Runs a reader's requests in tasks, which is what makes `recv()` cancel-safe.
//!
//! A *step* is the work up to the reader's next item. It goes on when `recv()` is dropped, and its
//! result waits for the next call. Being a task, it also never leaves a reply half read on the
//! shared connection while the reader is busy. No further step starts until the reader asks, so a
//! reader that stops takes bounded memory.

use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use tokio::runtime::{self, Handle};
use txn_core::error::{Error, ErrorKind, SetOutcome};
use txn_core::task::background::{Task, catch_panic};

/// What a step works with. The reader can make one anew from where it stands.
pub(super) trait Cursor: Send + 'static {
    type Item: Send + 'static;

    fn step(&mut self) -> impl Future<Output = Result<Self::Item, Error>> + Send;
}

type Stepped<C> = (C, Result<<C as Cursor>::Item, Error>);

#[derive(Default)]
pub(super) enum Steps<C: Cursor> {
    #[default]
    Unstarted,
    /// Between steps. Its watches are served by that runtime.
    Resting(Box<C>, runtime::Id),
    Running(Task<Stepped<Box<C>>>),
}

impl<C: Cursor> Cursor for Box<C> {
    type Item = C::Item;

    fn step(&mut self) -> impl Future<Output = Result<C::Item, Error>> + Send {
        C::step(self)
    }
}

impl<C: Cursor> Steps<C> {
    /// Polls for the next item. A reader that has moved to another runtime starts afresh there.
    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        start: impl FnOnce() -> C,
    ) -> Poll<Result<C::Item, Error>> {
        let here = Handle::current().id();
        let spawn = |mut cursor: Box<C>| {
            Task::spawn(async move {
                let item = catch_panic(cursor.step()).await;
                (cursor, item)
            })
        };
        let mut task = match std::mem::take(self) {
            Steps::Running(task) if task.is_here() => task,
            Steps::Resting(cursor, runtime) if runtime == here => spawn(cursor),
            _ => spawn(Box::new(start())),
        };
        let polled = task.poll_unpin(cx);
        if polled.is_pending() {
            *self = Steps::Running(task);
        }
        let (cursor, item) = ready!(polled).map_err(Error::into_not_executed)?;
        *self = Steps::Resting(cursor, here);
        Poll::Ready(item)
    }
}

/// Whether a `Stream` ends with `item`: an error that its reader cannot get past by going on.
pub(super) fn is_last<T>(item: &Result<T, Error>) -> bool {
    item.as_ref()
        .is_err_and(|error| !error.is_transient() && error.kind() != ErrorKind::Decode)
}
