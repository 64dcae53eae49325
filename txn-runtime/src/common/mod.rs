//! What both dialects use. Nothing here knows a server, and `txn-redis` imports nothing else.

pub(crate) mod background;
pub(crate) mod branch;
pub(crate) mod buffer;
pub mod codec;
pub(crate) mod error;
pub(crate) mod keep_alive;
pub(crate) mod key;
pub(crate) mod key_range;
pub mod operands;
pub(crate) mod plan;
pub(crate) mod printing;
pub(crate) mod queues;
pub(crate) mod retry;
pub(crate) mod sync;
pub(crate) mod trace;
pub(crate) mod ttl;
mod tuples;
