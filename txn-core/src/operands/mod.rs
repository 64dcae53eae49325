//! The operands that the macros of both dialects convert in the same way.

mod dialect;
pub mod pairs;
mod target;
mod ttl;
mod typing;

pub use crate::key::{KeyWriter, key_writer};
pub use target::*;
pub use ttl::*;
pub use typing::*;
