//! etcd-client 0.21.

use ::etcd_client as etcd;

#[path = "adapter.rs"]
pub(crate) mod adapter;
#[path = "convert.rs"]
mod convert;
#[path = "quirks_since_0_18.rs"]
mod quirks;
