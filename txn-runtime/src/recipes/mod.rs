//! Sessions, locks and elections.

#[cfg(feature = "etcd-client-0_21")]
mod guard;
mod line;
#[cfg(feature = "etcd-client-0_21")]
mod lock;
#[cfg(feature = "etcd-client-0_21")]
mod session;

#[cfg(feature = "etcd-client-0_21")]
pub use {guard::Guard, session::Session};
