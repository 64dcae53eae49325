//! Sends each request to a member that serves.

use std::sync::Arc;
use std::time::Duration;

use etcd_client::ConnectOptions;
use futures_util::future::{BoxFuture, join_all};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use txn_core::error::{Error, ErrorKind, SetOutcome, invalid, not_executed};
use txn_core::keep_alive::Renewal;
use txn_core::task::sync::Signal;

use super::health::{Health, State, unless_given_up};
use super::probe;
use crate::backend::driver::{Command, Driver, LeasedKeys, Reply, WatchStream};
use crate::send::login::SILENCE;
use crate::wire::{Request, Response};

/// How long `connect` goes on trying.
const CONNECT_DEADLINE: Duration = Duration::from_secs(10);

/// The members of one cluster.
pub(crate) struct Members {
    health: Arc<Signal<Health>>,
    /// Dropping them ends them.
    _probes: JoinSet<()>,
}

/// The options that a user's own are added to.
pub(crate) fn default_options(endpoints: &[String]) -> ConnectOptions {
    // etcd hangs up on a client that pings more often than every 5 seconds.
    let options = ConnectOptions::new()
        .with_connect_timeout(Duration::from_secs(2))
        .with_keep_alive(Duration::from_secs(10), Duration::from_secs(3));
    let has = |scheme| endpoints.iter().any(|url| url.starts_with(scheme));
    if has("https://") && !has("http://") {
        // By itself, etcd-client trusts no certificate, even with a feature that brings some.
        #[cfg(any(
            feature = "tls",
            feature = "tls-ring",
            feature = "tls-aws-lc",
            feature = "tls-roots"
        ))]
        return options.with_tls(etcd_client::TlsOptions::new().with_enabled_roots());
    }
    options
}

impl Members {
    /// Starts to connect to every member, and waits until it is known which of them to use.
    pub(crate) async fn connect(
        endpoints: Vec<String>,
        options: ConnectOptions,
    ) -> Result<Members, Error> {
        let count = endpoints.len();
        let health = Arc::new(Signal::new(Health::new(endpoints)));
        let probes = (0..count)
            .map(|index| probe::run(Arc::clone(&health), index, options.clone()))
            .collect();
        match timeout(CONNECT_DEADLINE, health.wait_for(|health| verdict(health))).await {
            Ok(verdict) => verdict?,
            Err(_) if health.lock().pick().is_some() => {}
            Err(_) => return Err(out_of_reach(&health.lock())),
        }
        Ok(Members {
            health,
            _probes: probes,
        })
    }

    /// Runs `request` on the best member, whose index it is given.
    fn on_best<'a, T, F>(
        &'a self,
        request: impl FnOnce(usize, Arc<dyn Driver>) -> F + Send + 'a,
    ) -> BoxFuture<'a, Result<T, Error>>
    where
        F: Future<Output = Result<T, Error>> + Send,
    {
        Box::pin(async move {
            let (index, connection) = {
                let mut health = self.health.lock();
                let (index, connection) = health.pick().ok_or_else(|| out_of_reach(&health))?;
                health.members[index].requests_under_way += 1;
                (index, connection)
            };
            let mut sent = UnderWay {
                health: &self.health,
                index,
                at: Instant::now(),
                is_answered: None,
            };
            let result = unless_given_up(&self.health, index, request(index, connection)).await;
            sent.is_answered = Some(!result.as_ref().is_err_and(Error::is_transient));
            result
        })
    }
}

/// Whether `connect` has succeeded or failed, unless it must wait for more probes.
fn verdict(health: &Health) -> Option<Result<(), Error>> {
    let members = || health.members.iter();
    let failures = || members().filter_map(|member| member.failure.as_ref());
    let of_kind = |kind| failures().find(|failure| failure.kind() == kind).cloned();
    if let Some(mistake) = of_kind(ErrorKind::Invalid) {
        return Some(Err(mistake));
    }
    if health.has_majority() {
        return Some(Ok(()));
    }
    // One member's answer is not final, as it may be of another cluster, or have other users.
    if members().any(|member| member.state == State::Down && member.failure.is_none()) {
        return None;
    }
    if members().any(|member| member.state == State::Well && !member.is_foreign) {
        return Some(Ok(()));
    }
    if members().any(|member| member.is_foreign) {
        return Some(Err(invalid(out_of_reach(health).message())));
    }
    if let Some(refusal) = of_kind(ErrorKind::Auth) {
        return Some(Err(refusal.into_not_executed()));
    }
    // A member that answers without a quorum is enough. Calls then wait for one.
    members()
        .any(|member| member.connection.is_some())
        .then_some(Ok(()))
}

/// Why no member can be used.
fn out_of_reach(health: &Health) -> Error {
    let foreign: Vec<&str> = (health.members.iter())
        .filter(|member| member.is_foreign)
        .map(|member| member.endpoint.as_str())
        .collect();
    if !foreign.is_empty() {
        let message = format!(
            "the endpoints {} are not all of one cluster; name only the members of one",
            foreign.join(", ")
        );
        return not_executed(ErrorKind::Unavailable, message);
    }
    let causes: Vec<String> = (health.members.iter())
        .map(|member| {
            let cause = member
                .failure
                .as_ref()
                .map_or_else(|| "no reply".to_owned(), probe::cause);
            format!("{}: {cause}", member.endpoint)
        })
        .collect();
    let message = format!(
        "no member of etcd answered within {CONNECT_DEADLINE:?}; {}",
        causes.join("; ")
    );
    not_executed(ErrorKind::Unavailable, message)
}

/// A request under way. When it ends, or is dropped, it notes whether its member is in doubt.
struct UnderWay<'a> {
    health: &'a Signal<Health>,
    index: usize,
    at: Instant,
    /// `None` until it has ended.
    is_answered: Option<bool>,
}

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        self.health.lock().members[self.index].requests_under_way -= 1;
        if !self
            .is_answered
            .unwrap_or_else(|| self.at.elapsed() < SILENCE)
        {
            self.health.update(|health| {
                let state = &mut health.members[self.index].state;
                *state = State::Doubted.max(*state);
            });
        }
    }
}

impl Driver for Members {
    fn send(&self, request: Request) -> BoxFuture<'_, Result<Response, Error>> {
        self.on_best(async move |_, member| member.send(request).await)
    }

    /// Each connection has a token of its own, and whatever outdates one outdates all.
    fn log_in(&self) -> BoxFuture<'_, Result<bool, Error>> {
        Box::pin(async move {
            let connections: Vec<_> = self
                .health
                .lock()
                .members
                .iter()
                .map(|member| member.connection.clone())
                .collect();
            let mut logins = Vec::new();
            for (index, connection) in connections.iter().enumerate() {
                logins.extend(
                    connection
                        .as_ref()
                        .map(|member| unless_given_up(&self.health, index, member.log_in())),
                );
            }
            // A success says most, and a refusal says more than an outage.
            let results = join_all(logins).await.into_iter();
            results
                .min_by_key(|result| result.as_ref().err().map(Error::is_transient))
                .unwrap_or(Ok(false))
        })
    }

    fn grant(&self, seconds: u64) -> BoxFuture<'_, Result<i64, Error>> {
        self.on_best(async move |_, member| member.grant(seconds).await)
    }

    fn lease_keys(&self, lease: i64) -> BoxFuture<'_, Result<Option<LeasedKeys>, Error>> {
        self.on_best(async move |_, member| member.lease_keys(lease).await)
    }

    fn renew(&self, lease: i64) -> BoxFuture<'_, Result<Renewal, Error>> {
        self.on_best(async move |_, member| member.renew(lease).await)
    }

    fn revoke(&self, lease: i64) -> BoxFuture<'_, Result<(), Error>> {
        self.on_best(async move |_, member| member.revoke(lease).await)
    }

    fn open_watches(&self) -> BoxFuture<'_, Result<Box<dyn WatchStream>, Error>> {
        self.on_best(async move |index, member| {
            let stream = MemberStream {
                stream: member.open_watches().await?,
                health: Arc::clone(&self.health),
                index,
            };
            Ok(Box::new(stream) as Box<dyn WatchStream>)
        })
    }
}

/// A watch stream that ends when its member is given up.
struct MemberStream {
    stream: Box<dyn WatchStream>,
    health: Arc<Signal<Health>>,
    index: usize,
}

impl WatchStream for MemberStream {
    fn send(&mut self, command: Command) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(unless_given_up(
            &self.health,
            self.index,
            self.stream.send(command),
        ))
    }

    fn next(&mut self) -> BoxFuture<'_, Result<Reply, Error>> {
        Box::pin(unless_given_up(
            &self.health,
            self.index,
            self.stream.next(),
        ))
    }
}
