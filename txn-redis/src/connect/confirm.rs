//! Waits until the replicas have a write.

use std::sync::Arc;
use std::time::Duration;

use redis::{FromRedisValue, RedisError, Value};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use txn_core::error::{Error, ErrorKind, Outcome, SetOutcome, not_executed, with_source};
use txn_core::task::sync::locked;

use super::directory::Directory;
use super::link::Link;
use super::node::Node;
use super::replicas::{Count, Survey};
use crate::{failure, send};

/// How long a link trusts its count of the replicas. A new one is waited for after this at the latest.
const SURVEY_AGE: Duration = Duration::from_secs(1);

/// How long one `WAIT` may block its connection. Other requests get through between two of them.
const WAIT_SLICE: Duration = Duration::from_millis(100);

/// How much longer than a request one round may take, for its `WAIT` and for asking the sentinels.
const ROUND_ALLOWANCE: Duration = Duration::from_millis(500);

/// The place of a write: all that is needed to confirm it.
#[derive(Clone)]
pub(super) struct Site {
    pub directory: Arc<Directory>,
    pub node: Arc<Node>,
    pub link: Arc<Link>,
    /// The store's timeout.
    pub timeout: Duration,
}

/// A write that the replicas may not have yet. The default needs no confirmation.
#[derive(Default)]
#[must_use = "a write may be reported only once it is confirmed"]
pub(crate) struct Receipt(Option<(Site, Wait)>);

#[derive(Clone, Copy, PartialEq)]
enum Wait {
    ForReplicas,
    ForNobody,
}

impl Site {
    /// Makes sure that a write here can be confirmed, and gives the receipt for it in advance.
    ///
    /// The replicas are counted before the write and not after it, when a primary that has been
    /// demoted would count none.
    pub(super) async fn prepare(self) -> Result<Receipt, Error> {
        self.directory.check_current(&self.node)?;
        let known = *locked(&self.link.readiness);
        let is_recent = known
            .as_of
            .is_some_and(|as_of| as_of.elapsed() < SURVEY_AGE);
        let wait = match known.needed {
            0 if is_recent => Wait::ForNobody,
            _ if is_recent && known.may_wait => Wait::ForReplicas,
            _ => Box::pin(self.survey())
                .await
                .map_err(Error::into_not_executed)?,
        };
        Ok(Receipt(Some((self, wait))))
    }

    async fn survey(&self) -> Result<Wait, Error> {
        let (mut conn, asked) = (self.link.conn.clone(), Instant::now());
        let info = redis::cmd("INFO")
            .arg("replication")
            .query_async(&mut conn)
            .await;
        let survey = read_survey(info, asked)?;
        if !survey.is_primary {
            // The write will be refused, unless this server is promoted first, or is a replica that
            // the user has made writable.
            let may_be_promoted = self.directory.has_authority();
            return Ok(if may_be_promoted {
                Wait::ForReplicas
            } else {
                Wait::ForNobody
            });
        }
        if self.count(&survey, asked).await? == 0 {
            return Ok(Wait::ForNobody);
        }
        if !locked(&self.link.readiness).may_wait {
            let probe = redis::cmd("WAIT").arg(0).arg(1).exec_async(&mut conn).await;
            probe.map_err(|error| refusal("`WAIT`", error))?;
            locked(&self.link.readiness).may_wait = true;
        }
        Ok(Wait::ForReplicas)
    }

    /// Works out how many replicas must confirm a write, and tells the link.
    async fn count(&self, survey: &Survey, asked: Instant) -> Result<usize, Error> {
        let roster = self.directory.roster(&self.node, &self.link.conn).await;
        let roster = roster.map_err(|error| refusal("`CLUSTER NODES`", error))?;
        self.directory.check_current(&self.node)?;
        let needed = locked(&self.node.replicas).needed(survey, roster.as_deref(), self.timeout);
        let mut readiness = locked(&self.link.readiness);
        readiness.needed = needed;
        readiness.as_of = Some(asked);
        Ok(needed)
    }

    /// One `WAIT`, for all the writes that the link has carried.
    async fn round(self) -> Result<Count, Error> {
        let silent = || not_executed(ErrorKind::Timeout, "Redis did not answer in time");
        let limit = self.timeout.saturating_add(ROUND_ALLOWANCE);
        let result = timeout(limit, self.wait())
            .await
            .unwrap_or_else(|_| Err(silent()));
        result.map_err(|error| {
            // The next write starts by finding out whether the cause has lasted.
            let mut readiness = locked(&self.link.readiness);
            readiness.as_of = None;
            readiness.may_wait = false;
            self.directory.failed(error)
        })
    }

    async fn wait(&self) -> Result<Count, Error> {
        let (expected, asked) = (locked(&self.link.readiness).needed, Instant::now());
        let mut commands = redis::pipe();
        commands
            .cmd("WAIT")
            .arg(expected)
            .arg(WAIT_SLICE.as_millis());
        commands.cmd("INFO").arg("replication");
        let replies = send::replies(&commands, &mut self.link.conn.clone()).await;
        let mut replies = replies.map_err(failure::error)?.into_iter();
        let mut next = || replies.next().unwrap_or(Value::Nil).extract_error();
        let (confirmed, info) = (next(), next());

        let mut survey = read_survey(info, asked)?;
        if !survey.is_primary {
            return Err(not_executed(
                ErrorKind::Unavailable,
                "the primary has become a replica",
            ));
        }
        let confirmed = confirmed.and_then(|count| Ok(usize::from_redis_value(count)?));
        let confirmed = confirmed.map_err(|error| refusal("`WAIT`", error))?;
        if confirmed < expected {
            // A proxy may answer at once.
            sleep_until(asked + WAIT_SLICE).await;
            self.directory.review(&self.node).await;
            survey.follows_failed_wait = true;
        }
        let needed = self.count(&survey, asked).await?;
        Ok(Count { confirmed, needed })
    }
}

impl Receipt {
    /// Waits until the replicas have the write, or until `give_up`. Any error is `Unknown`.
    pub(crate) async fn confirmed(self, give_up: Instant) -> Result<(), Error> {
        let result = match self.0 {
            None => Ok(()),
            Some((site, Wait::ForNobody)) => site.directory.check_current(&site.node),
            Some((site, Wait::ForReplicas)) => Box::pin(wait_for_replicas(site, give_up)).await,
        };
        result.map_err(|error| {
            let cause = error.message();
            let message = format!("the write ran, but a failover could lose it: {cause}");
            failure::reworded(&error, error.kind(), message).into_unknown()
        })
    }
}

async fn wait_for_replicas(site: Site, give_up: Instant) -> Result<(), Error> {
    let mut shortfall = "the replicas did not confirm it in time".to_owned();
    while let Ok(Some(count)) =
        timeout_at(give_up, site.link.waits.join(site.clone().round())).await
    {
        let Count { confirmed, needed } = count?;
        if confirmed >= needed {
            return Ok(());
        }
        shortfall = format!("only {confirmed} of {needed} replicas confirmed it in time");
    }
    Err(not_executed(ErrorKind::Timeout, shortfall))
}

fn read_survey(info: Result<Value, RedisError>, asked: Instant) -> Result<Survey, Error> {
    let info = info.map_err(|error| match error.code() {
        Some(_) => refusal("`INFO`", error),
        None => failure::error(error),
    })?;
    let text = String::from_redis_value(info).unwrap_or_default();
    Survey::parse(&text, asked).ok_or_else(|| {
        let message = format!("the answer to `INFO replication` does not give a role; {WAY_OUT}");
        not_executed(ErrorKind::Invalid, message)
    })
}

const WAY_OUT: &str =
    "call `without_replica_wait()` on the store if a failover may lose its writes";

/// The error for a `command` of ours that an ACL or a proxy does not let through.
fn refusal(command: &str, source: RedisError) -> Error {
    let error = failure::error(source.clone());
    let (kind, cause) = match source.code() {
        Some("NOPERM") => (ErrorKind::Auth, "the Redis user may not run"),
        // Some proxies hang up on a command that they do not know.
        None if source.is_io_error() => (error.kind(), "the connection failed at"),
        _ if error.is_transient() || error.kind() == ErrorKind::Auth => return error,
        _ => (ErrorKind::Invalid, "the server or its proxy refused"),
    };
    let message = format!(
        "{cause} {command}, which a store needs to wait for replicas; allow it, or {WAY_OUT}"
    );
    with_source(kind, Outcome::NotExecuted, message, Some(source.into()))
}
