//! Gives each marker a key that no other has, and a lease.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use txn_core::error::Error;
use txn_core::key::AsKey;
use txn_core::retry::Budget;

use crate::send::leases::{LeaseClass, LeasePool};
use crate::send::transport::Transport;
use crate::wire::namespace::Namespace;

/// The most seconds that a marker is kept for settling, however long the deadline.
const MAX_WINDOW: u64 = 600;

/// The markers of one store. Their leases are never renewed, so they expire.
pub(crate) struct Markers {
    /// A full key.
    prefix: Result<Vec<u8>, Error>,
    pub(super) leases: LeasePool,
    count: AtomicU64,
}

impl Markers {
    pub(crate) fn new(namespace: &Namespace, prefix: &impl AsKey) -> Markers {
        let prefix = namespace.full_name(prefix, "the prefix given to `with_exactly_once`", b"");
        Markers {
            prefix,
            leases: LeasePool::default(),
            count: AtomicU64::new(0),
        }
    }

    /// What the full key of every marker starts with.
    pub(super) fn prefix(&self) -> Result<&[u8], Error> {
        self.prefix.as_deref().map_err(Error::clone)
    }

    /// The full key of a new marker, and a lease that outlasts a call with this `deadline`.
    pub(super) async fn next(
        &self,
        transport: &Transport,
        budget: &Budget,
        deadline: Duration,
    ) -> Result<(Vec<u8>, i64), Error> {
        let window = deadline.as_secs().min(MAX_WINDOW) + 2;
        let class = LeaseClass {
            namespace: Namespace::Root,
            needed: window,
            granted: 2 * window,
        };
        let lease = self.leases.lease(transport, budget, class, 1).await?.id;
        let name = format!("{lease:x}-{:x}", self.count.fetch_add(1, Ordering::Relaxed));
        Ok(([self.prefix()?, name.as_bytes()].concat(), lease))
    }
}
