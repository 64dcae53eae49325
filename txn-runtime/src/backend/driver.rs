//! What a store asks of its server. Each method is one call of etcd's, with no timeout and no resend.

#![expect(
    unnameable_types,
    reason = "they are reached only through a hidden method"
)]
#![cfg_attr(
    not(feature = "any-etcd-client"),
    expect(dead_code, reason = "only etcd-client's adapter uses all of this")
)]

use futures_util::future::BoxFuture;
use txn_core::error::Error;
use txn_core::keep_alive::Renewal;
use txn_core::key::range::Keys;

use crate::kv::{Outgoing, Route};
use crate::wire::{KeyValue, Request, Response, ttl};

/// The two ends of an empty range. etcd refuses to watch it.
pub(crate) const NO_KEYS: (&[u8], &[u8]) = (b"b", b"a");

/// The full keys that are on one lease.
pub(crate) type LeasedKeys = Vec<Vec<u8>>;

/// A connection to etcd, or to something that stands in for it. Its keys are full keys.
pub trait Driver: Send + Sync {
    /// What a transaction must know of this driver before it becomes a request.
    fn route(&self) -> Route<'static> {
        Route::BACKEND
    }

    /// Runs one request.
    fn send(&self, request: Request) -> BoxFuture<'_, Result<Response, Error>>;

    /// Gets a new token with the client's user name and password. False if it cannot.
    fn log_in(&self) -> BoxFuture<'_, Result<bool, Error>> {
        Box::pin(async { Ok(false) })
    }

    /// Makes a lease that lives for at least `seconds`.
    fn grant(&self, seconds: u64) -> BoxFuture<'_, Result<i64, Error>>;

    /// The keys that a lease has, or `None` if the lease is gone.
    fn lease_keys(&self, lease: i64) -> BoxFuture<'_, Result<Option<LeasedKeys>, Error>>;

    /// Starts a lease's time to live anew.
    fn renew(&self, lease: i64) -> BoxFuture<'_, Result<Renewal, Error>>;

    /// Ends a lease, unless it has ended already.
    fn revoke(&self, lease: i64) -> BoxFuture<'_, Result<(), Error>>;

    /// Opens a stream with no watches on it yet.
    fn open_watches(&self) -> BoxFuture<'_, Result<Box<dyn WatchStream>, Error>>;
}

/// Sends `outgoing` with no `Store` to share leases, so its `ttl` puts get leases of their own.
pub(crate) async fn send_with_own_leases(
    driver: &impl Driver,
    outgoing: Outgoing,
) -> Result<Response, Error> {
    let mut request = outgoing.request;
    if outgoing.has_ttl {
        let lease = |seconds: u64, _| {
            let seconds = seconds + ttl::SLACK;
            ttl::granted(seconds, driver.grant(seconds))
        };
        Box::pin(ttl::fill(&mut request, usize::MAX, lease)).await?;
    }
    driver.send(request).await
}

/// One stream of etcd's watch service. Dropping it cancels its watches.
pub trait WatchStream: Send {
    /// Sends a command. Commands are answered in the order in which they were sent.
    fn send(&mut self, command: Command) -> BoxFuture<'_, Result<(), Error>>;

    /// The next reply. It is cancel-safe. After an error the stream is dead.
    fn next(&mut self) -> BoxFuture<'_, Result<Reply, Error>>;
}

/// What a client says on a watch stream.
pub struct Command(pub(crate) Action);

pub(crate) enum Action {
    /// Watches `keys` from the revision `start` on. 0 means from now.
    Create {
        keys: Keys,
        start: i64,
        /// Whether a large reply is to come as [`WatchMessage::Fragment`]s.
        in_fragments: bool,
    },
    Cancel(i64),
}

impl Command {
    /// A watch of an empty range, which etcd refuses. The refusal tells the member's revision.
    ///
    /// A progress request would not do: etcd drops it while any watch is catching up.
    pub(crate) fn probe() -> Command {
        Command(Action::Create {
            keys: Keys::new(NO_KEYS.0, NO_KEYS.1),
            start: 0,
            in_fragments: false,
        })
    }
}

/// What a server says on a watch stream.
#[derive(Debug, PartialEq)]
pub struct Reply {
    /// The member's revision, or 0 if it does not say. It proves nothing about events.
    pub(crate) revision: i64,
    pub(crate) news: WatchMessage,
}

#[derive(Debug, PartialEq)]
pub(crate) enum WatchMessage {
    /// The oldest unanswered `Create` has made the watch with this id.
    Created(i64),
    /// The oldest unanswered `Create` was refused, for this reason.
    Refused(String),
    /// Whole revisions, in order.
    Events(i64, Vec<Change>),
    /// Events whose last revision the next reply may continue.
    Fragment(i64, Vec<Change>),
    /// The watch has ended, because its next events were compacted.
    Compacted(i64),
    Cancelled(i64),
}

/// One event of a watch.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Change {
    /// Of a delete, only the key and `mod_revision` are set.
    pub(crate) entry: KeyValue,
    pub(crate) is_delete: bool,
}

impl Change {
    pub(crate) fn revision(&self) -> i64 {
        self.entry.mod_revision
    }
}
