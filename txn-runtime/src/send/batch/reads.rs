//! Reads of single keys, as one flat request. Nesting would send them through Raft.
//!
//! A batch is linearizable as each of its members would be, because it is sent only after all of them
//! were made. So no read may ever join a request that is already under way.

use txn_core::error::{Error, bad_reply};

use super::request::MAX_BYTES;
use crate::txn::lower::{DEFAULT_MAX_TXN_OPS, RequestSize};
use crate::wire::{Request, RequestOp, Response};

/// Requests, each with a `T` that stands for its caller.
type Members<T> = Vec<(Request, T)>;

/// Whether `request` is only linearizable reads of single keys.
pub(super) fn admits(request: &Request) -> bool {
    let is_plain = |op: &RequestOp| matches!(op, RequestOp::Range(read) if read.range_end.is_empty() && !read.serializable);
    request.compare.is_empty()
        && request.failure.is_empty()
        && !request.success.is_empty()
        && request.success.iter().all(is_plain)
}

/// Fills one batch after another, and gives each one's request and members.
pub(super) fn pack<T>(waiting: Members<T>) -> Vec<(Request, Members<T>)> {
    let mut batches: Vec<(Request, Members<T>)> = Vec::new();
    let mut bytes = 0;
    for member in waiting {
        let size = RequestSize::of(&member.0);
        bytes += size.bytes;
        match batches.last_mut() {
            Some((batch, members))
                if bytes <= MAX_BYTES && batch.success.len() + size.ops <= DEFAULT_MAX_TXN_OPS =>
            {
                batch.success.extend_from_slice(&member.0.success);
                members.push(member);
            }
            _ => {
                bytes = size.bytes;
                batches.push((member.0.clone(), vec![member]));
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
