//! When the sentinels or the cluster are asked again who the primary is.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout_at};
use txn_core::error::{Error, SetOutcome};
use txn_core::retry::{Backoff, Timeouts};
use txn_core::task::runtimes::PerRuntime;
use txn_core::task::sync::locked;

use super::conn::Conn;
use super::link::{Link, SharedLink};
use super::rounds::Rounds;

/// A call that finds the last lookup older than this starts another.
pub(super) const MAX_AGE: Duration = Duration::from_secs(1);

/// How long calls wait for a lookup. After that they go on with what is known.
const PATIENCE: Duration = Duration::from_millis(250);

/// The sentinels, or the cluster.
pub(super) trait Authority: Send + Sync + 'static {
    /// Asks them, and keeps the answer. After an error, the last answer stands.
    fn look(&self) -> impl Future<Output = Result<(), Error>> + Send;
}

/// An authority, and the lookups that keep it current. A store that is idle makes none.
pub(super) struct Lookups<A> {
    pub authority: A,
    times: Mutex<Times>,
    rounds: PerRuntime<(), Rounds<()>>,
}

#[derive(Clone, Copy)]
struct Times {
    /// When the last lookup ended, with an answer or not.
    ended: Instant,
    /// When another was first wanted since then.
    wanted: Option<Instant>,
}

impl Times {
    fn ended_now() -> Times {
        Times {
            ended: Instant::now(),
            wanted: None,
        }
    }
}

impl<A: Authority> Lookups<A> {
    /// For an `authority` that has just answered.
    pub(super) fn new(authority: A) -> Arc<Self> {
        Arc::new(Lookups {
            authority,
            times: Mutex::new(Times::ended_now()),
            rounds: PerRuntime::default(),
        })
    }

    /// Starts a lookup in the background if the last one is old, and gives that one's age.
    pub(super) fn keep_current(self: &Arc<Self>) -> Duration {
        let Times { ended, wanted } = *locked(&self.times);
        let age = ended.elapsed();
        if age >= MAX_AGE && wanted.is_none_or(|since| since.elapsed() >= MAX_AGE) {
            drop(self.look_again());
        }
        age
    }

    /// Starts a lookup. The future waits a short while for it, and need not be awaited.
    pub(super) fn look_again(self: &Arc<Self>) -> impl Future<Output = ()> + use<A> {
        let wanted = *locked(&self.times).wanted.get_or_insert_with(Instant::now);
        let this = Arc::clone(self);
        let rounds = self.rounds.get_or_make((), |_| true, Rounds::new);
        let lookup = rounds.join(async move {
            // However many calls fail, they must not flood the servers with lookups.
            let ended = locked(&this.times).ended;
            sleep_until(ended + Backoff::RECONNECT.first_pause()).await;
            let _ = this.authority.look().await;
            *locked(&this.times) = Times::ended_now();
        });
        async move {
            let _ = timeout_at(wanted + PATIENCE, lookup).await;
        }
    }
}

/// Puts one `question` to a server. It serves all clones of a store, so it has the default timeout.
pub(super) async fn ask<T, F: Future<Output = Result<T, Error>>>(
    server: &SharedLink,
    question: impl FnOnce(Conn) -> F,
) -> Result<T, Error> {
    let timeouts = Timeouts::default();
    let request = |link: Arc<Link>| question(link.conn.clone());
    let answer = server.send(Instant::now(), timeouts.timeout, request);
    timeouts
        .start()
        .once(answer)
        .await
        .map_err(Error::into_not_executed)
}
