//! `follow`: a read's output, again whenever it may have changed.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll, ready};

use futures_util::Stream;
use futures_util::future::BoxFuture;
use txn_core::error::Error;
use txn_core::key::range::Keys;

use super::query::Query;
use super::steps::{Cursor, Steps, is_last};
use super::waiter::{Waiter, Wake};
use crate::context::Context;
use crate::send::call::Call;
use crate::txn::Txn;
use crate::txn::output::{Output, Parts};
use crate::watch::Priority;
use crate::wire::Response;

/// An output that comes again whenever it may have changed, from [`Store::follow`](crate::Store::follow) or
/// [`Store::observe`](crate::Store::observe). It is also a `Stream`.
#[must_use = "nothing is followed until you call `recv()`"]
pub struct Follow<R> {
    context: Context,
    subject: Result<Arc<dyn Subject>, Error>,
    output: fn(&mut Parts) -> Result<R, Error>,
    steps: Steps<Follower>,
    /// The reply behind the latest output.
    last: Option<Arc<Response>>,
    has_failed: bool,
}

/// What is followed.
pub(crate) trait Subject: Send + Sync {
    /// The full keys that the reply depends on.
    fn keys(&self) -> &[Keys];

    fn read<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Response, Error>>;

    /// Whether `new` is worth an output, when the reader has `last` and was woken so.
    fn is_news(&self, last: &Response, new: &Response, wake: Wake) -> bool;

    /// The parts of the output in `reply`, with keys as the user knows them.
    fn unpack(&self, reply: Response) -> Result<Parts, Error>;
}

impl Subject for Query {
    fn keys(&self) -> &[Keys] {
        &self.keys
    }

    fn read<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Response, Error>> {
        Box::pin(self.send(call))
    }

    fn is_news(&self, last: &Response, new: &Response, wake: Wake) -> bool {
        // With no watch to say so, only the revision can rule out a change that the reply hides.
        let may_be_hidden = last.header != new.header && self.hides_changes();
        wake == Wake::Changed
            || may_be_hidden
            || (last.succeeded, &last.responses) != (new.succeeded, &new.responses)
    }

    fn unpack(&self, reply: Response) -> Result<Parts, Error> {
        Query::unpack(self, reply)
    }
}

struct Follower {
    context: Context,
    subject: Arc<dyn Subject>,
    waiter: Waiter,
    last: Option<Arc<Response>>,
    /// The revision of the latest read, unless a read is due.
    read_at: Option<i64>,
    wake: Wake,
}

impl Cursor for Follower {
    type Item = Arc<Response>;

    async fn step(&mut self) -> Result<Arc<Response>, Error> {
        loop {
            if let Some(revision) = self.read_at {
                self.wake = self.waiter.try_sleep(revision).await?;
                self.read_at = None;
            }
            let (subject, context) = (Arc::clone(&self.subject), self.context.clone());
            let read = async move { subject.read(&context.call()).await };
            let new = self.context.in_turn(Priority::Waits, read).await?;
            self.read_at = Some(new.header.revision);
            if self
                .last
                .as_ref()
                .is_none_or(|last| self.subject.is_news(last, &new, self.wake))
            {
                return Ok(Arc::clone(self.last.insert(Arc::new(new))));
            }
        }
    }
}

/// Does the work of `Store::follow`.
pub(crate) fn follow<R: Output>(context: &Context, txn: Txn<R>) -> Follow<R> {
    let subject = Query::new(context, txn).map(|query| Arc::new(query) as Arc<dyn Subject>);
    Follow::new(context.clone(), subject)
}

impl<R> Follow<R> {
    pub(crate) fn new(context: Context, subject: Result<Arc<dyn Subject>, Error>) -> Self
    where
        R: Output,
    {
        Follow {
            subject: context.check_backend("`follow` or `observe`").and(subject),
            context,
            output: R::read,
            steps: Steps::Unstarted,
            last: None,
            has_failed: false,
        }
    }

    /// The next output.
    ///
    /// # Errors
    /// - [`Decode`](crate::ErrorKind::Decode), once. The next call waits for the next change.
    /// - If etcd has been out of reach for the store's deadline. Call it again to carry on.
    /// - An error that will not pass, such as a missing permission, comes on every call.
    ///
    /// # Cancel safety
    /// Dropping the future loses nothing, so it can stand in a `select!` loop.
    pub async fn recv(&mut self) -> Result<R, Error> {
        poll_fn(|cx| self.poll_recv(cx)).await
    }

    fn poll_recv(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<R, Error>> {
        let subject = self.subject.as_ref().map_err(Error::clone)?;
        let start = || Follower {
            context: self.context.clone(),
            subject: Arc::clone(subject),
            waiter: Waiter::new(&self.context, subject.keys().to_vec()),
            last: self.last.clone(),
            read_at: Some(0),
            wake: Wake::Started,
        };
        let reply = ready!(self.steps.poll(cx, start))?;
        let reply = Response::clone(self.last.insert(reply));
        Poll::Ready((self.output)(&mut subject.unpack(reply)?))
    }
}

impl<R> Stream for Follow<R> {
    type Item = Result<R, Error>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        if this.has_failed {
            return Poll::Ready(None);
        }
        let item = ready!(this.poll_recv(cx));
        this.has_failed = is_last(&item);
        Poll::Ready(Some(item))
    }
}

impl<R> fmt::Debug for Follow<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Follow").finish_non_exhaustive()
    }
}
