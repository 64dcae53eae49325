//! Gets a request to the primary for its keys, and a write from there to the replicas.
//!
//! # Steps
//!
//! 1. **Route** (`directory.rs`). The directory gives the primary for a slot: the one server behind a
//!    URL, the one that the sentinels name, or the one that a cluster lists. It may be out of date.
//! 2. **Prepare** (`confirm.rs`). Before a write, the connection learns how many replicas must confirm
//!    it, unless it did so in the last second. A missing permission shows here, with nothing written.
//! 3. **Send** (`client.rs`). `MOVED` and `ASK` are followed. An answer that wrote nothing is accepted
//!    only from a primary (`role.rs`). A failure makes the directory look again.
//! 4. **Confirm** (`confirm.rs`). `WAIT` goes out on the connection that carried the write, since it
//!    covers no other. If too few replicas answer, the sentinels or the cluster are asked again, and
//!    `replicas.rs` decides which replicas still count. That repeats until the call's deadline.
//!
//! # What must stay true
//!
//! - A write is sent again only after an answer that proves that it did not run. The exceptions are
//!   the requests of a lock, which are made to be repeated.
//! - No write is lost because the directory is out of date. The replica that was promoted has left
//!   the old primary, but still counts there, so the old primary can confirm nothing.
//! - A replica that the sentinels or the cluster hold to be healthy therefore counts, connected or
//!   not, until a majority is known to hold it down. The exception is one that is connected and
//!   fetching a full copy, which has plainly not been promoted.
//! - Once a write has run, any failure to confirm it is `Unknown`.
//! - A wait or a lookup that calls share runs in a task of its own, on their runtime (`rounds.rs`). So
//!   it does not depend on one call being polled, or on a runtime that is idle.

mod address;
mod client;
mod cluster;
mod confirm;
mod conn;
mod directory;
mod link;
mod lookup;
mod node;
mod options;
mod replicas;
mod role;
mod rounds;
mod sentinel;
mod slot;
mod verdicts;

pub(crate) use client::{Client, Request};
pub(crate) use confirm::Receipt;
pub(crate) use conn::Conn;
pub(crate) use directory::{Directory, Urls};
pub(crate) use link::Link;
pub(crate) use node::{Lane, Route};
pub use options::Options;
pub(crate) use slot::{Slot, key_beside};
