//! What both dialects use. Nothing here knows a server, and `txn-redis` imports nothing else.

pub mod branch;
pub mod codec;
pub mod error;
pub mod keep_alive;
pub mod key;
pub mod operands;
pub mod plan;
pub mod printing;
pub mod retry;
pub mod task;
pub mod trace;
pub mod ttl;
mod tuples;
pub mod turns;
pub mod write_set;
