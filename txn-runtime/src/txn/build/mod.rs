//! Everything that the macros expand to. None of it is public API, and any release may change it.

mod fields;
mod flat;
mod list;
mod numbers;
mod ops;
mod warnings;

pub use flat::*;
pub use list::*;
pub use numbers::*;
pub use ops::*;
pub use warnings::*;
