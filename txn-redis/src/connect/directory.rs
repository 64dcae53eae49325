//! The one place that knows how Redis is deployed. It gives the primary for a slot.

use std::sync::Arc;
use std::time::Duration;

use redis::{ConnectionInfo, IntoConnectionInfo, RedisResult};
use tokio::task::JoinSet;
use tokio::time::Instant;
use txn_core::error::{Error, ErrorKind, Outcome, invalid, with_source};
use txn_core::task::sync::locked;

use super::address::Address;
use super::cluster::{self, Cluster};
use super::conn::Conn;
use super::lookup::{self, Lookups};
use super::node::{Lane, Node, Route};
use super::options::Options;
use super::replicas::Roster;
use super::role::{self, Mode};
use super::sentinel::Sentinels;
use super::slot::{self, Slot};
use crate::failure;

/// How long a cluster's word about a node's replicas is used, while they all confirm.
const ROSTER_AGE: Duration = Duration::from_secs(5);

pub(crate) struct Directory(Deployment);

enum Deployment {
    /// Whichever server the URL leads to.
    Single(Arc<Node>),
    Sentinel {
        lookups: Arc<Lookups<Sentinels>>,
        _listeners: JoinSet<()>,
    },
    Cluster(Arc<Lookups<Cluster>>),
}

impl Directory {
    /// For a server, or for the cluster of which it is a node.
    pub(crate) async fn connect(url: impl IntoConnectionInfo) -> Result<Directory, Error> {
        let url = url.into_connection_info().map_err(failure::error)?;
        let node = Node::new(url.clone());
        match lookup::ask(node.lane(Lane::Main), role::mode).await? {
            Mode::Standalone => Ok(Directory(Deployment::Single(node))),
            Mode::Cluster => Directory::of_cluster(vec![node], url).await,
            Mode::Sentinel => Err(invalid(
                "the server is a sentinel, which holds no data; use `Store::sentinel(urls, name)`",
            )),
        }
    }

    pub(crate) async fn sentinel(
        urls: Urls,
        name: &str,
        options: &Options,
    ) -> Result<Directory, Error> {
        if urls.all.iter().any(|url| url.redis_settings().db() != 0) {
            return Err(invalid(
                "a sentinel's URL cannot name a database; give it to `Store::sentinel_with`, \
                 in `Options::with_database`",
            ));
        }
        let model = options.for_primaries(urls.first);
        let sentinels = urls.all.into_iter().map(|url| options.for_sentinel(url));
        let (lookups, _listeners) =
            Sentinels::connect(sentinels.collect(), name.into(), model).await?;
        try_login(&lookups.authority.view().primary).await?;
        Ok(Directory(Deployment::Sentinel {
            lookups,
            _listeners,
        }))
    }

    pub(crate) async fn cluster(urls: Urls, options: &Options) -> Result<Directory, Error> {
        let seeds = urls
            .all
            .into_iter()
            .map(|url| Node::new(options.for_node(url)));
        Directory::of_cluster(seeds.collect(), options.for_node(urls.first)).await
    }

    async fn of_cluster(seeds: Vec<Arc<Node>>, model: ConnectionInfo) -> Result<Directory, Error> {
        let cluster = Cluster::connect(seeds, model).await?;
        Ok(Directory(Deployment::Cluster(Lookups::new(cluster))))
    }

    pub(crate) fn is_cluster(&self) -> bool {
        matches!(self.0, Deployment::Cluster(_))
    }

    /// Whether sentinels or a cluster say who the primary is.
    pub(super) fn has_authority(&self) -> bool {
        !matches!(self.0, Deployment::Single(_))
    }

    /// The slot of a request with these `keys`. Only a cluster has slots, or calls `keys`.
    pub(crate) fn slot<'a, K: IntoIterator<Item = &'a [u8]>>(
        &self,
        keys: impl FnOnce() -> K,
    ) -> Result<Option<Slot>, Error> {
        if self.is_cluster() {
            slot::of_all(keys())
        } else {
            Ok(None)
        }
    }

    /// The primary for `slot`, as far as is known.
    pub(super) async fn primary(&self, slot: Option<Slot>) -> Result<Route, Error> {
        let node = match &self.0 {
            Deployment::Single(node) => Arc::clone(node),
            Deployment::Sentinel { lookups, .. } => {
                // Unlike a cluster's node, a superseded primary does not send its clients on.
                if lookups.keep_current() >= 2 * lookup::MAX_AGE {
                    lookups.look_again().await;
                }
                lookups.authority.view().primary
            }
            Deployment::Cluster(lookups) => {
                lookups.keep_current();
                lookups.authority.owner(slot)?
            }
        };
        Ok(Route {
            node,
            is_asking: false,
        })
    }

    /// Where to go instead, if `error` is the `MOVED` or the `ASK` of the node `from`.
    pub(super) fn redirection(&self, from: &Node, error: &Error) -> Option<Route> {
        let Deployment::Cluster(lookups) = &self.0 else {
            return None;
        };
        let (to, is_asking) = failure::redirection(error)?;
        let address = Address::parse(&to)?.reported_by(&from.address);
        if !is_asking {
            self.look_again();
        }
        Some(Route {
            node: lookups.authority.node(address),
            is_asking,
        })
    }

    /// Takes note of a request's failure, and gives the error for its call. A redirection that was
    /// not followed becomes `Unavailable`, so that the call starts over.
    pub(crate) fn failed(&self, error: Error) -> Error {
        let error = match failure::redirection(&error) {
            Some(_) if self.is_cluster() => {
                let message = "the keys' slot is migrating to another node of the Redis cluster";
                failure::reworded(&error, ErrorKind::Unavailable, message.to_owned())
            }
            _ => error,
        };
        if error.is_transient() {
            self.look_again();
        }
        error
    }

    /// Starts to ask again who the primaries are.
    fn look_again(&self) {
        match &self.0 {
            Deployment::Single(_) => {}
            Deployment::Sentinel { lookups, .. } => drop(lookups.look_again()),
            Deployment::Cluster(lookups) => drop(lookups.look_again()),
        }
    }

    /// Asks again who the primary is, and what has become of the replicas of `node`.
    pub(super) async fn review(&self, node: &Node) {
        match &self.0 {
            Deployment::Sentinel { lookups, .. } => lookups.look_again().await,
            _ => {
                locked(&node.roster).take();
                self.look_again();
            }
        }
    }

    /// An error if the sentinels name another primary than `node`.
    pub(super) fn check_current(&self, node: &Node) -> Result<(), Error> {
        match &self.0 {
            Deployment::Sentinel { lookups, .. }
                if lookups.authority.view().primary.address != node.address =>
            {
                let message = "the sentinels have named another primary".to_owned();
                Err(with_source(
                    ErrorKind::Unavailable,
                    Outcome::NotExecuted,
                    message,
                    None,
                ))
            }
            _ => Ok(()),
        }
    }

    /// What the sentinels or the cluster hold of the replicas of `node`, to which `conn` leads. Under
    /// sentinels it is about the current primary, so call [`check_current`](Self::check_current) after it.
    pub(super) async fn roster(
        &self,
        node: &Node,
        conn: &Conn,
    ) -> RedisResult<Option<Arc<Roster>>> {
        match &self.0 {
            Deployment::Single(_) => Ok(None),
            Deployment::Sentinel { lookups, .. } => Ok(Some(lookups.authority.view().roster)),
            Deployment::Cluster(_) => {
                let kept = locked(&node.roster).clone();
                if let Some((_, roster)) = kept.filter(|(at, _)| at.elapsed() < ROSTER_AGE) {
                    return Ok(Some(roster));
                }
                let roster = Arc::new(cluster::roster(conn.clone(), &node.address).await?);
                *locked(&node.roster) = Some((Instant::now(), Arc::clone(&roster)));
                Ok(Some(roster))
            }
        }
    }
}

/// Finds a mistake in the options before the first call does. A primary that cannot be reached is no
/// mistake: the sentinels are about to replace it.
async fn try_login(primary: &Node) -> Result<(), Error> {
    let hello = |mut conn| async move {
        redis::cmd("HELLO")
            .exec_async(&mut conn)
            .await
            .map_err(failure::error)
    };
    match lookup::ask(primary.lane(Lane::Main), hello).await {
        Err(error) if error.kind() == ErrorKind::Auth => {
            let message = "the primary wants another login; give it to `Store::sentinel_with`, in \
                           `Options`, since the login in a URL is only the sentinel's";
            Err(failure::reworded(
                &error,
                ErrorKind::Auth,
                message.to_owned(),
            ))
        }
        Err(error) if !error.is_transient() => Err(error),
        _ => Ok(()),
    }
}

/// One or more URLs.
pub(crate) struct Urls {
    /// Its settings also serve for the servers that have no URL.
    first: ConnectionInfo,
    all: Vec<ConnectionInfo>,
}

impl Urls {
    pub(crate) fn parse(urls: impl IntoIterator<Item: AsRef<str>>) -> Result<Urls, Error> {
        let all = urls
            .into_iter()
            .map(|url| url.as_ref().into_connection_info());
        let all = all
            .collect::<RedisResult<Vec<_>>>()
            .map_err(failure::error)?;
        let first = all.first().cloned();
        let first = first.ok_or_else(|| invalid("the list of URLs is empty"))?;
        Ok(Urls { first, all })
    }
}
