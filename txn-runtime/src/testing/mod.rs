//! A real etcd for integration tests, and an in-memory one for unit tests.

mod etcd;
mod memory;
pub(crate) mod process;

pub use etcd::TestEtcd;
pub use memory::MemoryKv;
