//! The lease and watch calls that sessions, locks and markers need.

use etcd_client::{Client, WatchFilterType, WatchOptions, WatchStream};

use super::error;
use crate::common::error::{Error, ErrorKind};
use crate::common::keep_alive::Renewal;
use crate::txn::ids::LeaseId;

/// A new lease that lives for at least `seconds`.
pub(crate) async fn grant(client: &Client, seconds: u32) -> Result<LeaseId, Error> {
    let reply = client
        .lease_client()
        .grant(seconds.into(), None)
        .await
        .map_err(error)?;
    Ok(reply.id().into())
}

/// Renews once, on a stream of its own, so that each renewal may go to another member.
pub(crate) async fn renew(client: &Client, lease: LeaseId) -> Result<Renewal, Error> {
    match client.lease_client().keep_alive(lease.get()).await {
        Ok(_) => Ok(Renewal::Confirmed),
        Err(etcd_client::Error::LeaseKeepAliveError(why)) if why == "lease not found" => {
            Ok(Renewal::Gone)
        }
        Err(failure) => Err(error(failure)),
    }
}

/// Ends a lease, unless it has ended already.
pub(crate) async fn revoke(client: &Client, lease: LeaseId) -> Result<(), Error> {
    match client
        .lease_client()
        .revoke(lease.get())
        .await
        .map_err(error)
    {
        Err(error) if error.kind() != ErrorKind::LeaseNotFound => Err(error),
        _ => Ok(()),
    }
}

/// A watch for the next delete of one key.
pub(crate) struct Deletion(WatchStream);

impl Deletion {
    /// Returns once the member is watching, or `None` if it will not.
    pub(crate) async fn watch(client: &Client, key: &[u8]) -> Option<Deletion> {
        let options = WatchOptions::new().with_filters([WatchFilterType::NoPut]);
        let mut stream = client.watch_client().watch(key, Some(options)).await.ok()?;
        let first = stream.message().await.ok()??;
        (first.created() && !first.canceled()).then_some(Deletion(stream))
    }

    /// Waits for the delete. False if the watch broke first.
    pub(crate) async fn happens(mut self) -> bool {
        matches!(self.0.message().await, Ok(Some(reply)) if !reply.events().is_empty())
    }
}
