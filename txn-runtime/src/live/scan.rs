//! `scan`: many keys, once, in pages.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll, ready};

use futures_util::Stream;
use txn_core::error::Error;
use txn_core::key::EntryKey;

use super::listing::{Decoded, EntryReader, Listed, Listing};
use super::pages::Pages;
use super::steps::{Cursor, Steps};
use crate::context::Context;
use crate::send::call::Call;
use crate::send::sender::Sender;
use crate::txn::Txn;
use crate::txn::output::Entry;
use crate::wire::KeyValue;

/// The entries of a span in key order, all from one revision, from [`Store::scan`](crate::Store::scan). It is also a
/// `Stream` of entries.
#[must_use = "a scan does nothing until you call `recv()`"]
pub struct Scan<V = Vec<u8>, K = Vec<u8>> {
    /// Where the page after `page` starts.
    next: Result<Pager, Error>,
    reader: EntryReader<V, K>,
    steps: Steps<Pager>,
    page: std::vec::IntoIter<KeyValue>,
    has_failed: bool,
}

#[derive(Clone)]
struct Pager {
    sender: Arc<Sender>,
    pages: Pages,
}

impl Cursor for Pager {
    type Item = (Vec<KeyValue>, Pager);

    async fn step(&mut self) -> Result<Self::Item, Error> {
        // Each page has a deadline of its own.
        let page = self.pages.next(&Call::start(&self.sender)).await?;
        Ok((page, self.clone()))
    }
}

/// Does the work of `Store::scan`.
pub(crate) fn scan<L: Listing>(context: &Context, listing: Txn<L>) -> Scan<L::Value, L::Key> {
    let pager = |(listed, revision)| Pager {
        sender: Arc::clone(&context.sender),
        pages: Pages::new(listed, revision),
    };
    Scan {
        next: Listed::with_revision(&listing, &context.namespace, "scan").map(pager),
        reader: EntryReader::of::<L>(&listing, 0, &context.namespace),
        steps: Steps::Unstarted,
        page: Vec::new().into_iter(),
        has_failed: false,
    }
}

impl<V, K: EntryKey> Scan<V, K> {
    /// The next entry, or `None` at the end.
    ///
    /// # Errors
    /// - [`Decode`](crate::ErrorKind::Decode) for an entry whose value is not a `V`. The next call
    ///   goes on after it.
    /// - [`Compacted`](crate::ErrorKind::Compacted) if etcd has dropped the scan's revision. Start a
    ///   new scan.
    /// - If etcd has been out of reach for the store's deadline. Call it again to carry on.
    ///
    /// # Cancel safety
    /// Dropping the future loses nothing, so it can stand in a `select!` loop.
    pub async fn recv(&mut self) -> Result<Option<Entry<V, K>>, Error> {
        poll_fn(|cx| self.poll_recv(cx)).await
    }

    fn poll_recv(
        &mut self,
        cx: &mut task::Context<'_>,
    ) -> Poll<Result<Option<Entry<V, K>>, Error>> {
        let listed = ready!(self.poll_listed(cx))?;
        Poll::Ready(listed.transpose().map_err(|failed| failed.1))
    }

    fn poll_listed(
        &mut self,
        cx: &mut task::Context<'_>,
    ) -> Poll<Result<Option<Decoded<V, K>>, Error>> {
        loop {
            if let Some(listed) = self.page.find_map(|stored| self.reader.read(stored)) {
                return Poll::Ready(Ok(Some(listed)));
            }
            let next = self.next.as_ref().map_err(Error::clone)?;
            if next.pages.is_done() {
                return Poll::Ready(Ok(None));
            }
            let (page, next) = ready!(self.steps.poll(cx, || next.clone()))?;
            (self.page, self.next) = (page.into_iter(), Ok(next));
        }
    }
}

impl<V, K: EntryKey> Stream for Scan<V, K> {
    type Item = Result<Entry<V, K>, Error>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        if this.has_failed {
            return Poll::Ready(None);
        }
        let listed = ready!(this.poll_listed(cx));
        this.has_failed = listed.as_ref().is_err_and(|error| !error.is_transient());
        Poll::Ready(
            listed
                .transpose()
                .map(|listed| listed?.map_err(|failed| failed.1)),
        )
    }
}

impl<V, K> fmt::Debug for Scan<V, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scan").finish_non_exhaustive()
    }
}
