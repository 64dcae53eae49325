//! The servers behind a `Kv`.

#[cfg(feature = "any-etcd-client")]
pub(crate) mod etcd_client;
pub(crate) mod login;
