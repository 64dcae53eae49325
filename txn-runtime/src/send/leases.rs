//! Leases that several keys share and nobody renews: those of `ttl` puts, and those of markers.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use txn_core::error::{Error, ErrorKind, Outcome};
use txn_core::retry::{Budget, Repeat, after};
use txn_core::task::sync::locked;
use txn_core::turns::KeyTurns;

use super::transport::Transport;
use crate::wire::namespace::Namespace;
use crate::wire::ttl::{self, Granted};

/// The most keys on one lease. For a user who is not root, etcd checks the permission of every key
/// on a lease at each put, so the cost of a commit grows with this.
pub(super) const KEYS_PER_LEASE: usize = 100;

/// How many leases a pool remembers. Forgetting one only costs a grant.
const MAX_POOLED: usize = 1024;

/// What a lease must have to spare when it is handed out, for the way from here to the send.
const MARGIN: Duration = Duration::from_millis(50);

/// Which keys may share a lease, and for how long.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct LeaseClass {
    /// Tenants share no lease, as revoking it would reach the other's keys.
    pub(super) namespace: Namespace,
    /// How many seconds each key must live.
    pub(super) needed: u64,
    /// How many seconds a new lease has. It is shared until only `needed` are left.
    pub(super) granted: u64,
}

impl LeaseClass {
    /// The class of a `ttl` that was rounded up to `seconds`. Its leases add 1 s or 5% at most.
    ///
    /// Up to half of that goes to rounding, so that many different ttls fall into few classes.
    pub(super) fn for_ttl(namespace: &Namespace, seconds: u64) -> LeaseClass {
        let slack = |seconds: u64| (seconds.saturating_sub(1) / 20).max(ttl::SLACK);
        let grid = 1 << (slack(seconds) / 2).max(1).ilog2();
        let needed = seconds.next_multiple_of(grid);
        let shortest = needed - (grid - 1);
        LeaseClass {
            namespace: namespace.clone(),
            needed,
            granted: shortest + slack(shortest),
        }
    }
}

struct Pooled {
    lease: Granted,
    /// How many keys it has been handed out for.
    keys: usize,
    /// Whether etcd has missed some lease since this one was last known to be there.
    is_in_doubt: bool,
}

/// The leases that still take keys.
#[derive(Default)]
pub(super) struct LeasePool {
    open: Mutex<HashMap<LeaseClass, Pooled>>,
    granting: KeyTurns<()>,
    numbers_given: AtomicU64,
}

impl LeasePool {
    /// A lease with room for `keys` more keys.
    pub(super) async fn lease(
        &self,
        transport: &Transport,
        budget: &Budget,
        class: LeaseClass,
        keys: usize,
    ) -> Result<Granted, Error> {
        // A lease that is granted twice leaves one that nobody knows, which expires.
        let grant = || {
            transport.retry(budget, Repeat::Idempotent, || {
                ttl::granted(class.granted, transport.grant(class.granted))
            })
        };
        if keys >= KEYS_PER_LEASE {
            return grant().await;
        }
        if let Some(lease) = self.share(&class, keys) {
            return Ok(lease);
        }
        // One caller grants for all.
        let queue = [&class.needed.to_be_bytes(), class.namespace.prefix()].concat();
        let patience = budget.clone().for_shared_request();
        let _permit = self.granting.acquire(&queue, &patience).await?;
        self.settle_doubt(transport, budget, &class).await;
        if let Some(lease) = self.share(&class, keys) {
            return Ok(lease);
        }
        let lease = grant().await?;
        let mut open = locked(&self.open);
        if open.len() == MAX_POOLED {
            open.clear();
        }
        open.insert(
            class,
            Pooled {
                lease,
                keys,
                is_in_doubt: false,
            },
        );
        Ok(lease)
    }

    /// A number that, with the id of one of these leases, makes a name that no other key has.
    pub(super) fn unique_number(&self) -> u64 {
        self.numbers_given.fetch_add(1, Ordering::Relaxed)
    }

    fn share(&self, class: &LeaseClass, more: usize) -> Option<Granted> {
        let needed = after(Duration::from_secs(class.needed) + MARGIN);
        let mut open = locked(&self.open);
        let pooled = open.get_mut(class).filter(|pooled| {
            !pooled.is_in_doubt
                && pooled.lease.expiry >= needed
                && pooled.keys + more <= KEYS_PER_LEASE
        })?;
        pooled.keys += more;
        Some(pooled.lease)
    }

    /// Has every lease checked before its next use, because etcd has said of some lease that it is
    /// gone. That may be the user's, and replacing ours at each such call would leave a lease each time.
    pub(super) fn doubt_all(&self) {
        for pooled in locked(&self.open).values_mut() {
            pooled.is_in_doubt = true;
        }
    }

    /// Trusts the lease of `class` again, if it is in doubt and etcd still has it.
    async fn settle_doubt(&self, transport: &Transport, budget: &Budget, class: &LeaseClass) {
        let id = match locked(&self.open).get(class) {
            Some(pooled) if pooled.is_in_doubt => pooled.lease.id,
            _ => return,
        };
        if let Ok(Some(_)) = transport
            .retry(budget, Repeat::Idempotent, || transport.lease_keys(id))
            .await
            && let Some(pooled) = locked(&self.open).get_mut(class)
        {
            pooled.is_in_doubt = false;
        }
    }
}

/// Whether `error` could mean that somebody has revoked a pooled lease.
pub(super) fn may_be_revoked(error: &Error) -> bool {
    (error.kind(), error.outcome()) == (ErrorKind::LeaseNotFound, Outcome::NotExecuted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_ttls_share_a_class_whose_lease_is_within_the_promised_slack() {
        let mut classes = std::collections::HashSet::new();
        for seconds in 1..=100_000 {
            let class = LeaseClass::for_ttl(&Namespace::Root, seconds);
            assert!(seconds <= class.needed && class.needed < class.granted);
            assert!(class.granted <= seconds + ((seconds - 1) / 20).max(1));
            classes.insert(class);
        }
        assert!(classes.len() < 800, "{}", classes.len());
    }
}
