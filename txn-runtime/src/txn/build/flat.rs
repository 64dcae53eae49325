//! The short form of the commonest `if`. It takes fewer calls than the long form, which saves the
//! compiler time. For the same reason, `List` has a short form of each plain op on a string key.

use txn_core::branch::Branch;
use txn_core::operands::StringKey;
use txn_core::plan::{Plan, Relation, all};

use super::list::{List, Yields, list};
use crate::txn::Txn;
use crate::txn::compare::{Compare, Term};
use crate::wire::CompareTarget;

/// An `if` being built, whose condition is compares joined by `&&`.
pub struct Flat {
    cond: Term,
    /// The arm that runs if every compare holds.
    pub then: List,
    /// The other arm.
    pub otherwise: List,
}

/// Starts an `if` that has this many compares, with room for this many ops in each arm.
#[inline]
pub fn flat(compares: usize, then: usize, otherwise: usize) -> Flat {
    Flat {
        cond: match compares {
            0 | 1 => Term::Const(true),
            _ => Term::All(Vec::with_capacity(compares)),
        },
        then: list(then),
        otherwise: list(otherwise),
    }
}

impl Flat {
    /// Adds one compare, or the failure to build it. The first failure is kept.
    #[inline]
    pub fn test(&mut self, compare: Term) {
        match (&mut self.cond, compare) {
            (Term::All(terms), compare @ Term::Compare(_)) => terms.push(compare),
            (Term::Failed(_), _) => {}
            (cond @ Term::Const(true), only) => *cond = only,
            (cond, other) => *cond = all([std::mem::replace(cond, Term::Const(true)), other]),
        }
    }

    #[inline(always)]
    fn on_one_key(&mut self, key: impl StringKey, relation: Relation, target: CompareTarget) {
        let key = match key.into_key() {
            Ok(key) => key,
            Err(error) => return self.test(Term::Failed(error)),
        };
        let compare = || Term::Compare(Compare::new(key, Vec::new(), relation, target));
        match &mut self.cond {
            // This builds it straight into the list, where `push` would copy it there.
            Term::All(terms) => terms.extend(std::iter::once_with(compare)),
            _ => self.test(compare()),
        }
    }

    /// `"key" absent`
    #[inline]
    pub fn absent(&mut self, key: impl StringKey) {
        self.on_one_key(key, Relation::Eq, CompareTarget::Version(0));
    }

    /// `"key" exists`
    #[inline]
    pub fn exists(&mut self, key: impl StringKey) {
        self.on_one_key(key, Relation::Gt, CompareTarget::Version(0));
    }

    /// `"key" modrev …`
    #[inline]
    pub fn modrev(&mut self, key: impl StringKey, relation: Relation, revision: i64) {
        self.on_one_key(key, relation, CompareTarget::Mod(revision));
    }

    /// `"key" createrev …`
    #[inline]
    pub fn createrev(&mut self, key: impl StringKey, relation: Relation, revision: i64) {
        self.on_one_key(key, relation, CompareTarget::Create(revision));
    }

    /// Ends the `if`, given what each arm yields.
    #[inline]
    pub fn branch<T: Yields, E: Yields>(self, _: T, _: E) -> Txn<Branch<T::Tuple, E::Tuple>> {
        Txn::new(Plan::branch(self.cond, self.then.0, self.otherwise.0))
    }
}
