//! What needs leases and watches, and so a whole `Client`.

mod guard;
mod lock;
mod markers;
mod session;

use std::sync::Arc;
use std::time::Duration;

use etcd_client::Client;

pub use guard::Guard;
pub use markers::Markers;
pub use session::Session;

use super::Store;
use crate::error::Error;
use crate::key::{AsKey, bytes_of};

impl Store<Client> {
    /// Makes `update`, `try_update`, `Counter::add` and `stm` find out for themselves whether a
    /// doubtful write ran, and go on if it did not.
    ///
    /// Each commit then also puts a small marker key under `prefix`, which expires after about
    /// twice the deadline. A call still ends as [`Unknown`](crate::Outcome::Unknown) if etcd stays
    /// out of reach until the deadline, or if the marker's lease is gone.
    #[must_use]
    pub fn with_exactly_once(self, prefix: impl AsKey) -> Self {
        let markers = Markers::new(Arc::clone(&self.kv), bytes_of(&prefix));
        self.relinked(|link| link.markers = Some(Arc::new(markers)))
    }

    /// Starts a lease that is renewed in the background. `ttl` is rounded up to whole seconds.
    ///
    /// # Errors
    /// [`Invalid`](crate::ErrorKind::Invalid) if `ttl` is zero.
    pub async fn session(&self, ttl: Duration) -> Result<Session, Error> {
        Session::start(&self.kv, &self.link, ttl).await
    }
}
