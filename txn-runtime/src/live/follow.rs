//! `follow`: a read's output, again whenever it may have changed.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::Stream;
use futures_util::future::BoxFuture;

use super::query::Query;
use super::steps::{Cursor, Steps, is_last};
use super::waiter::{Waiter, Wake};
use crate::backend::Backend;
use crate::backend::hub::Lane;
use crate::common::error::Error;
use crate::common::key_range::Keys;
use crate::store::Store;
use crate::store::call::Call;
use crate::txn::Txn;
use crate::txn::output::{Output, Parts};
use crate::wire::Response;

/// An output that comes again whenever it may have changed, from [`Store::follow`] or
/// [`Store::observe`]. It is also a `Stream`.
#[must_use = "nothing is followed until you call `recv()`"]
pub struct Follow<R> {
    store: Store,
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
    store: Store,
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
            let (subject, store) = (Arc::clone(&self.subject), self.store.clone());
            let read = async move { subject.read(&store.call()).await };
            let new = self.waiter.look(Lane::Waits, read).await?;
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

impl<K: Backend> Store<K> {
    /// The output of `txn` now, and again after any key that it compares or reads has changed.
    ///
    /// Each output is from one revision. Changes that come quickly may be merged into one output,
    /// but the last is never missed. A transaction that writes is [`Invalid`](crate::ErrorKind::Invalid).
    ///
    /// ```
    /// use txn_runtime::{Error, Store, txn};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(txn_runtime::testing::MemoryKv::new());
    /// let mut view = store.follow(txn! { get "/config" as String, count prefix "/workers/" });
    /// assert_eq!(view.recv().await?, (None, 0));
    ///
    /// txn! { put "/config" = "v1", put "/workers/a" = "up" }.commit(&store).await?;
    /// let (config, workers) = view.recv().await?;
    /// assert_eq!((config.unwrap().value.as_str(), workers), ("v1", 1));
    /// # Ok(()) }
    /// ```
    pub fn follow<R: Output>(&self, txn: Txn<R>) -> Follow<R> {
        let store = self.erased();
        let subject = Query::new(&store, txn).map(|query| Arc::new(query) as Arc<dyn Subject>);
        Follow::new(store, subject)
    }
}

impl<R> Follow<R> {
    pub(crate) fn new(store: Store, subject: Result<Arc<dyn Subject>, Error>) -> Self
    where
        R: Output,
    {
        Follow {
            store,
            subject,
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

    fn poll_recv(&mut self, cx: &mut Context<'_>) -> Poll<Result<R, Error>> {
        let subject = self.subject.as_ref().map_err(Error::clone)?;
        let start = || Follower {
            store: self.store.clone(),
            subject: Arc::clone(subject),
            waiter: Waiter::new(&self.store, subject.keys().to_vec()),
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

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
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
