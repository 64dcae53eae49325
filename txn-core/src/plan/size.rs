//! The limits on what one transaction may be written with.

use crate::error::{Error, invalid};

/// The most compares and ops in a transaction, as written and as lowered.
pub const MAX_SIZE: usize = 65_536;

/// How deep `if`s, and the parts of a condition, may nest as written. This bounds every recursion
/// over a plan, and is well past what lowering accepts.
pub const MAX_WRITTEN_DEPTH: usize = 128;

/// How many compares and ops a plan has, and how deep its `if`s nest.
#[derive(Clone, Copy, Default)]
pub(super) struct WrittenSize {
    pub(super) items: usize,
    pub(super) depth: usize,
}

impl WrittenSize {
    #[inline]
    pub(super) fn beside(self, other: WrittenSize) -> WrittenSize {
        WrittenSize {
            items: self.items + other.items,
            depth: self.depth.max(other.depth),
        }
    }

    #[inline]
    pub(super) fn check(self) -> Result<(), Error> {
        match self {
            WrittenSize { items, .. } if items > MAX_SIZE => Err(too_many()),
            WrittenSize { depth, .. } if depth > MAX_WRITTEN_DEPTH => Err(too_deep()),
            _ => Ok(()),
        }
    }
}

/// The error for a transaction past [`MAX_SIZE`].
#[cold]
pub fn too_many() -> Error {
    invalid(format!(
        "the transaction has more than {MAX_SIZE} compares and ops; split it up"
    ))
}

/// The error for a transaction that is nested deeper than [`MAX_WRITTEN_DEPTH`].
#[cold]
pub fn too_deep() -> Error {
    invalid(format!(
        "the transaction nests more than {MAX_WRITTEN_DEPTH} levels deep"
    ))
}
