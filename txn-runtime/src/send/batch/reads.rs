//! Reads of single keys, as one flat request. Nesting would send them through Raft.
//!
//! A batch is linearizable as each of its members would be, because it is sent only after all of them
//! were made. So no read may ever join a request that is already under way.

use txn_core::error::{Error, bad_reply};

use super::packed::{Batch, MAX_BYTES};
use crate::txn::lower::{DEFAULT_MAX_TXN_OPS, RequestSize};
use crate::wire::{Request, RequestOp, Response};

/// Whether `request` is only linearizable reads of single keys.
pub(super) fn admits(request: &Request) -> bool {
    let is_plain = |op: &RequestOp| matches!(op, RequestOp::Range(read) if read.range_end.is_empty() && !read.serializable);
    request.compare.is_empty()
        && request.failure.is_empty()
        && !request.success.is_empty()
        && request.success.iter().all(is_plain)
}

/// Fills one batch after another.
pub(super) fn pack<T>(waiting: Vec<(Request, T)>) -> Vec<Batch<T>> {
    let mut batches: Vec<Batch<T>> = Vec::new();
    let mut bytes = 0;
    for member in waiting {
        let size = RequestSize::of(&member.0);
        bytes += size.bytes;
        match batches.last_mut() {
            Some(batch)
                if bytes <= MAX_BYTES
                    && batch.request.success.len() + size.ops <= DEFAULT_MAX_TXN_OPS =>
            {
                batch.request.success.extend_from_slice(&member.0.success);
                batch.members.push(member);
            }
            _ => {
                bytes = size.bytes;
                batches.push(Batch {
                    request: member.0.clone(),
                    members: vec![member],
                });
            }
        }
    }
    batches
}

/// The reply of each of a batch's `members`.
pub(super) fn split<T>(
    response: Response,
    members: &[(Request, T)],
) -> Result<Vec<Response>, Error> {
    let lengths = || members.iter().map(|(request, _)| request.success.len());
    if !response.succeeded || response.responses.len() != lengths().sum::<usize>() {
        return Err(bad_reply());
    }
    let mut replies = response.responses.into_iter();
    let own = |length| Response {
        header: response.header,
        succeeded: true,
        responses: replies.by_ref().take(length).collect(),
    };
    Ok(lengths().map(own).collect())
}
