//! A real etcd for integration tests, and an in-memory one for unit tests.

#[cfg(test)]
mod conformance;
mod etcd;
mod memory;
#[doc(hidden)]
pub mod process;
#[cfg(test)]
mod slow_events;

pub use etcd::TestEtcd;
#[doc(hidden)]
pub use memory::Trip;
pub use memory::{Backup, MemoryKv};
