//! Takes the replies to a transaction's ops without copying them, as `op_responses()` would.

use super::etcd::proto::PbTxnOpResponse::{
    ResponseDeleteRange, ResponsePut, ResponseRange, ResponseTxn,
};
use super::etcd::{DeleteResponse, GetResponse, PutResponse, TxnOpResponse, TxnResponse};

/// An op with no reply is left out, and the decoder then finds one too few.
pub fn of(reply: TxnResponse) -> impl Iterator<Item = TxnOpResponse> {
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
