//! What is particular to etcd-client 0.17.

use super::etcd::{
    Client, Error, TxnOpResponse, TxnResponse, WatchClient, WatchOptions, WatchResponse,
    WatchStream, Watcher,
};

/// Copies the replies to a transaction's ops, since this version does not export their type.
///
/// An op with no reply, on which `op_responses()` would panic, is left out.
pub(crate) fn replies(mut reply: TxnResponse) -> impl Iterator<Item = TxnOpResponse> {
    reply.0.responses.retain(|op| op.response.is_some());
    reply.op_responses().into_iter()
}

/// This version cannot log in again with the password that it was given.
pub(crate) async fn log_in(_: &Client) -> Result<bool, Error> {
    Ok(false)
}

/// A watch stream, which this version gives as two halves.
pub(super) struct Watches(Watcher, WatchStream);

impl Watches {
    /// Opens a stream with one watch. This version takes the answer to that itself.
    pub(super) async fn open(
        mut client: WatchClient,
        key: &[u8],
        options: WatchOptions,
    ) -> Result<Watches, Error> {
        let (watcher, stream) = client.watch(key, Some(options)).await?;
        Ok(Watches(watcher, stream))
    }

    pub(super) async fn create(
        &mut self,
        key: Vec<u8>,
        options: WatchOptions,
    ) -> Result<(), Error> {
        self.0.watch(key, Some(options)).await
    }

    pub(super) async fn cancel(&mut self, id: i64) -> Result<(), Error> {
        self.0.cancel_by_id(id).await
    }

    pub(super) async fn message(&mut self) -> Result<Option<WatchResponse>, Error> {
        self.1.message().await
    }
}
