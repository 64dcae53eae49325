//! One server, and a store's connections to it.

use std::sync::{Arc, Mutex};

use redis::ConnectionInfo;
use tokio::runtime;
use tokio::time::Instant;
use txn_core::error::Error;
use txn_core::task::runtimes::here;
use txn_core::task::sync::locked;

use super::address::Address;
use super::link::{Link, SharedLink};
use super::replicas::{Replicas, Roster};

/// How many unshared links stay open between calls: enough for `stm` calls that nest once.
const MAX_IDLE: usize = 16;

/// Which of a node's two shared links a request takes.
#[derive(Clone, Copy)]
pub(crate) enum Lane {
    Main,
    /// For renewing locks, which must not queue behind other calls' writes and waits.
    Renewals,
}

pub(crate) struct Node {
    pub(super) address: Address,
    main: SharedLink,
    renewals: SharedLink,
    /// Unshared links, of which none is watching a key. Each works only on the runtime that opened it.
    idle: Mutex<Vec<(runtime::Id, Arc<Link>)>>,
    pub(super) replicas: Mutex<Replicas>,
    /// In a cluster, what the node last said of its own replicas, and when.
    pub(super) roster: Mutex<Option<(Instant, Arc<Roster>)>>,
}

/// Where a request goes.
#[derive(Clone)]
pub(crate) struct Route {
    pub node: Arc<Node>,
    /// Whether the slot's owner has answered `ASK`, and named this node.
    pub is_asking: bool,
}

impl Node {
    pub(super) fn new(info: ConnectionInfo) -> Arc<Node> {
        Arc::new(Node {
            address: Address::of(&info),
            main: SharedLink::new(info.clone()),
            renewals: SharedLink::new(info),
            idle: Mutex::default(),
            replicas: Mutex::default(),
            roster: Mutex::default(),
        })
    }

    /// The node at `address`, with the login and the TLS settings of `model`.
    pub(super) fn at(address: &Address, model: &ConnectionInfo) -> Arc<Node> {
        Node::new(model.clone().set_addr(address.like(model.addr())))
    }

    pub(super) fn lane(&self, lane: Lane) -> &SharedLink {
        match lane {
            Lane::Main => &self.main,
            Lane::Renewals => &self.renewals,
        }
    }

    /// A new link that no other call uses.
    pub(crate) async fn open(&self) -> Result<Arc<Link>, Error> {
        Box::pin(Link::open(&self.main.info)).await
    }

    /// An unshared link that an earlier call has put back.
    pub(crate) fn take_idle(&self) -> Option<Arc<Link>> {
        let (mut idle, ours) = (locked(&self.idle), here());
        let position = idle.iter().rposition(|(runtime, _)| *runtime == ours)?;
        Some(idle.remove(position).1)
    }

    /// Keeps an unshared link for another call. It must not be watching a key.
    pub(crate) fn put_back(&self, link: Arc<Link>) {
        let mut idle = locked(&self.idle);
        idle.push((here(), link));
        if idle.len() > MAX_IDLE {
            idle.remove(0);
        }
    }
}
