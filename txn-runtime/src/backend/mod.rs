//! The seam to a server that has leases and watches, and the watch stream that a store shares.

mod erased;
#[cfg(feature = "any-etcd-client")]
pub(crate) mod etcd_client;
pub(crate) mod hub;
mod login;
pub(crate) mod raw;
mod transport;

use std::sync::Arc;

pub use erased::Erased;
pub(crate) use transport::Transport;

use crate::common::key::Seal;
use crate::kv::Kv;
use raw::Raw;

/// A [`Kv`] that also has leases and watches. Sealed.
///
/// The `Client` of each enabled version of etcd-client is one, and so is `MemoryKv`. So is a
/// [`Store`](crate::Store) of one, and a reference or an `Arc` to one.
///
/// ```
/// use txn_runtime::Store;
/// use txn_runtime::live::Backend;
///
/// /// Not generic, so a test can give it a `MemoryKv`.
/// struct Service {
///     store: Store,
/// }
///
/// fn service(backend: impl Backend + 'static) -> Service {
///     Service { store: Store::new(backend).erased() }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no leases or watches",
    label = "not a `Backend`",
    note = "sessions, locks and waiting need a `Store` of an `etcd_client::Client` or of a `MemoryKv`; a `KvClient`, or a `Kv` of your own, only runs transactions"
)]
pub trait Backend: Kv {
    #[doc(hidden)]
    fn txn_raw(&self, seal: Seal) -> Arc<dyn Raw>;
}

macro_rules! pointer {
    ($($type:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<K: Backend + ?Sized> Backend for $type {
            fn txn_raw(&self, seal: Seal) -> Arc<dyn Raw> {
                (**self).txn_raw(seal)
            }
        }
    )*};
}

pointer!(&K, &mut K, Arc<K>);
