//! Conditions as they were written.

use super::{Extent, MAX_SIZE, too_many};
use crate::error::Error;
use crate::wire::CompareTarget;

/// A condition. The functions here fold constants and pass errors up, so a `Const` or a `Failed`
/// is always a whole condition, never part of one.
#[derive(Clone)]
pub enum Term {
    /// Decided in Rust.
    Const(bool),
    /// Decided by the server.
    Compare(Compare),
    /// `!`
    Not(Box<Term>),
    /// `&&`, of two terms or more.
    All(Vec<Term>),
    /// `||`, of two terms or more.
    Any(Vec<Term>),
    /// Building it failed.
    Failed(Error),
}

/// A compare with any of the six operators.
#[derive(Clone)]
pub struct Compare {
    /// The operator.
    pub relation: Relation,
    /// The field and the operand.
    pub target: CompareTarget,
    /// The key, or the first key of the span.
    pub key: Vec<u8>,
    /// The end of the span.
    pub range_end: Vec<u8>,
}

/// A comparison operator.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Relation {
    /// `==`
    Eq,
    /// `!=`
    Ne,
    /// `<`
    Lt,
    /// `<=`
    Le,
    /// `>`
    Gt,
    /// `>=`
    Ge,
}

/// `!term`.
pub fn not(term: Term) -> Term {
    match term {
        Term::Const(held) => Term::Const(!held),
        Term::Not(inner) => *inner,
        Term::Failed(_) => term,
        _ => Term::Not(Box::new(term)),
    }
}

/// Joins terms by `&&`.
#[inline]
pub fn all<const N: usize>(terms: [Term; N]) -> Term {
    join(terms.into(), true)
}

/// Joins terms by `||`.
#[inline]
pub fn any<const N: usize>(terms: [Term; N]) -> Term {
    join(terms.into(), false)
}

/// Joins by `&&` if `is_all`, else by `||`. That is also the constant that changes nothing.
fn join(mut terms: Vec<Term>, is_all: bool) -> Term {
    if !terms.iter().all(|term| matches!(term, Term::Compare(_))) {
        let mut decided = false;
        for term in std::mem::take(&mut terms) {
            match term {
                Term::Failed(_) => return term,
                Term::Const(held) => decided |= held != is_all,
                Term::All(inner) if is_all => terms.extend(inner),
                Term::Any(inner) if !is_all => terms.extend(inner),
                _ => terms.push(term),
            }
        }
        if decided {
            return Term::Const(!is_all);
        }
    }
    match terms.len() {
        0 | 1 => terms.pop().unwrap_or(Term::Const(is_all)),
        _ if is_all => Term::All(terms),
        _ => Term::Any(terms),
    }
}

impl Term {
    /// How many compares there are, or why the condition cannot be used.
    #[inline]
    pub(super) fn count(&self) -> Result<usize, Error> {
        if let Term::Failed(error) = self {
            return Err(error.clone());
        }
        let extent = self.extent();
        extent.check().map(|()| extent.size)
    }

    /// The condition, or a `Failed` if it is past a limit. Whatever users can keep and build on
    /// goes through here.
    pub fn bounded(self) -> Term {
        self.count().map_or_else(Term::Failed, |_| self)
    }

    fn extent(&self) -> Extent {
        match self {
            Term::Const(_) | Term::Failed(_) => Extent::default(),
            Term::Compare(_) => Extent { size: 1, depth: 0 },
            Term::Not(inner) => inner.extent(),
            Term::All(terms) | Term::Any(terms) => {
                let inner = terms
                    .iter()
                    .map(Term::extent)
                    .fold(Extent::default(), Extent::beside);
                Extent {
                    depth: inner.depth + 1,
                    ..inner
                }
            }
        }
    }
}

/// Collects the terms of a `for`, `when` or `match`, or of a merge.
#[derive(Default)]
pub struct Terms {
    terms: Vec<Term>,
    compares: usize,
}

impl Terms {
    /// Adds a term. Past the size limit it is dropped, which bounds the memory taken.
    pub fn push(&mut self, term: Term) {
        self.compares += term.extent().size;
        let settled = matches!(self.terms.last(), Some(Term::Failed(_)));
        if self.compares <= MAX_SIZE && !settled && !matches!(term, Term::Const(true)) {
            self.terms.push(term);
        }
    }

    /// The terms joined by `&&`.
    pub fn all(self) -> Term {
        if self.compares > MAX_SIZE {
            Term::Failed(too_many())
        } else {
            join(self.terms, true)
        }
    }
}
