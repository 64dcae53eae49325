//! Background work, and the state that tasks share.

pub mod background;
pub mod runtimes;
pub mod sync;
