//! Asks a cluster which node has each slot, and a node which replicas it has.
//!
//! The `redis` crate's `ClusterConnection` sends a write again after a lost reply, so it is not used.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use redis::{ConnectionInfo, FromRedisValue, RedisError, RedisResult, Value};
use tokio::task::JoinSet;
use tokio::time::timeout;
use txn_core::error::{Error, ErrorKind, Outcome, not_executed, with_source};
use txn_core::task::sync::locked;

use super::address::Address;
use super::conn::Conn;
use super::lookup::{self, Authority};
use super::node::{Lane, Node};
use super::replicas::{Health, Roster};
use super::slot::{self, Slot};
use crate::failure;

/// How long a node has to answer before the next one is asked too.
const HEDGE: Duration = Duration::from_millis(100);

pub(super) struct Cluster {
    /// The nodes of the user's URLs.
    seeds: Vec<Arc<Node>>,
    /// How to connect to any other node, but for the address.
    model: ConnectionInfo,
    view: Mutex<View>,
}

#[derive(Default)]
struct View {
    /// In the order of the slots.
    owners: Vec<(RangeInclusive<u16>, Arc<Node>)>,
    /// The primaries and the replicas.
    nodes: HashMap<Address, Arc<Node>>,
    /// Which owner the next lookup asks first. They take turns, since any one may be out of date.
    turn: usize,
}

/// One entry of `CLUSTER SLOTS`.
struct Range {
    slots: RangeInclusive<u16>,
    /// The address and the id of the primary, and then of each healthy replica.
    members: Vec<(Address, String)>,
}

impl Cluster {
    /// Makes the first lookup.
    pub(super) async fn connect(
        seeds: Vec<Arc<Node>>,
        model: ConnectionInfo,
    ) -> Result<Cluster, Error> {
        let cluster = Cluster {
            seeds,
            model,
            view: Mutex::default(),
        };
        cluster.look().await?;
        Ok(cluster)
    }

    /// The primary that has `slot`. With no slot, any will do.
    pub(super) fn owner(&self, slot: Option<Slot>) -> Result<Arc<Node>, Error> {
        let owners = &locked(&self.view).owners;
        let owner = match slot.map(slot::number) {
            Some(number) => owners
                .get(owners.partition_point(|(slots, _)| *slots.end() < number))
                .filter(|(slots, _)| slots.contains(&number)),
            None => owners.first(),
        };
        let unserved = "no node of the Redis cluster serves the keys' slot";
        let (_, node) = owner.ok_or_else(|| not_executed(ErrorKind::Unavailable, unserved))?;
        Ok(Arc::clone(node))
    }

    /// The node that a redirection names.
    pub(super) fn node(&self, address: Address) -> Arc<Node> {
        self.node_in(&mut locked(&self.view), address)
    }

    fn node_in(&self, view: &mut View, address: Address) -> Arc<Node> {
        let new = |address: &Address| {
            let seed = self.seeds.iter().find(|seed| seed.address == *address);
            seed.map_or_else(|| Node::at(address, &self.model), Arc::clone)
        };
        Arc::clone(view.nodes.entry(address).or_insert_with_key(new))
    }

    /// Every node once: first the primaries, to which calls connect anyway.
    fn candidates(&self) -> Vec<Arc<Node>> {
        let mut view = locked(&self.view);
        view.turn = view.turn.wrapping_add(1);
        let (earlier, later) = view.owners.split_at(view.turn % view.owners.len().max(1));
        let primaries = later.iter().chain(earlier).map(|(_, node)| node);
        let all = primaries.chain(&self.seeds).chain(view.nodes.values());
        let mut seen = HashSet::new();
        all.filter(|node| seen.insert(&node.address))
            .cloned()
            .collect()
    }

    fn install(&self, mut ranges: Vec<Range>) {
        let view = &mut *locked(&self.view);
        ranges.sort_by_key(|range| *range.slots.start());
        let members = ranges.iter().flat_map(|range| &range.members);
        let listed: HashSet<&Address> = members.map(|(address, _)| address).collect();
        view.owners.clear();
        // A node that imports its first slot is not listed, but may be in use.
        view.nodes
            .retain(|address, node| listed.contains(address) || Arc::strong_count(node) > 1);
        for Range { slots, members } in ranges {
            let nodes = members
                .into_iter()
                .map(|(address, _)| self.node_in(view, address));
            if let Some(primary) = nodes.collect::<Vec<_>>().into_iter().next() {
                view.owners.push((slots, primary));
            }
        }
    }
}

impl Authority for Cluster {
    async fn look(&self) -> Result<(), Error> {
        let mut candidates = self.candidates().into_iter();
        let (mut answers, mut errors) = (JoinSet::new(), Vec::new());
        loop {
            if let Some(node) = candidates.next() {
                answers.spawn(async move {
                    lookup::ask(node.lane(Lane::Main), |conn| ranges(conn, &node.address)).await
                });
            }
            match timeout(HEDGE, answers.join_next()).await {
                Ok(Some(Ok(Ok(ranges)))) => {
                    self.install(ranges);
                    // A node that is merely slow gets to finish connecting.
                    answers.detach_all();
                    return Ok(());
                }
                Ok(Some(Ok(Err(error)))) => errors.push(error),
                Ok(Some(Err(_))) | Err(_) => {}
                Ok(None) => break,
            }
        }
        let silent = || {
            not_executed(
                ErrorKind::Unavailable,
                "no node of the Redis cluster answered",
            )
        };
        Err(failure::most_telling(errors).unwrap_or_else(silent))
    }
}

/// The slots as the node at `asked` sees them.
async fn ranges(mut conn: Conn, asked: &Address) -> Result<Vec<Range>, Error> {
    let reply = redis::cmd("CLUSTER")
        .arg("SLOTS")
        .query_async(&mut conn)
        .await;
    let entries: Vec<Value> = reply.map_err(explain)?;
    let ranges: Vec<_> = entries
        .iter()
        .filter_map(|entry| range(entry, asked))
        .collect();
    if ranges.is_empty() {
        let message = "the Redis cluster has given no slots to any node yet";
        return Err(not_executed(ErrorKind::Unavailable, message));
    }
    Ok(ranges)
}

/// Our error for a refusal of `CLUSTER SLOTS`.
fn explain(error: RedisError) -> Error {
    let says = |words| failure::says(&error, words);
    let (kind, message) = if says("cluster support disabled") || says("unknown command") {
        let message =
            "the server is not a node of a cluster; use `Store::connect` or `Store::sentinel`";
        (ErrorKind::Invalid, message)
    } else if error.code() == Some("NOPERM") {
        let message =
            "the Redis user may not run `CLUSTER SLOTS`, which a store needs on a cluster";
        (ErrorKind::Auth, message)
    } else {
        return failure::error(error);
    };
    with_source(
        kind,
        Outcome::NotExecuted,
        message.to_owned(),
        Some(error.into()),
    )
}

fn range(entry: &Value, asked: &Address) -> Option<Range> {
    let number = |value| u16::from_redis_value_ref(value).ok();
    let text = |value| String::from_redis_value_ref(value).unwrap_or_default();
    let [first, last, members @ ..] = entry.as_sequence()? else {
        return None;
    };
    let members = members.iter().map(|member| match member.as_sequence()? {
        [host, port, id, ..] => {
            let address = Address::new(&text(host), number(port)?);
            Some((address.reported_by(asked), text(id)))
        }
        _ => None,
    });
    Some(Range {
        slots: number(first)?..=number(last)?,
        members: members.collect::<Option<_>>()?,
    })
}

/// What the primary at `asked` holds of its own replicas.
///
/// Its own word is safe even if it is cut off. It flags a replica `fail` only when a majority agrees,
/// and it learns of a replica's promotion in the message that takes its slots away.
pub(super) async fn roster(mut conn: Conn, asked: &Address) -> RedisResult<Roster> {
    let mut questions = redis::pipe();
    questions
        .cmd("CLUSTER")
        .arg("SLOTS")
        .cmd("CLUSTER")
        .arg("NODES");
    let (entries, nodes): (Vec<Value>, String) = questions.query_async(&mut conn).await?;
    // `CLUSTER SLOTS` leaves out the replicas that have failed, and those that have no data yet.
    let ranges = entries.iter().filter_map(|entry| range(entry, asked));
    let serving: HashSet<String> = ranges
        .flat_map(|range| range.members)
        .map(|(_, id)| id)
        .collect();

    let nodes: Vec<_> = nodes.lines().filter_map(Member::parse).collect();
    let own_id = nodes
        .iter()
        .find(|node| node.has_flag("myself"))
        .map(|node| node.id);
    let replicas = nodes.iter().filter(|node| Some(node.primary) == own_id);
    let judge = |replica: &Member<'_>| {
        let health = if replica.has_flag("fail") {
            Health::Down
        } else if serving.contains(replica.id) {
            Health::Healthy
        } else {
            Health::Unproven
        };
        (replica.address.clone(), health)
    };
    Ok(replicas.map(judge).collect())
}

/// One line of `CLUSTER NODES`.
struct Member<'a> {
    id: &'a str,
    address: Address,
    flags: &'a str,
    /// The id of its primary, or `-`.
    primary: &'a str,
}

impl Member<'_> {
    fn parse(line: &str) -> Option<Member<'_>> {
        let mut words = line.split(' ');
        Some(Member {
            id: words.next()?,
            address: Address::parse(words.next()?.split('@').next()?)?,
            flags: words.next()?,
            primary: words.next()?,
        })
    }

    fn has_flag(&self, flag: &str) -> bool {
        self.flags.split(',').any(|set| set == flag)
    }
}
