//! Keys: how they are written, the rules that they follow, and which values each can hold.

mod counter;
mod given;
pub mod range;
mod text;
mod traits;
mod typed;

pub use counter::CounterKey;
pub use given::Given;
pub(crate) use given::{empty_key, empty_span_start};
pub use text::{KeyText, KeyWriter, key_writer};
pub use traits::Seal;
pub use traits::{AsKey, Holds, KeyFor, KnownKey, Untyped, filled, given};
pub use typed::Key;
