//! Keys: how they are written, the rules that they follow, and which values each can hold.

mod counter;
mod declared;
mod given;
mod listing;
mod matcher;
mod parts;
mod pattern;
pub mod range;
mod text;
mod traits;
mod typed;

pub use counter::CounterKey;
pub use declared::{DeclaredKey, Directory};
pub use given::Given;
pub(crate) use given::{empty_key, empty_span_start};
pub use listing::{
    Alone, AsPrefix, EntryKey, GivenParts, Listed, Mixed, Prefix, Unfiltered, given_prefix,
};
pub use text::{KeyText, KeyWriter, key_writer};
pub use traits::Seal;
pub use traits::{AsKey, Holds, KeyFor, KnownKey, Untyped, ValuesUnder, filled, given};
pub use typed::Key;

/// What `keys!` expands to.
pub mod expansion {
    pub use super::declared::{HasValue, Variant, any_of, declared, fits, parsed, show, written};
    pub use super::given::{Declaration, Role};
    pub use super::listing::listing;
    pub use super::parts::{
        IntegerSlot, OtherPart, OtherSlot, Slot, TextSlot, other_part, other_slot,
    };
    pub use super::pattern::{Digits, Form, Part, Pattern, Shadow, Value};
    pub use super::{Alone, DeclaredKey, Given, Mixed, Prefix};
    pub use crate::__key_traits as key_traits;
}
