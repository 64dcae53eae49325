//! The operands that the macros of both dialects convert in the same way.

mod dialect;
mod target;
mod ttl;

pub use crate::key::{KeyWriter, key_writer};
pub use target::*;
pub use ttl::*;
