//! The connection that calls share, and when it is replaced.
//!
//! `ConnectionManager` replaces only one that has broken. It would stay on a silent connection, on
//! a primary that has become a replica, and on a handshake that was refused once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use redis::ConnectionInfo;
use tokio::runtime;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep_until};
use txn_core::error::{Error, Outcome};
use txn_core::retry::{Backoff, after};
use txn_core::task::runtimes::here;
use txn_core::task::sync::locked;

use super::conn::Conn;
use super::replicas::Count;
use super::rounds::Rounds;
use crate::failure;

/// How many runtimes' connections are kept. Nothing tells us when a runtime has ended.
const MAX_RUNTIMES: usize = 256;

/// An open connection, and what it knows about confirming its writes.
pub(crate) struct Link {
    pub conn: Conn,
    pub(super) readiness: Mutex<Readiness>,
    pub(super) waits: Arc<Rounds<Result<Count, Error>>>,
}

/// What a write needs to know before it is sent.
#[derive(Clone, Copy, Default)]
pub(super) struct Readiness {
    /// How many replicas must confirm a write.
    pub needed: usize,
    /// When that was last worked out.
    pub as_of: Option<Instant>,
    /// Whether the server has accepted a `WAIT`.
    pub may_wait: bool,
}

impl Link {
    pub(super) async fn open(info: &ConnectionInfo) -> Result<Arc<Link>, Error> {
        Ok(Arc::new(Link {
            conn: Conn::open(info).await?,
            readiness: Mutex::default(),
            waits: Rounds::new(),
        }))
    }
}

/// One link to a server for each runtime, opened at its first use.
pub(super) struct SharedLink {
    pub info: ConnectionInfo,
    /// Unlike the values of a `PerRuntime`, these stay open while no call uses them.
    current: Mutex<HashMap<runtime::Id, Current>>,
}

#[derive(Default)]
struct Current {
    link: Arc<OnceCell<Arc<Link>>>,
    /// When the first request since the last answer was made.
    silent_since: Option<Instant>,
    /// Whether the connection has served a request.
    has_served: bool,
    /// It is not opened before this moment.
    not_before: Option<Instant>,
}

impl SharedLink {
    pub(super) fn new(info: ConnectionInfo) -> SharedLink {
        SharedLink {
            info,
            current: Mutex::default(),
        }
    }

    /// Runs `request`, on a new link if the last has failed or been silent for `patience`.
    ///
    /// The caller's timer `started` then. Silence is counted from the same moment, so that a request
    /// that timed out always counts.
    pub(super) async fn send<T, F: Future<Output = Result<T, Error>>>(
        &self,
        started: Instant,
        patience: Duration,
        request: impl FnOnce(Arc<Link>) -> F,
    ) -> Result<T, Error> {
        let (used, not_before) = {
            let (mut all, runtime) = (locked(&self.current), here());
            if all.len() >= MAX_RUNTIMES && !all.contains_key(&runtime) {
                all.clear();
            }
            let current = all.entry(runtime).or_default();
            let silent_since = current.silent_since;
            if silent_since.is_some_and(|since| since.elapsed() >= patience) {
                *current = Current::default();
            }
            current.silent_since.get_or_insert(started);
            (Arc::clone(&current.link), current.not_before)
        };
        let connect = || async {
            if let Some(moment) = not_before {
                sleep_until(moment).await;
            }
            // Connecting is rare, and its future would make that of every request large.
            Box::pin(Link::open(&self.info)).await
        };
        let result = match used.get_or_try_init(connect).await {
            Ok(link) => request(Arc::clone(link)).await,
            Err(error) => Err(error),
        };
        if let Some(current) = locked(&self.current).get_mut(&here())
            && Arc::ptr_eq(&current.link, &used)
        {
            current.note(result.as_ref().err());
        }
        result
    }
}

impl Current {
    fn note(&mut self, error: Option<&Error>) {
        if error.is_some_and(calls_for_a_new_link) {
            // Many calls that each back off would together still flood a server that refuses them all.
            *self = Current {
                not_before: (!self.has_served).then(|| after(Backoff::RECONNECT.first_pause())),
                ..Current::default()
            };
        } else {
            self.silent_since = None;
            self.has_served = true;
        }
    }
}

fn calls_for_a_new_link(error: &Error) -> bool {
    !failure::is_about_a_slot(error)
        && (error.is_transient() || error.outcome() == Outcome::Unknown)
}
