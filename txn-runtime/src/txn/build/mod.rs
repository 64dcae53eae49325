//! Everything that the macros expand to. None of it is public API, and any release may change it.

mod fields;
mod flat;
mod lease;
mod list;
mod numbers;
mod ops;

pub use fields::*;
pub use flat::*;
pub use lease::*;
pub use list::*;
pub use numbers::*;
pub use ops::*;
