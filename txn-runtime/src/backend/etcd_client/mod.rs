//! The bridge to etcd-client.
//!
//! `adapter.rs` and `convert.rs` are compiled once for each enabled version. A version's own file names its crate,
//! and supplies `quirks`: the few things that differ between versions.

#![allow(
    clippy::duplicate_mod,
    reason = "each copy of a file is for another version"
)]

mod status;
#[cfg(feature = "etcd-client-0_17")]
mod v0_17;
#[cfg(feature = "etcd-client-0_18")]
mod v0_18;
#[cfg(feature = "etcd-client-0_19")]
mod v0_19;
#[cfg(feature = "etcd-client-0_20")]
mod v0_20;
#[cfg(feature = "etcd-client-0_21")]
mod v0_21;

#[cfg(feature = "etcd-client-0_21")]
pub(crate) use v0_21::adapter::error;
