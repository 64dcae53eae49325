//! Getting one request answered: choosing a member, logging in, batching, shared leases, resends and exactly-once.

pub(crate) mod batch;
pub(crate) mod call;
pub(crate) mod combiner;
pub(crate) mod exactly_once;
pub(crate) mod leases;
pub(crate) mod login;
#[cfg(feature = "etcd-client-0_21")]
pub(crate) mod members;
pub(crate) mod sender;
pub(crate) mod transport;
