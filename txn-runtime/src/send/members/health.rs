//! What is known of each member, and which one gets the next request.
//!
//! | A member is | Once | It gets requests |
//! |---|---|---|
//! | well | it has answered a probe | always |
//! | doubted | a request to it has failed or got no answer. It is probed at once. | if none is well |
//! | down | it has failed a probe, or has yet to answer its first | if all are down |
//!
//! A member that stays down while another is up is *given up*, which ends what is under way on it.
//!
//! An endpoint may lead to another cluster, by a typo or because its member was wiped. Using both would
//! give a lock two holders. So where two clusters serve side by side, only the one with more of the
//! endpoints is used, and neither if they have equally many. The rest are *foreign*, and get no requests.
//! A cluster that begins to serve after another has stopped is its restored backup, and takes over.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use txn_core::error::{Error, ErrorKind, Outcome, with_source};
use txn_core::task::sync::Signal;

use crate::backend::driver::Driver;

/// How long a member may be down beside one that is up. An election takes all of them down for a
/// moment, and they do not come back at the same instant.
const GRACE: Duration = Duration::from_secs(2);

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum State {
    Well,
    Doubted,
    Down,
}

pub(super) struct Member {
    pub(super) endpoint: String,
    /// `None` until the member has answered something.
    pub(super) connection: Option<Arc<dyn Driver>>,
    pub(super) state: State,
    /// When it last went down, or came up.
    since: Instant,
    /// Why its last probe failed.
    pub(super) failure: Option<Error>,
    pub(super) requests_under_way: usize,
    /// `None` until a probe has told it.
    service: Option<Service>,
    pub(super) is_foreign: bool,
}

/// The cluster that a member has last served, and its first and last probe there.
#[derive(Clone, Copy)]
struct Service {
    cluster: ClusterId,
    first: Instant,
    last: Instant,
}

pub(super) type ClusterId = u64;

impl Member {
    fn note_probe(&mut self, result: Result<Option<ClusterId>, Error>) {
        let now = Instant::now();
        if result.is_ok() == (self.state == State::Down) {
            self.since = now;
        }
        if let Ok(Some(cluster)) = result {
            let same = self.service.filter(|service| service.cluster == cluster);
            self.service = Some(Service {
                cluster,
                first: same.map_or(now, |service| service.first),
                last: now,
            });
        }
        self.state = if result.is_ok() {
            State::Well
        } else {
            State::Down
        };
        self.failure = result.err();
    }
}

/// All the members, in the order of their endpoints.
pub(super) struct Health {
    pub(super) members: Vec<Member>,
    /// Where the search for the next request's member starts, so that equals take turns.
    next: usize,
}

impl Health {
    pub(super) fn new(endpoints: Vec<String>) -> Health {
        let member = |endpoint| Member {
            endpoint,
            connection: None,
            state: State::Down,
            since: Instant::now(),
            failure: None,
            requests_under_way: 0,
            service: None,
            is_foreign: false,
        };
        Health {
            members: endpoints.into_iter().map(member).collect(),
            next: 0,
        }
    }

    /// Notes how a probe ended. One that succeeds may tell the member's cluster.
    pub(super) fn note_probe(&mut self, index: usize, result: Result<Option<ClusterId>, Error>) {
        self.members[index].note_probe(result);
        for index in 0..self.members.len() {
            let service = self.members[index].service;
            self.members[index].is_foreign = service.is_some_and(|ours| self.has_rival(ours));
        }
    }

    /// Whether another cluster, with at least as many endpoints, has served since `ours` began.
    fn has_rival(&self, ours: Service) -> bool {
        self.members.iter().any(|member| {
            member.service.is_some_and(|theirs| {
                theirs.cluster != ours.cluster
                    && (member.state != State::Down || theirs.last > ours.first)
                    && self.endpoints_of(theirs.cluster) >= self.endpoints_of(ours.cluster)
            })
        })
    }

    fn endpoints_of(&self, cluster: ClusterId) -> usize {
        let services = self.members.iter().filter_map(|member| member.service);
        services.filter(|other| other.cluster == cluster).count()
    }

    /// Whether one cluster has most of the endpoints, so that no probe of the rest could displace it.
    pub(super) fn has_majority(&self) -> bool {
        let mut services = self.members.iter().filter_map(|member| member.service);
        services.any(|service| 2 * self.endpoints_of(service.cluster) > self.members.len())
    }

    /// The member for a request. Among those in the best state, it is the one with the fewest
    /// requests under way. So one that has just frozen soon gets no more, even before a probe fails.
    pub(super) fn pick(&mut self) -> Option<(usize, Arc<dyn Driver>)> {
        let count = self.members.len();
        let (index, member) = (self.next..self.next + count)
            .map(|turn| (turn % count, &self.members[turn % count]))
            .filter(|(_, member)| member.connection.is_some() && !member.is_foreign)
            .min_by_key(|(_, member)| (member.state, member.requests_under_way))?;
        self.next = index + 1;
        Some((index, member.connection.clone()?))
    }

    /// The moment at which the member is given up, unless something changes before it.
    fn given_up_at(&self, index: usize) -> Option<Instant> {
        if self.members[index].is_foreign {
            return Some(self.members[index].since);
        }
        let member = Some(&self.members[index]).filter(|member| member.state == State::Down)?;
        let others = self
            .members
            .iter()
            .filter(|other| other.state != State::Down && !other.is_foreign);
        let other_is_up = others.map(|other| other.since).min()?;
        Some(member.since.max(other_is_up) + GRACE)
    }
}

/// Runs `work` on a member, unless that is given up first.
pub(super) async fn unless_given_up<T>(
    health: &Signal<Health>,
    index: usize,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let given_up = async {
        loop {
            let moment = health.wait_for(|health| health.given_up_at(index)).await;
            if moment <= Instant::now() {
                return;
            }
            sleep_until(moment).await;
        }
    };
    tokio::select! {
        biased;
        result = work => result,
        () = given_up => {
            let message = format!("the member at {} has stopped serving", health.lock().members[index].endpoint);
            Err(with_source(ErrorKind::Unavailable, Outcome::Unknown, message, None))
        }
    }
}
