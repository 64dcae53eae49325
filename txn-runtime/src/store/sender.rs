//! What every call of a store is sent with.

use std::sync::Arc;

use super::batch::Batcher;
use super::leases::LeasePool;
use super::markers::names::Markers;
use crate::backend::transport::Transport;
use crate::common::retry::Limits;

/// What the `with_` methods of a store set.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub(crate) limits: Limits,
    /// `None` unless exactly-once is on.
    pub(crate) markers: Option<Arc<Markers>>,
    pub(crate) batching: bool,
}

/// A store's transport, with the settings that its calls go by.
pub(crate) struct Sender {
    pub(crate) transport: Arc<Transport>,
    pub(crate) limits: Limits,
    /// `None` unless exactly-once is on.
    pub(crate) markers: Option<Arc<Markers>>,
    /// `None` unless batching is on. Only calls with the same settings share a batch.
    pub(crate) batcher: Option<Arc<Batcher>>,
    pub(super) ttl_leases: Arc<LeasePool>,
}

impl Sender {
    /// A sender with the default settings.
    pub(crate) fn new(transport: Arc<Transport>) -> Sender {
        Sender {
            transport,
            limits: Limits::default(),
            markers: None,
            batcher: None,
            ttl_leases: Arc::default(),
        }
    }

    /// A sender on the same transport, with the settings that `change` makes of these.
    pub(crate) fn with_settings(&self, change: impl FnOnce(&mut Settings)) -> Sender {
        let mut settings = Settings {
            limits: self.limits,
            markers: self.markers.clone(),
            batching: self.batcher.is_some(),
        };
        change(&mut settings);
        let batcher = || Batcher::new(Arc::clone(&self.transport), settings.limits.timeout);
        Sender {
            transport: Arc::clone(&self.transport),
            limits: settings.limits,
            batcher: settings.batching.then(batcher),
            markers: settings.markers,
            ttl_leases: Arc::clone(&self.ttl_leases),
        }
    }
}
