//! A back end's lease and watch calls. Each is one call of etcd's, and none retries.

#![expect(
    unnameable_types,
    reason = "they are reached only through a hidden method"
)]
#![cfg_attr(
    not(any(feature = "any-etcd-client", feature = "testing")),
    expect(dead_code, reason = "no back end is compiled in")
)]

use futures_util::future::BoxFuture;

use crate::common::error::Error;
use crate::common::keep_alive::Renewal;
use crate::common::key_range::Keys;
use crate::wire::KeyValue;

/// The two ends of an empty range. etcd refuses to watch it.
pub(crate) const NO_KEYS: (&[u8], &[u8]) = (b"b", b"a");

/// What a back end does besides running requests and granting leases, which `Kv` covers.
pub trait Raw: Send + Sync {
    /// Starts a lease's time to live anew.
    fn renew(&self, lease: i64) -> BoxFuture<'_, Result<Renewal, Error>>;

    /// Ends a lease, unless it has ended already.
    fn revoke(&self, lease: i64) -> BoxFuture<'_, Result<(), Error>>;

    /// Opens a stream with no watches on it yet.
    fn open_watches(&self) -> BoxFuture<'_, Result<Box<dyn WatchStream>, Error>>;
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
        /// Whether a large reply is to come as [`News::Fragment`]s.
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
    pub(crate) news: News,
}

#[derive(Debug, PartialEq)]
pub(crate) enum News {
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
