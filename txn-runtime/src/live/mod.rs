//! Transactions that wait, and views that stay current.
//!
//! | To | Call | Which gives |
//! |---|---|---|
//! | commit once a condition holds | [`Store::wait`] | the arm's output |
//! | do the same with any Rust logic | [`Store::stm_until`] | the closure's output |
//! | get a read's output whenever it may have changed | [`Store::follow`] | a [`Follow`] |
//! | get every change of some keys, in order | [`Store::watch`] | a [`Watch`] |
//! | keep a local copy of some keys | [`Store::cache`] | a [`Cache`] |
//! | keep several such copies in step | [`Store::cache_all`] | [`Caches`] |
//! | read many keys once, in pages | [`Store::scan`] | a [`Scan`] |
//!
//! A store and its clones share one watch stream. Broken streams, restarts, compactions and expired
//! logins are dealt with inside. Dropping a value or a future cancels its watches.
//!
//! [`Store::wait`]: crate::Store::wait
//! [`Store::stm_until`]: crate::Store::stm_until
//! [`Store::follow`]: crate::Store::follow
//! [`Store::watch`]: crate::Store::watch
//! [`Store::cache`]: crate::Store::cache
//! [`Store::cache_all`]: crate::Store::cache_all
//! [`Store::scan`]: crate::Store::scan

pub(crate) mod cache;
pub(crate) mod cache_all;
pub(crate) mod caches;
mod fingerprint;
pub(crate) mod follow;
pub(crate) mod list_watch;
pub(crate) mod listing;
pub(crate) mod pages;
mod query;
pub(crate) mod replica;
pub(crate) mod scan;
mod snapshot;
mod steps;
pub(crate) mod stm_until;
mod summary;
pub(crate) mod wait;
pub(crate) mod waiter;
pub(crate) mod watch;

pub use crate::backend::Backend;
pub use cache::Cache;
pub use cache_all::Listings;
pub use caches::Caches;
pub use follow::Follow;
pub use listing::Listing;
pub use scan::Scan;
pub use snapshot::Snapshot;
pub use watch::{Changes, Event, Watch};
