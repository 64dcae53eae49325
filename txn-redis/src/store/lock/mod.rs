//! A lock: a key with a TTL, whose value names the one acquisition that holds it.

mod claim;
mod guard;
mod requests;

pub(super) use claim::Claim;
pub use guard::Guard;
pub(super) use requests::Lock;
