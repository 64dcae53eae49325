//! What the clones of a store have in common.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use tokio::runtime;

use super::batch::Batches;
use super::leases::LeasePool;
use super::markers::Markers;
use super::runs::Runs;
use super::stm::Handover;
use super::swap::Memo;
use crate::backend::{Erased, Transport};
use crate::common::queues::KeyQueues;
use crate::common::retry::Limits;
use crate::common::sync::Registry;
use crate::kv::Kv;

/// What the `with_…` methods set.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub(crate) limits: Limits,
    pub(super) markers: Option<Arc<Markers>>,
    pub(super) batching: bool,
}

/// What every store that stems from one `Store::new` shares. All of it goes by full keys.
pub(crate) struct Shared {
    pub(crate) transport: Arc<Transport>,
    /// The leases and watches. It is set by the first call that needs a `Backend`.
    pub(super) erased: OnceLock<Arc<Erased>>,
    pub(super) updates: KeyQueues<Memo>,
    /// Apart from `updates`, so that a closure may call `update` without queueing behind itself.
    pub(super) stms: KeyQueues<Handover>,
    pub(super) ttl_leases: LeasePool,
    /// The local copies of lock lines, by runtime and prefix. Their type belongs to the recipes.
    pub(crate) lines: Registry<(runtime::Id, Vec<u8>), dyn Any + Send + Sync>,
}

/// A store apart from its namespace and its type.
pub(crate) struct Core {
    pub(crate) shared: Arc<Shared>,
    pub(crate) settings: Settings,
    // Calls are combined only with those that have the same settings.
    pub(super) runs: Runs,
    pub(super) batches: Batches,
}

impl Core {
    pub(super) fn new(kv: Arc<impl Kv + 'static>) -> Arc<Core> {
        let shared = Shared {
            transport: Arc::new(Transport::new(kv)),
            erased: OnceLock::new(),
            updates: KeyQueues::default(),
            stms: KeyQueues::default(),
            ttl_leases: LeasePool::default(),
            lines: Registry::default(),
        };
        Core::of(Arc::new(shared), Settings::default())
    }

    pub(super) fn of(shared: Arc<Shared>, settings: Settings) -> Arc<Core> {
        Arc::new(Core {
            shared,
            settings,
            runs: Runs::default(),
            batches: Batches::default(),
        })
    }
}
