//! The seam to a server that has leases and watches, and the watch stream that a store shares.

pub(crate) mod driver;
#[cfg(feature = "any-etcd-client")]
pub(crate) mod etcd_client;
pub(crate) mod kv_only;

use std::sync::Arc;

use txn_core::key::Seal;

use crate::kv::Kv;
use driver::Driver;

/// A [`Kv`] that also has leases and watches. Sealed.
///
/// The `Client` of each enabled version of etcd-client is one, and so is `MemoryKv`. So is a
/// reference or an `Arc` to one. A [`Store`](crate::Store) is not: clone it instead of wrapping it.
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
/// fn service(backend: impl Backend) -> Service {
///     Service { store: Store::new(backend) }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an `etcd_client::Client` or a `MemoryKv`",
    label = "not a `Backend`",
    note = "if this is a `Store` already, write `store.clone()` in place of `Store::new(store)`",
    note = "for a `KvClient` or a `Kv` of your own, write `Store::from_kv(kv)`; that store has no sessions, locks or waiting"
)]
pub trait Backend: Kv {
    #[doc(hidden)]
    fn txn_driver(&self, seal: Seal) -> Arc<dyn Driver>;
}

macro_rules! pointer {
    ($($type:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<K: Backend + ?Sized> Backend for $type {
            fn txn_driver(&self, seal: Seal) -> Arc<dyn Driver> {
                (**self).txn_driver(seal)
            }
        }
    )*};
}

pointer!(&K, &mut K, Arc<K>);
