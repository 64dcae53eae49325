//! A `Kv` that records what passes through it.

use std::sync::{Arc, Mutex};

use txn_runtime::wire::{Request, Response};
use txn_runtime::{Error, Kv};

/// Sends to the `Kv` inside. Clones share the record.
#[derive(Clone)]
pub struct Spy<K>(K, Arc<Mutex<Vec<Request>>>);

impl<K> Spy<K> {
    /// Nothing recorded yet.
    pub fn on(kv: K) -> Self {
        Spy(kv, Arc::default())
    }

    /// The requests since this was last called.
    pub fn take(&self) -> Vec<Request> {
        std::mem::take(&mut self.1.lock().unwrap())
    }
}

impl<K: Kv> Kv for Spy<K> {
    async fn execute(&self, request: Request) -> Result<Response, Error> {
        self.1.lock().unwrap().push(request.clone());
        self.0.execute(request).await
    }
}
