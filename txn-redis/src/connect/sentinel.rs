//! Asks the sentinels for the primary and its replicas.
//!
//! The `redis` crate's `Sentinel` believes the first that answers. We need each one's epoch, to tell
//! which is out of date, and what it holds of the replicas (`verdicts.rs`).

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::StreamExt;
use redis::{ConnectionInfo, RedisError, RedisResult};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};
use txn_core::error::{Error, ErrorKind, Outcome, not_executed, with_source};
use txn_core::printing::Literal;
use txn_core::retry::{Backoff, after};
use txn_core::task::sync::locked;

use super::address::Address;
use super::conn::Conn;
use super::link::SharedLink;
use super::lookup::{self, Authority, Lookups};
use super::node::Node;
use super::replicas::Roster;
use super::verdicts::{Report, Verdict};
use crate::failure;

/// How long the other sentinels have to answer, after one that is in touch with a majority.
const SHORT_GRACE: Duration = Duration::from_millis(50);

/// How long they have after one that is not.
const LONG_GRACE: Duration = Duration::from_millis(500);

/// How long a configuration that no sentinel repeats still outranks those of lower epochs. It cannot
/// be for ever, because sentinels that are set up anew start again from epoch 0.
const EPOCH_MEMORY: Duration = Duration::from_secs(10);

pub(super) struct Sentinels {
    sentinels: Vec<Arc<SharedLink>>,
    /// The name under which they monitor the primary.
    name: Arc<str>,
    /// How to connect to a primary, but for the address.
    model: ConnectionInfo,
    view: Mutex<View>,
}

/// The configuration that is in use.
#[derive(Clone)]
pub(super) struct View {
    pub primary: Arc<Node>,
    pub roster: Arc<Roster>,
    epoch: u64,
    reported: Instant,
}

impl View {
    fn new(primary: Arc<Node>, verdict: Verdict) -> View {
        View {
            primary,
            roster: Arc::new(verdict.roster),
            epoch: verdict.epoch,
            reported: Instant::now(),
        }
    }
}

impl Sentinels {
    /// Makes the first lookup. The tasks in the set start another whenever a failover is announced.
    pub(super) async fn connect(
        urls: Vec<ConnectionInfo>,
        name: Arc<str>,
        model: ConnectionInfo,
    ) -> Result<(Arc<Lookups<Sentinels>>, JoinSet<()>), Error> {
        let link = |url: &ConnectionInfo| Arc::new(SharedLink::new(url.clone()));
        let sentinels: Vec<_> = urls.iter().map(link).collect();
        let verdict = ask_all(&sentinels, &name).await?;
        let view = View::new(Node::at(&verdict.primary, &model), verdict);
        let lookups = Lookups::new(Sentinels {
            sentinels,
            name,
            model,
            view: Mutex::new(view),
        });
        let listen = |url| listen(url, Arc::downgrade(&lookups));
        let listeners = urls.into_iter().map(listen).collect();
        Ok((lookups, listeners))
    }

    pub(super) fn view(&self) -> View {
        locked(&self.view).clone()
    }
}

impl Authority for Sentinels {
    async fn look(&self) -> Result<(), Error> {
        let verdict = ask_all(&self.sentinels, &self.name).await?;
        let mut view = locked(&self.view);
        if verdict.primary == view.primary.address {
            *view = View::new(Arc::clone(&view.primary), verdict);
        } else if verdict.epoch >= view.epoch || view.reported.elapsed() >= EPOCH_MEMORY {
            *view = View::new(Node::at(&verdict.primary, &self.model), verdict);
        }
        Ok(())
    }
}

/// Asks all `sentinels` at once, and does not wait long for one that is silent.
async fn ask_all(sentinels: &[Arc<SharedLink>], name: &Arc<str>) -> Result<Verdict, Error> {
    let ask = |sentinel| {
        let (sentinel, name) = (Arc::clone(sentinel), Arc::clone(name));
        async move { lookup::ask(&sentinel, |conn| report(conn, &name)).await }
    };
    let mut answers: JoinSet<_> = sentinels.iter().map(ask).collect();
    let (mut reports, mut errors) = (Vec::new(), Vec::new());
    let mut limit = after(Duration::MAX);
    while let Ok(Some(Ok(answer))) = timeout_at(limit, answers.join_next()).await {
        match answer {
            Ok(report) => {
                let grace = if report.is_in_touch() {
                    SHORT_GRACE
                } else {
                    LONG_GRACE
                };
                limit = limit.min(after(grace));
                reports.push(report);
            }
            Err(error) => errors.push(error),
        }
    }
    // A sentinel that is merely slow gets to finish connecting.
    answers.detach_all();
    let silent = || not_executed(ErrorKind::Unavailable, "no sentinel answered");
    Verdict::of(&reports).ok_or_else(|| failure::most_telling(errors).unwrap_or_else(silent))
}

async fn report(mut conn: Conn, name: &str) -> Result<Report, Error> {
    let mut questions = redis::pipe();
    for question in ["MASTER", "GET-MASTER-ADDR-BY-NAME", "REPLICAS", "SENTINELS"] {
        questions.cmd("SENTINEL").arg(question).arg(name);
    }
    let answers = questions.query_async(&mut conn).await;
    let (primary, (host, port), replicas, peers) = answers.map_err(|error| explain(error, name))?;
    Ok(Report {
        address: Address { host, port },
        primary,
        replicas,
        peers,
    })
}

/// Our error for a sentinel's.
fn explain(error: RedisError, name: &str) -> Error {
    let message = if failure::says(&error, "No such") {
        let name = Literal(name.as_bytes());
        format!(
            "the sentinels monitor no primary named {name}; `SENTINEL MASTERS` lists their names"
        )
    } else if failure::says(&error, "unknown command") {
        "the server is not a sentinel; give the sentinels' URLs, or use `Store::connect`".to_owned()
    } else {
        return failure::error(error);
    };
    with_source(
        ErrorKind::Invalid,
        Outcome::NotExecuted,
        message,
        Some(error.into()),
    )
}

/// Looks again whenever the sentinel at `url` announces a new primary. That only saves time, so a
/// sentinel that refuses the subscription is left alone.
async fn listen(url: ConnectionInfo, lookups: Weak<Lookups<Sentinels>>) {
    let subscribe = async || -> RedisResult<()> {
        let mut events = redis::Client::open(url.clone())?.get_async_pubsub().await?;
        // The leader of a failover announces the second only once the other replicas have moved.
        events
            .subscribe(&["+promoted-slave", "+switch-master"])
            .await?;
        let mut events = events.into_on_message();
        while let (Some(_), Some(lookups)) = (events.next().await, lookups.upgrade()) {
            drop(lookups.look_again());
        }
        Ok(())
    };
    let mut backoff = Backoff::REFUSAL;
    while subscribe()
        .await
        .err()
        .is_none_or(|error| error.is_io_error())
    {
        backoff.pause().await;
    }
}
