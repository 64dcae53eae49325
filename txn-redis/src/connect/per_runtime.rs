//! State of which each Tokio runtime has its own.

use std::collections::HashMap;
use std::sync::Mutex;

use tokio::runtime::{Handle, Id};
use txn_core::task::sync::locked;

/// How many runtimes' values are kept. Nothing tells us when a runtime has ended.
const MAX_RUNTIMES: usize = 256;

/// One `T` for each runtime, since a connection or a task works only while its runtime runs.
#[derive(Default)]
pub(crate) struct PerRuntime<T>(Mutex<HashMap<Id, T>>);

impl<T: Default> PerRuntime<T> {
    /// Calls `with` on the value of the caller's runtime.
    pub(crate) fn here<R>(&self, with: impl FnOnce(&mut T) -> R) -> R {
        let (mut all, runtime) = (locked(&self.0), Handle::current().id());
        if all.len() >= MAX_RUNTIMES && !all.contains_key(&runtime) {
            all.clear();
        }
        with(all.entry(runtime).or_default())
    }
}
