//! What etcd-client 0.18 and later have in common.

use super::etcd::proto::PbTxnOpResponse::{
    ResponseDeleteRange, ResponsePut, ResponseRange, ResponseTxn,
};
use super::etcd::{
    Client, DeleteResponse, Error, GetResponse, PutResponse, TxnOpResponse, TxnResponse,
    WatchClient, WatchOptions, WatchResponse, WatchStream,
};

/// Takes the replies to a transaction's ops without copying them, as `op_responses()` would.
///
/// An op with no reply is left out, and the decoder then finds one too few.
pub(crate) fn replies(reply: TxnResponse) -> impl Iterator<Item = TxnOpResponse> {
    reply
        .0
        .responses
        .into_iter()
        .filter_map(|op| op.response)
        .map(|op| match op {
            ResponseRange(range) => TxnOpResponse::Get(GetResponse(range)),
            ResponsePut(put) => TxnOpResponse::Put(PutResponse(put)),
            ResponseDeleteRange(delete) => TxnOpResponse::Delete(DeleteResponse(delete)),
            ResponseTxn(nested) => TxnOpResponse::Txn(TxnResponse(nested)),
        })
}

pub(crate) async fn log_in(client: &Client) -> Result<bool, Error> {
    client.refresh_token().await.map(|()| true)
}

/// A watch stream.
pub(super) struct Watches(WatchStream);

impl Watches {
    /// Opens a stream with one watch, and takes the answer to that.
    pub(super) async fn open(
        mut client: WatchClient,
        key: &[u8],
        options: WatchOptions,
    ) -> Result<Watches, Error> {
        let mut stream = client.watch(key, Some(options)).await?;
        stream.message().await?;
        Ok(Watches(stream))
    }

    pub(super) async fn create(
        &mut self,
        key: Vec<u8>,
        options: WatchOptions,
    ) -> Result<(), Error> {
        self.0.watch(key, Some(options)).await
    }

    pub(super) async fn cancel(&mut self, id: i64) -> Result<(), Error> {
        self.0.cancel(id).await
    }

    pub(super) async fn message(&mut self) -> Result<Option<WatchResponse>, Error> {
        self.0.message().await
    }
}
