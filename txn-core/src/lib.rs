//! What `txn-runtime` and `txn-redis` share. Nothing here knows a server.
//!
//! Add one of those two crates instead. They re-export what users need, and any release may change the rest.

#![cfg_attr(docsrs, feature(doc_cfg))]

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
