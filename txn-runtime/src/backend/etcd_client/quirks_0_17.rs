//! What is particular to etcd-client 0.17.

use super::etcd::{Client, Error, TxnOpResponse, TxnResponse};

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
