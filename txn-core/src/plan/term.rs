//! Conditions as they were written.

use std::fmt;

use super::size::{MAX_SIZE, WrittenSize, too_many};
use crate::error::Error;

/// A condition. The functions here fold constants and pass errors up, so a `Const` or a `Failed`
/// is always a whole condition, never part of one.
#[derive(Clone)]
pub enum Term<C> {
    /// Decided in Rust.
    Const(bool),
    /// Decided by the server.
    Compare(C),
    /// `!`
    Not(Box<Term<C>>),
    /// `&&`, of two terms or more. A hand-made nested transaction with no compares has it with
    /// none, so that it stays nested.
    All(Vec<Term<C>>),
    /// `||`, of two terms or more.
    Any(Vec<Term<C>>),
    /// Building it failed.
    Failed(Error),
}

/// What a plan needs to know of a compare: how to make those that every dialect has.
pub trait PlanCompare: Clone + fmt::Display {
    /// `keys absent`
    fn absent(key: Vec<u8>, range_end: Vec<u8>) -> Self;

    /// `keys exists`
    fn exists(key: Vec<u8>, range_end: Vec<u8>) -> Self;

    /// `keys value …`
    fn value(key: Vec<u8>, range_end: Vec<u8>, relation: Relation, value: Vec<u8>) -> Self;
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
pub fn not<C>(term: Term<C>) -> Term<C> {
    match term {
        Term::Const(held) => Term::Const(!held),
        Term::Not(inner) => *inner,
        Term::Failed(_) => term,
        _ => Term::Not(Box::new(term)),
    }
}

/// Joins terms by `&&`.
#[inline]
pub fn all<C, const N: usize>(terms: [Term<C>; N]) -> Term<C> {
    join(terms.into(), Operator::And)
}

/// Joins terms by `||`.
#[inline]
pub fn any<C, const N: usize>(terms: [Term<C>; N]) -> Term<C> {
    join(terms.into(), Operator::Or)
}

#[derive(PartialEq)]
enum Operator {
    And,
    Or,
}

fn join<C>(mut terms: Vec<Term<C>>, operator: Operator) -> Term<C> {
    // `true` changes nothing under `&&`, nor `false` under `||`. So this is also the neutral constant.
    let is_all = operator == Operator::And;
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

impl<C> Term<C> {
    /// How many compares there are, or why the condition cannot be used.
    #[inline]
    pub(super) fn count(&self) -> Result<usize, Error> {
        if let Term::Failed(error) = self {
            return Err(error.clone());
        }
        let size = match self {
            Term::All(terms) if terms.iter().all(|term| matches!(term, Term::Compare(_))) => {
                WrittenSize {
                    items: terms.len(),
                    depth: 1,
                }
            }
            _ => self.size(),
        };
        size.check().map(|()| size.items)
    }

    /// The condition, or a `Failed` if it is past a limit. Whatever users can keep and build on
    /// goes through here.
    pub fn bounded(self) -> Term<C> {
        self.count().map_or_else(Term::Failed, |_| self)
    }

    /// Calls `visit` with each compare.
    pub fn for_each_compare(&mut self, visit: &mut impl FnMut(&mut C)) {
        match self {
            Term::Const(_) | Term::Failed(_) => {}
            Term::Compare(compare) => visit(compare),
            Term::Not(inner) => inner.for_each_compare(visit),
            Term::All(terms) | Term::Any(terms) => terms
                .iter_mut()
                .for_each(|term| term.for_each_compare(visit)),
        }
    }

    fn size(&self) -> WrittenSize {
        match self {
            Term::Const(_) | Term::Failed(_) => WrittenSize::default(),
            Term::Compare(_) => WrittenSize { items: 1, depth: 0 },
            Term::Not(inner) => inner.size(),
            Term::All(terms) | Term::Any(terms) => {
                let inner = terms
                    .iter()
                    .map(Term::size)
                    .fold(WrittenSize::default(), WrittenSize::beside);
                WrittenSize {
                    depth: inner.depth + 1,
                    ..inner
                }
            }
        }
    }
}

/// Collects the terms of a `for`, `when` or `match`, or of a merge.
pub struct Terms<C> {
    terms: Vec<Term<C>>,
    compares: usize,
}

impl<C> Default for Terms<C> {
    fn default() -> Self {
        Terms {
            terms: Vec::new(),
            compares: 0,
        }
    }
}

impl<C> Terms<C> {
    /// Adds a term. Past the size limit it is dropped, which bounds the memory taken.
    pub fn push(&mut self, term: Term<C>) {
        self.compares += term.size().items;
        let settled = matches!(self.terms.last(), Some(Term::Failed(_)));
        if self.compares <= MAX_SIZE && !settled && !matches!(term, Term::Const(true)) {
            self.terms.push(term);
        }
    }

    /// The terms joined by `&&`.
    pub fn all(self) -> Term<C> {
        if self.compares > MAX_SIZE {
            Term::Failed(too_many())
        } else {
            join(self.terms, Operator::And)
        }
    }
}
