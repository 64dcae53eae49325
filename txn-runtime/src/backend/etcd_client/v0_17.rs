//! etcd-client 0.17.

use ::etcd_client_0_17 as etcd;

#[path = "adapter.rs"]
mod adapter;
#[path = "convert.rs"]
mod convert;
#[path = "quirks_0_17.rs"]
mod quirks;
