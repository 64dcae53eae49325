//! Everything that the macros expand to. None of it is public API, and any release may change it.

mod dialect;
mod list;
mod numbers;
mod ops;
mod target;
mod warnings;

pub use list::{applied, branch, cond, each, fragment, list, nothing, skipped, term, tuple};
#[cfg(feature = "etcd-client-0_21")]
pub(crate) use numbers::AsLease;
pub use numbers::{lease, limit, revision, seen, version};
pub use ops::{put, put_same, read};
pub use target::{
    As, Probe, Target, decode, decode_as, first_key, key, ordered, str_key, string_key, value,
};
pub use warnings::{open_end, value_order};
