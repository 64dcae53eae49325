//! Leases that several keys share and nobody renews: those of `ttl` puts, and those of markers.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use super::call::Call;
use crate::common::error::{Error, ErrorKind, Outcome};
use crate::common::queues::KeyQueues;
use crate::common::retry::after;
use crate::common::sync::locked;
use crate::kv::ttl::{self, Granted};
use crate::kv::{Namespace, Outgoing};
use crate::wire::Response;

/// The most keys on one lease. For a user who is not root, etcd checks the permission of every key
/// on a lease at each put, so the cost of a commit grows with this.
const KEYS_PER_LEASE: usize = 100;

/// How many leases a pool remembers. Forgetting one only costs a grant.
const MAX_POOLED: usize = 1024;

/// What a lease must have to spare when it is handed out, for the way from here to the send.
const MARGIN: Duration = Duration::from_millis(50);

/// Which keys may share a lease, and for how long.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Terms {
    /// Tenants share no lease, as revoking it would reach the other's keys.
    pub(super) namespace: Namespace,
    /// How many seconds each key must live.
    pub(super) needed: u32,
    /// How many seconds a new lease has. It is shared until only `needed` are left.
    pub(super) granted: u32,
}

/// The leases that still take keys, each with how many it has.
#[derive(Default)]
pub(super) struct LeasePool {
    open: Mutex<HashMap<Terms, (Granted, usize)>>,
    granting: KeyQueues<()>,
}

impl LeasePool {
    /// A lease with room for `keys` more keys.
    pub(super) async fn lease(
        &self,
        call: &Call,
        terms: Terms,
        keys: usize,
    ) -> Result<Granted, Error> {
        if let Some(lease) = self.share(&terms, keys) {
            return Ok(lease);
        }
        // One caller grants for all.
        let queue = [&terms.needed.to_be_bytes(), terms.namespace.prefix()].concat();
        let _turn = self.granting.acquire(&queue, &call.budget).await?;
        if let Some(lease) = self.share(&terms, keys) {
            return Ok(lease);
        }
        // A lease that is granted twice leaves one that nobody knows, which expires.
        let lease = call
            .retry(|| ttl::granted(terms.granted, call.transport().grant(terms.granted)))
            .await?;
        let mut open = locked(&self.open);
        if open.len() == MAX_POOLED {
            open.clear();
        }
        open.insert(terms, (lease, keys));
        Ok(lease)
    }

    fn share(&self, terms: &Terms, more: usize) -> Option<Granted> {
        let needed = after(Duration::from_secs(terms.needed.into()) + MARGIN);
        let mut open = locked(&self.open);
        let (lease, keys) = open
            .get_mut(terms)
            .filter(|(lease, keys)| lease.expiry >= needed && keys + more <= KEYS_PER_LEASE)?;
        *keys += more;
        Some(*lease)
    }

    /// Forgets every lease, because etcd has said of one that it is gone.
    pub(super) fn forget_all(&self) {
        locked(&self.open).clear();
    }
}

/// Whether `error` could mean that somebody has revoked a pooled lease.
pub(super) fn may_be_revoked(error: &Error) -> bool {
    (error.kind(), error.outcome()) == (ErrorKind::LeaseNotFound, Outcome::NotExecuted)
}

/// Gives the `ttl` puts of `outgoing` their leases, and sends it.
pub(super) async fn send_with_ttl(call: &Call, outgoing: Outgoing) -> Result<Response, Error> {
    let pool = &call.core.shared.ttl_leases;
    let send = |mut outgoing: Outgoing| async move {
        let namespace = std::mem::take(&mut outgoing.namespace);
        let lease = |needed: u32, keys| {
            // The `ttl` was rounded up to `needed`, so it is more than `needed - 1`.
            let granted = needed.saturating_add((needed.saturating_sub(1) / 20).max(ttl::SLACK));
            pool.lease(
                call,
                Terms {
                    namespace: namespace.clone(),
                    needed,
                    granted,
                },
                keys,
            )
        };
        ttl::fill(&mut outgoing.request, KEYS_PER_LEASE, lease).await?;
        call.send_once(Outgoing {
            has_ttl: false,
            ..outgoing
        })
        .await
    };
    match send(outgoing.clone()).await {
        Err(error) if may_be_revoked(&error) => {
            pool.forget_all();
            send(outgoing).await
        }
        answer => answer,
    }
}
