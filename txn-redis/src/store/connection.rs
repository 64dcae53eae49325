//! The connection that a store's calls share, and when it is replaced.
//!
//! `ConnectionManager` replaces only one that has broken. It would stay on a silent connection, on
//! a primary that has become a replica, and on a handshake that was refused once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use txn_core::error::SetOutcome;
use txn_core::error::{Error, Outcome};
use txn_core::retry::{Backoff, after};
use txn_core::task::sync::locked;

use redis::AsyncConnectionConfig;
use redis::aio::MultiplexedConnection;
use tokio::runtime::{self, Handle};
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep_until};

use crate::failure;

/// How many runtimes' connections are kept. Nothing tells us when a runtime has ended.
const MAX_RUNTIMES: usize = 256;

/// A new connection. Timeouts are the caller's.
pub(crate) async fn open(client: &redis::Client) -> Result<MultiplexedConnection, Error> {
    let config = AsyncConnectionConfig::new()
        .set_response_timeout(None)
        .set_connection_timeout(None);
    client
        .get_multiplexed_async_connection_with_config(&config)
        .await
        .map_err(failure::error)
        .map_err(Error::into_not_executed)
}

pub(crate) struct Shared {
    client: redis::Client,
    /// One for each runtime, since a connection works only while the runtime that opened it runs.
    current: Mutex<HashMap<runtime::Id, Current>>,
}

#[derive(Default)]
struct Current {
    conn: Arc<OnceCell<MultiplexedConnection>>,
    /// When the first request since the last answer was made.
    silent_since: Option<Instant>,
    /// Whether the connection has served a request.
    has_served: bool,
    /// It is not opened before this moment.
    not_before: Option<Instant>,
}

impl Shared {
    /// Not yet connected.
    pub(crate) fn new(client: redis::Client) -> Shared {
        Shared {
            client,
            current: Mutex::default(),
        }
    }

    /// Runs `request`, on a new connection if the last has failed or been silent for `timeout`.
    pub(crate) fn send<T, F: Future<Output = Result<T, Error>>>(
        &self,
        timeout: Duration,
        request: impl FnOnce(MultiplexedConnection) -> F,
    ) -> impl Future<Output = Result<T, Error>> {
        // Noted before the caller's timer starts, so that a request that timed out always counts.
        let runtime = Handle::current().id();
        let (used, not_before) = {
            let mut all = locked(&self.current);
            if all.len() >= MAX_RUNTIMES && !all.contains_key(&runtime) {
                all.clear();
            }
            let current = all.entry(runtime).or_default();
            if current
                .silent_since
                .is_some_and(|since| since.elapsed() >= timeout)
            {
                *current = Current::default();
            }
            current.silent_since.get_or_insert_with(Instant::now);
            (Arc::clone(&current.conn), current.not_before)
        };
        async move {
            let connect = || async {
                if let Some(moment) = not_before {
                    sleep_until(moment).await;
                }
                open(&self.client).await
            };
            let result = match used.get_or_try_init(connect).await {
                Ok(conn) => request(conn.clone()).await,
                Err(error) => Err(error),
            };
            if let Some(current) = locked(&self.current).get_mut(&runtime)
                && Arc::ptr_eq(&current.conn, &used)
            {
                match &result {
                    Err(error) if error.is_transient() || error.outcome() == Outcome::Unknown => {
                        *current = Current {
                            not_before: (!current.has_served)
                                .then(|| after(Backoff::RECONNECT.first_pause())),
                            ..Current::default()
                        };
                    }
                    _ => (current.silent_since, current.has_served) = (None, true),
                }
            }
            result
        }
    }
}
