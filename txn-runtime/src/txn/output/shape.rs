//! Where in a reply each part of the output is found.

use txn_core::error::{Error, bad_reply};
use txn_core::key::GivenParts;

use super::packing::Packing;
use super::read::{Part, Parts};
use crate::wire::{Response, ResponseOp};

/// What lowering remembers in order to read the reply.
#[derive(Clone, Debug)]
pub(crate) struct Shape {
    pub root: Root,
    pub additions: Additions,
    /// How `packed()` regrouped the ops. `root` describes the request as it was before that.
    pub packing: Option<Box<Packing>>,
}

/// What a request has that is no part of the user's transaction, and shows in its reply.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Additions {
    /// Whether the success arm ends in an op of ours.
    pub success: bool,
    /// Whether the failure arm does.
    pub failure: bool,
    /// Where the request went after that.
    pub detour: Option<Detour>,
}

/// How a request's work was moved behind a compare that never holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Detour {
    /// Its arms were swapped.
    Swapped,
    /// It became the one op of the failure arm.
    Nested,
}

/// What the request as a whole stands for.
#[derive(Clone, Debug)]
pub(crate) enum Root {
    /// An `if`.
    Fork(Fork),
    /// A list, as its success arm.
    List(Layout),
    /// The one op of a list, which is a nested transaction.
    Hoisted(Layout),
}

/// A list of ops.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    /// How many replies it has.
    pub ops: usize,
    pub slots: Vec<Slot>,
}

/// The source of one part of the output. An index counts the list's ops.
#[derive(Clone, Debug)]
pub(crate) enum Slot {
    Reply(usize),
    Fork(usize, Box<Fork>),
    /// An `if` that Rust decided. Its arm's slots follow.
    Decided(bool),
    /// The reply that follows is of a listing that was given these parts.
    Listing(GivenParts),
    Revision,
    Len(usize),
}

/// An `if` that the server decides.
#[derive(Clone, Debug)]
pub(crate) struct Fork {
    pub exits: Exits,
    pub then: Layout,
    pub otherwise: Layout,
}

/// Where the two outcomes of one test lead.
#[derive(Clone, Debug)]
pub(crate) struct Exits {
    pub success: Exit,
    pub failure: Exit,
}

/// Where one outcome of a test leads.
#[derive(Clone, Debug)]
pub(crate) enum Exit {
    /// To the arm for "the condition held", or to the other.
    Arm(bool),
    /// To a list whose one op is a further test.
    Nested(Box<Exits>),
}

impl Default for Exits {
    fn default() -> Exits {
        Exits {
            success: Exit::Arm(true),
            failure: Exit::Arm(false),
        }
    }
}

impl Additions {
    /// Makes `response` the reply to the request as it was without them.
    pub(crate) fn strip(self, response: &mut Response) -> Result<(), Error> {
        match (self.detour, response.succeeded, &mut response.responses[..]) {
            (None, ..) => {}
            (Some(Detour::Swapped), false, _) => response.succeeded = true,
            (Some(Detour::Nested), false, [ResponseOp::Txn(nested)]) => {
                *response = Response {
                    header: response.header,
                    ..std::mem::take(nested)
                }
            }
            _ => return Err(bad_reply()),
        }
        let is_hidden = if response.succeeded {
            self.success
        } else {
            self.failure
        };
        if is_hidden {
            response.responses.pop().ok_or_else(bad_reply)?;
        }
        Ok(())
    }
}

impl Shape {
    /// Of a request to which nothing has been added, and which is not packed.
    #[inline]
    pub(crate) fn new(root: Root) -> Shape {
        Shape {
            root,
            additions: Additions::default(),
            packing: None,
        }
    }

    /// Takes the parts of the output from `response`, in the order in which `Output` reads them.
    pub(crate) fn unpack(&self, mut response: Response) -> Result<Parts, Error> {
        let revision = response.header.revision;
        self.additions.strip(&mut response)?;
        if let Some(packing) = &self.packing {
            response = packing.undo(response)?;
        }
        let mut parts = Vec::new();
        match &self.root {
            Root::Fork(fork) => fork.unpack(response, &mut parts)?,
            Root::List(layout) if response.succeeded => {
                layout.unpack(response.responses, &mut parts)?
            }
            Root::List(_) => return Err(bad_reply()),
            Root::Hoisted(layout) => layout.unpack(vec![ResponseOp::Txn(response)], &mut parts)?,
        }
        Ok(Parts::new(parts, revision))
    }
}

impl Fork {
    fn unpack(&self, mut response: Response, parts: &mut Vec<Part>) -> Result<(), Error> {
        let mut exits = &self.exits;
        loop {
            match if response.succeeded {
                &exits.success
            } else {
                &exits.failure
            } {
                Exit::Arm(held) => {
                    parts.push(Part::Held(*held));
                    return if *held { &self.then } else { &self.otherwise }
                        .unpack(response.responses, parts);
                }
                Exit::Nested(next) => {
                    let Ok([ResponseOp::Txn(nested)]) = <[_; 1]>::try_from(response.responses)
                    else {
                        return Err(bad_reply());
                    };
                    (exits, response) = (next, nested);
                }
            }
        }
    }
}

impl Layout {
    fn unpack(&self, replies: Vec<ResponseOp>, parts: &mut Vec<Part>) -> Result<(), Error> {
        if replies.len() != self.ops {
            return Err(bad_reply());
        }
        let mut replies = replies.into_iter().enumerate();
        let mut take = |index| {
            replies
                .find(|(at, _)| *at == index)
                .map(|(_, reply)| reply)
                .ok_or_else(bad_reply)
        };
        for slot in &self.slots {
            match slot {
                Slot::Reply(index) => parts.push(Part::Reply(take(*index)?)),
                Slot::Fork(index, fork) => match take(*index)? {
                    ResponseOp::Txn(nested) => fork.unpack(nested, parts)?,
                    _ => return Err(bad_reply()),
                },
                Slot::Decided(held) => parts.push(Part::Held(*held)),
                Slot::Listing(given) => parts.push(Part::Listing(given.clone())),
                Slot::Revision => parts.push(Part::Revision),
                Slot::Len(len) => parts.push(Part::Len(*len)),
            }
        }
        Ok(())
    }
}
