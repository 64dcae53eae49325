//! What every call of a store is sent with.

use std::sync::Arc;

use txn_core::retry::Timeouts;

use super::batch::Batcher;
use super::exactly_once::names::Markers;
use super::leases::LeasePool;
use super::transport::Transport;

/// What the `with_` methods of a store set.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub(crate) timeouts: Timeouts,
    /// `None` unless exactly-once is on.
    pub(crate) markers: Option<Arc<Markers>>,
    pub(crate) batching: bool,
}

/// A store's transport, with the settings that its calls go by.
pub(crate) struct Sender {
    pub(crate) transport: Arc<Transport>,
    pub(crate) timeouts: Timeouts,
    /// `None` unless exactly-once is on.
    pub(crate) markers: Option<Arc<Markers>>,
    /// `None` unless batching is on. Only calls with the same settings share a batch.
    pub(crate) batcher: Option<Arc<Batcher>>,
    /// For `ttl` puts and for markers.
    pub(super) leases: Arc<LeasePool>,
}

impl Sender {
    /// A sender with the default settings.
    pub(crate) fn new(transport: Arc<Transport>) -> Sender {
        Sender {
            transport,
            timeouts: Timeouts::default(),
            markers: None,
            batcher: None,
            leases: Arc::default(),
        }
    }

    /// A sender on the same transport, with the settings that `change` makes of these.
    pub(crate) fn with_settings(&self, change: impl FnOnce(&mut Settings)) -> Sender {
        let mut settings = Settings {
            timeouts: self.timeouts,
            markers: self.markers.clone(),
            batching: self.batcher.is_some(),
        };
        change(&mut settings);
        let batcher = || Batcher::new(Arc::clone(&self.transport), settings.timeouts.timeout);
        Sender {
            transport: Arc::clone(&self.transport),
            timeouts: settings.timeouts,
            batcher: settings.batching.then(batcher),
            markers: settings.markers,
            leases: Arc::clone(&self.leases),
        }
    }
}
