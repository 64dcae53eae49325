//! Turns the reply to a packed request into the reply that it would have had unpacked.

use txn_core::error::{Error, bad_reply};

use crate::wire::{Response, ResponseOp};

/// The two arms of one transaction, as they were sent.
#[derive(Clone, Debug)]
pub(crate) struct Packing {
    pub success: Vec<Packed>,
    pub failure: Vec<Packed>,
}

/// One op of a packed list.
#[derive(Clone, Debug)]
pub(crate) enum Packed {
    /// A read, a put or a delete.
    Plain,
    /// A nested transaction that the request had before it was packed.
    Nested(Packing),
    /// A nested transaction with no compares, which packing made of these neighbours.
    Group(Vec<Packed>),
}

impl Packing {
    /// `response`, with the replies of each group in place of the group.
    pub(crate) fn undo(&self, response: Response) -> Result<Response, Error> {
        let arm = if response.succeeded {
            &self.success
        } else {
            &self.failure
        };
        let mut responses = Vec::new();
        ungroup(arm, response.responses, &mut responses)?;
        Ok(Response {
            responses,
            ..response
        })
    }
}

fn ungroup(
    list: &[Packed],
    replies: Vec<ResponseOp>,
    into: &mut Vec<ResponseOp>,
) -> Result<(), Error> {
    if list.len() != replies.len() {
        return Err(bad_reply());
    }
    for (op, reply) in list.iter().zip(replies) {
        match (op, reply) {
            (Packed::Plain, reply) => into.push(reply),
            (Packed::Nested(packing), ResponseOp::Txn(nested)) => {
                into.push(ResponseOp::Txn(packing.undo(nested)?))
            }
            (Packed::Group(members), ResponseOp::Txn(group)) if group.succeeded => {
                ungroup(members, group.responses, into)?
            }
            _ => return Err(bad_reply()),
        }
    }
    Ok(())
}
