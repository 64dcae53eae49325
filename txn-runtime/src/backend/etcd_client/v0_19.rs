//! etcd-client 0.19.

use ::etcd_client_0_19 as etcd;

#[path = "adapter.rs"]
mod adapter;
#[path = "convert.rs"]
mod convert;
#[path = "quirks_since_0_18.rs"]
mod quirks;
