//! A `MemoryKv` behind a network that takes time.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use txn_runtime::testing::{MemoryKv, Trip};

/// How long the next replies take, whether they answer a request or come on a watch stream.
#[derive(Clone, Default)]
pub struct Delays(Arc<Mutex<VecDeque<Duration>>>);

impl Delays {
    /// Delays the next replies by these milliseconds, in the order in which etcd sends them.
    pub fn next(&self, millis: impl IntoIterator<Item = u64>) {
        *self.0.lock().unwrap() = millis.into_iter().map(Duration::from_millis).collect();
    }
}

/// A connection to `kv`. Each reply takes `millis`, unless the `Delays` say otherwise.
pub fn slow(kv: &MemoryKv, millis: u64) -> (MemoryKv, Delays) {
    let (delays, usual) = (Delays::default(), Duration::from_millis(millis));
    let script = delays.clone();
    let connection = kv.connect_through(move || Trip {
        there: Some(Duration::ZERO),
        back: script.0.lock().unwrap().pop_front().or(Some(usual)),
    });
    (connection, delays)
}
