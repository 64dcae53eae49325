//! What etcd-client 0.18 and later have in common.

use super::etcd::proto::PbTxnOpResponse::{
    ResponseDeleteRange, ResponsePut, ResponseRange, ResponseTxn,
};
use super::etcd::{
    Client, DeleteResponse, Error, GetResponse, PutResponse, TxnOpResponse, TxnResponse,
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
