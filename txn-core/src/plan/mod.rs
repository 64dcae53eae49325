//! A transaction as it was written, once Rust has decided its `for`, `when` and `match`.
//!
//! A plan is generic over its ops, so the Redis dialect shares its limits, its overlap check, its
//! merging and its printing.

mod body;
mod display;
mod effect;
mod merge;
mod overlap;
mod size;
mod term;
mod walk;

pub use body::{Body, If, Item, List, Note, Notes, Plan, PlanOp, Reply, Write};
pub use merge::Merged;
pub use size::{MAX_SIZE, too_many};
pub use size::{MAX_WRITTEN_DEPTH, too_deep};
pub use term::{PlanCompare, Relation, Term, Terms, all, any, not};
