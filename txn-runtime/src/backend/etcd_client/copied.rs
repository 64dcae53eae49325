//! Copies the replies to a transaction's ops, for an etcd-client that does not export their type.

use super::etcd::{TxnOpResponse, TxnResponse};

/// An op with no reply, on which `op_responses()` would panic, is left out.
pub fn of(mut reply: TxnResponse) -> impl Iterator<Item = TxnOpResponse> {
    reply.0.responses.retain(|op| op.response.is_some());
    reply.op_responses().into_iter()
}
