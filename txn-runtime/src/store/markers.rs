//! Settles a doubtful write by a marker key that the write and its settlement race to create.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use etcd_client::Client;
use tokio::time::Instant;

use crate::backend::etcd_client::lease;
use crate::common::branch::Branch;
use crate::common::error::{Error, ErrorKind, Outcome, SetOutcome, invalid, is_transient};
use crate::common::key::{AsKey, bytes_of};
use crate::common::queues::KeyQueues;
use crate::common::retry::{Repeat, after};
use crate::common::sync::locked;
use crate::store::Store;
use crate::store::call::{Call, Commit};
use crate::txn::ids::{LeaseId, Revision};
use crate::txn::output::Output;
use crate::txn::{Cond, Txn};
use crate::{cond, txn};

/// A marker's value if the write made it.
const APPLIED: &str = "applied";

/// A marker's value if the settlement did.
const VOID: &str = "void";

/// The most seconds that a marker is kept for settling, however long the deadline.
const MAX_WINDOW: u32 = 600;

/// The most markers on one lease. For a user who is not root, etcd checks the permission of every
/// key on a lease at each put, so the cost of a commit grows with this.
const MARKERS_PER_LEASE: usize = 100;

/// The lease that new markers get.
struct MarkerLease {
    id: LeaseId,
    /// The earliest that it can expire.
    expiry: Instant,
    markers: usize,
}

/// The markers of one store. Their lease is never renewed, only replaced, so that they expire.
pub(crate) struct Markers {
    client: Arc<Client>,
    prefix: Vec<u8>,
    lease: Mutex<Option<MarkerLease>>,
    granting: KeyQueues<()>,
    next: AtomicU64,
}

impl Markers {
    pub(crate) fn new(client: Arc<Client>, prefix: &[u8]) -> Markers {
        let (lease, granting, next) = Default::default();
        Markers {
            client,
            prefix: prefix.to_vec(),
            lease,
            granting,
            next,
        }
    }

    /// [`Call::commit`], with a doubt settled.
    pub(crate) async fn commit<E: Output>(
        &self,
        call: &Call,
        guard: Cond,
        writes: Txn<()>,
        reads: Txn<E>,
    ) -> Result<Commit<E>, Error> {
        if self.prefix.is_empty() {
            return Err(invalid("the prefix given to `with_exactly_once` is empty"));
        }
        let lease = self.lease(call).await.map_err(Error::into_not_executed)?;
        let name = format!(
            "{:x}-{:x}",
            lease.get(),
            self.next.fetch_add(1, Ordering::Relaxed)
        );
        let marker = [&self.prefix, name.as_bytes()].concat();
        // A late copy finds the marker. One that is later than the marker finds no lease.
        let guard = cond! { guard && marker absent };
        let writes = txn! { run writes, put marker = APPLIED lease lease };
        let error = match call.commit_unmarked(guard, writes, reads).await {
            Err(error) => error,
            committed => return committed,
        };
        if error.outcome() == Outcome::NotExecuted {
            if error.kind() != ErrorKind::LeaseNotFound {
                return Err(error);
            }
            self.forget(lease);
            return Ok(Commit::Void);
        }
        match settle(call, &marker, lease).await {
            Ok(Some(revision)) => Ok(Commit::Applied(revision)),
            Ok(None) if is_transient(&error) && Instant::now() < call.budget.deadline => {
                Ok(Commit::Void)
            }
            Ok(None) => Err(error.into_not_executed()),
            Err(why) => {
                Err(error.adding(format_args!("settling it failed too: {}", why.message())))
            }
        }
    }

    /// A lease that outlasts this call.
    async fn lease(&self, call: &Call) -> Result<LeaseId, Error> {
        let window = u32::try_from(call.link.limits.deadline.as_secs())
            .unwrap_or(MAX_WINDOW)
            .min(MAX_WINDOW)
            + 2;
        let current = || {
            let needed = after(Duration::from_secs(window.into()));
            let mut lease = locked(&self.lease);
            let lease = lease
                .as_mut()
                .filter(|lease| lease.expiry > needed && lease.markers < MARKERS_PER_LEASE)?;
            lease.markers += 1;
            Some(lease.id)
        };
        if let Some(lease) = current() {
            return Ok(lease);
        }
        // One caller grants for all.
        let _turn = self.granting.acquire(&[], &call.budget).await?;
        if let Some(lease) = current() {
            return Ok(lease);
        }
        let grant = || async {
            let expiry = after(Duration::from_secs((2 * window).into()));
            Ok((lease::grant(&self.client, 2 * window).await?, expiry))
        };
        let (id, expiry) = call.retry(Repeat::Idempotent, grant).await?;
        *locked(&self.lease) = Some(MarkerLease {
            id,
            expiry,
            markers: 1,
        });
        Ok(id)
    }

    fn forget(&self, gone: LeaseId) {
        locked(&self.lease).take_if(|lease| lease.id == gone);
    }
}

/// The revision at which the write ran, or `None` if now it never can.
async fn settle(call: &Call, marker: &[u8], lease: LeaseId) -> Result<Option<Revision>, Error> {
    // A doubt that arose at the deadline still gets the time of one request.
    let mut call = call.clone();
    call.budget.deadline = call
        .budget
        .deadline
        .max(after(call.budget.timeout.min(call.link.limits.deadline)));
    let claim = txn! { if marker absent => put marker = VOID lease lease; else => get marker };
    Ok(match claim.commit(call.repeating()).await? {
        Branch::Else(Some(entry)) if entry.value == APPLIED.as_bytes() => Some(entry.mod_revision),
        _ => None,
    })
}

impl Store<Client> {
    /// Makes `update`, `try_update`, `Counter::add` and `stm` find out for themselves whether a
    /// doubtful write ran, and go on if it did not.
    ///
    /// Each commit then also puts a small marker key under `prefix`, which expires after about
    /// twice the deadline. A call still ends as [`Unknown`](crate::Outcome::Unknown) if etcd stays
    /// out of reach until the deadline, or if the marker's lease is gone.
    #[must_use]
    pub fn with_exactly_once(self, prefix: impl AsKey) -> Self {
        let markers = Markers::new(Arc::clone(&self.kv), bytes_of(&prefix));
        self.relinked(|link| link.markers = Some(Arc::new(markers)))
    }
}
