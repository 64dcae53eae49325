//! An etcd in memory.

mod admit;
mod state;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};

use state::State;

use crate::common::error::Error;
use crate::common::sync::locked;
use crate::kv::Kv;
use crate::txn::ids::LeaseId;
use crate::wire::{Request, Response};

/// A [`Kv`] for unit tests, which gives the replies and refusals of an etcd with default limits.
///
/// Clones share one store. History is never compacted, leases end only when revoked, and there are
/// no users or quota.
///
/// ```
/// use txn_runtime::{testing::MemoryKv, txn};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), txn_runtime::Error> {
/// let kv = MemoryKv::new();
/// let lease = kv.grant_lease();
/// txn! { put "/leader" = "me" lease lease }.commit(&kv).await?;
///
/// kv.revoke_lease(lease);
/// assert!(txn! { if "/leader" absent }.commit(&kv).await?.succeeded());
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
pub struct MemoryKv(Arc<Mutex<State>>);

impl MemoryKv {
    /// An empty store, at revision 1 like a new etcd.
    pub fn new() -> MemoryKv {
        MemoryKv::default()
    }

    /// A new lease.
    pub fn grant_lease(&self) -> LeaseId {
        self.state().grant().into()
    }

    /// Ends a lease and deletes its keys, as its expiry would. An unknown lease changes nothing.
    pub fn revoke_lease(&self, id: impl Into<LeaseId>) {
        let id = id.into().get();
        self.state().revoke(id);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.0)
    }
}

impl Kv for MemoryKv {
    async fn execute(&self, request: Request) -> Result<Response, Error> {
        admit::check(&request)?;
        self.state().execute(&request)
    }
}

impl fmt::Debug for MemoryKv {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryKv").finish_non_exhaustive()
    }
}
