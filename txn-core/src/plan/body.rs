//! The parts of a plan, and how they are put together.

use std::fmt;

use smallvec::SmallVec;

use super::size::WrittenSize;
use super::term::{PlanCompare, Term};
use crate::error::Error;
use crate::key::GivenParts;
use crate::key::range::KeyRange;

/// What a plan needs to know of an op.
pub trait PlanOp: Clone {
    /// The compares of the same dialect.
    type Compare: PlanCompare;

    /// What the dialect may have to remember about an op, beside the op itself.
    type Tag: Copy;

    /// The keys that it writes, if any.
    fn write(&self) -> Option<Write<'_>>;

    /// Prints it in the macro's syntax.
    fn print(&self, reply: Reply, f: &mut fmt::Formatter<'_>) -> fmt::Result;
}

/// What becomes of an op's reply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reply {
    /// It is part of the output.
    Yielded,
    /// It is not.
    Ignored,
}

/// A put or a delete.
#[derive(Clone, Copy)]
pub struct Write<'a> {
    /// The keys written.
    pub keys: KeyRange<'a>,
    /// False for a delete.
    pub is_put: bool,
}

/// A whole transaction, or the first error met while building it.
#[derive(Clone)]
pub struct Plan<O: PlanOp> {
    pub(super) body: Result<Body<O>, Error>,
    pub(super) size: WrittenSize,
    /// Whether `packed()` was called on it, or on any plan that it was made of.
    pub is_packed: bool,
}

/// A plan that is one `if` has a form of its own, which saves the common case two allocations.
#[derive(Clone)]
pub enum Body<O: PlanOp> {
    /// Anything but a lone `if`.
    List(List<O>),
    /// A lone `if`.
    If(If<O>),
}

/// A condition and its two arms.
#[derive(Clone)]
pub struct If<O: PlanOp> {
    /// The condition.
    pub cond: Term<O::Compare>,
    /// The arm that runs if it holds.
    pub then: List<O>,
    /// The arm that runs if it does not.
    pub otherwise: List<O>,
}

/// A list of ops. They are kept apart from all else, so that a flat list moves into its request.
#[derive(Clone)]
pub struct List<O: PlanOp> {
    /// The plain ops.
    pub ops: Vec<O>,
    /// Everything else, in order, each with the number of ops before it.
    pub notes: Notes<O>,
}

/// Most lists have at most one note, which then takes no allocation.
pub type Notes<O> = SmallVec<[(usize, Note<O>); 1]>;

/// What a list holds besides its ops.
#[derive(Clone)]
pub enum Note<O: PlanOp> {
    /// The next op's reply is part of the output.
    Reply,
    /// Something about the next op or `if`.
    Tag(O::Tag),
    /// The next op reads a listing of `keys!` that was given these parts.
    Listing(GivenParts),
    /// The `revision` op.
    Revision,
    /// A `for` made this many values, or a `when` made none or one.
    Len(usize),
    /// A nested `if`.
    If(Box<If<O>>),
}

/// One thing that the user wrote in a list.
pub enum Item<'a, O: PlanOp> {
    /// An op.
    Op(&'a O, Reply),
    /// The `revision` op.
    Revision,
    /// A nested `if`.
    If(&'a If<O>),
}

impl<O: PlanOp> Plan<O> {
    /// An empty list with room for `capacity` ops.
    #[inline]
    pub fn list(capacity: usize) -> Self {
        let list = List {
            ops: Vec::with_capacity(capacity),
            notes: Notes::new(),
        };
        Plan {
            body: Ok(Body::List(list)),
            size: WrittenSize::default(),
            is_packed: false,
        }
    }

    /// A plan that can only fail.
    pub fn failed(error: Error) -> Self {
        Plan {
            body: Err(error),
            size: WrittenSize::default(),
            is_packed: false,
        }
    }

    /// `if cond => then; else => otherwise`.
    #[inline]
    pub fn branch(cond: Term<O::Compare>, then: Self, otherwise: Self) -> Self {
        let is_packed = then.is_packed || otherwise.is_packed;
        match (cond.count(), then.into_list(), otherwise.into_list()) {
            (Ok(compares), Ok((then, first)), Ok((otherwise, second))) => {
                let arms = first.beside(second);
                let size = WrittenSize {
                    items: arms.items + compares,
                    depth: arms.depth + 1,
                };
                Plan {
                    body: size.check().map(|()| {
                        Body::If(If {
                            cond,
                            then,
                            otherwise,
                        })
                    }),
                    size,
                    is_packed,
                }
            }
            (Err(error), ..) | (_, Err(error), _) | (.., Err(error)) => Plan::failed(error),
        }
    }

    /// Adds an op.
    #[inline]
    pub fn push(&mut self, op: Result<O, Error>, reply: Reply) {
        match op {
            Ok(op) => self.push_with(|| op, reply),
            Err(error) => self.fail(error),
        }
    }

    /// Adds an op that `make` builds. It is built straight into the list, which saves copying it.
    #[inline(always)]
    pub fn push_with(&mut self, make: impl FnOnce() -> O, reply: Reply) {
        if let Some(list) = self.grow(WrittenSize { items: 1, depth: 0 }) {
            if reply == Reply::Yielded {
                list.notes.push((list.ops.len(), Note::Reply));
            }
            list.ops.extend(std::iter::once_with(make));
        }
    }

    /// Adds a note that is not an `if`.
    pub fn note(&mut self, note: Note<O>) {
        if let Some(list) = self.grow(WrittenSize::default()) {
            list.notes.push((list.ops.len(), note));
        }
    }

    /// Adds everything in `other`.
    pub fn append(&mut self, other: Self) {
        self.is_packed |= other.is_packed;
        match other.into_list() {
            Ok((other, size)) => {
                if let Some(list) = self.grow(size) {
                    list.append(other);
                }
            }
            Err(error) => self.fail(error),
        }
    }

    /// Turns a list that holds just an `if` into that `if`.
    #[inline]
    pub fn finish(mut self) -> Self {
        if let Ok(Body::List(list)) = &mut self.body
            && list.ops.is_empty()
            && matches!(list.notes.as_slice(), [(_, Note::If(_))])
            && let Some((_, Note::If(conditional))) = list.notes.pop()
        {
            self.body = Ok(Body::If(*conditional));
            self.size.items -= 1;
        }
        self
    }

    /// The list that is being built, if it can take `more`. After the first error nothing more is
    /// kept, which bounds the memory that an oversized transaction takes.
    #[inline]
    pub(super) fn grow(&mut self, more: WrittenSize) -> Option<&mut List<O>> {
        self.size = self.size.beside(more);
        if let Err(error) = self.size.check() {
            self.size = WrittenSize::default();
            self.fail(error);
        }
        if let Ok(Body::List(list)) = &mut self.body {
            Some(list)
        } else {
            None
        }
    }

    /// Keeps the first error.
    #[cold]
    pub(super) fn fail(&mut self, error: Error) {
        if self.body.is_ok() {
            self.body = Err(error);
        }
    }

    /// The plan as part of another, where an `if` counts as an op.
    #[inline(always)]
    pub(super) fn into_list(self) -> Result<(List<O>, WrittenSize), Error> {
        Ok(match self.body? {
            Body::List(list) => (list, self.size),
            Body::If(conditional) => (
                List {
                    ops: Vec::new(),
                    notes: Notes::from_buf([(0, Note::If(Box::new(conditional)))]),
                },
                WrittenSize {
                    items: self.size.items + 1,
                    ..self.size
                },
            ),
        })
    }
}

impl<O: PlanOp> List<O> {
    pub(super) fn append(&mut self, mut other: List<O>) {
        let before = self.ops.len();
        self.notes.extend(
            other
                .notes
                .into_iter()
                .map(|(at, note)| (before + at, note)),
        );
        self.ops.append(&mut other.ops);
    }

    /// Whether it holds an `if`.
    #[inline]
    pub fn nests(&self) -> bool {
        self.notes
            .iter()
            .any(|(_, note)| matches!(note, Note::If(_)))
    }

    /// The ops and notes, in the order in which they were written.
    pub fn items(&self) -> impl Iterator<Item = Item<'_, O>> {
        let mut notes = self.notes.iter().peekable();
        let mut index = 0;
        std::iter::from_fn(move || {
            let reply = loop {
                match notes.next_if(|(at, _)| *at == index) {
                    None => break Reply::Ignored,
                    Some((_, Note::Reply)) => break Reply::Yielded,
                    Some((_, Note::Len(_) | Note::Tag(_) | Note::Listing(_))) => {}
                    Some((_, Note::Revision)) => return Some(Item::Revision),
                    Some((_, Note::If(conditional))) => return Some(Item::If(conditional)),
                }
            };
            index += 1;
            self.ops.get(index - 1).map(|op| Item::Op(op, reply))
        })
    }

    /// The first write in the list, however deep.
    pub fn first_write(&self) -> Option<Write<'_>> {
        self.items().find_map(|item| match item {
            Item::Op(op, _) => op.write(),
            Item::Revision => None,
            Item::If(conditional) => conditional
                .then
                .first_write()
                .or_else(|| conditional.otherwise.first_write()),
        })
    }
}
