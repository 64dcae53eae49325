//! etcd-client 0.20.

use ::etcd_client_0_20 as etcd;

#[path = "adapter.rs"]
mod adapter;
#[path = "convert.rs"]
mod convert;
#[path = "quirks_since_0_18.rs"]
mod quirks;
