//! `Cond`: a condition as a value.

use std::fmt;

use txn_core::plan::{all, any};

use super::compare::Term;
use crate::wire::namespace::Namespace;

/// A condition for use in any number of transactions. [`cond!`](crate::cond!) makes one.
///
/// It prints as a [`Txn`](crate::Txn) does.
#[must_use = "a condition guards nothing until it follows an `if` in `txn!`"]
#[derive(Clone)]
pub struct Cond(pub(crate) Term);

impl Cond {
    /// The condition with its keys in `namespace`, whichever `Kv` it is later committed through.
    pub(crate) fn fixed_in(mut self, namespace: &Namespace) -> Cond {
        let mut refusal = namespace.check().err();
        self.0.for_each_compare(&mut |compare| {
            refusal = refusal.take().or(compare.qualify(namespace).err());
        });
        refusal.map_or(self, |error| Cond(Term::Failed(error)))
    }

    /// The condition as a `held()`: each of its compares stays false once it is false.
    pub(crate) fn into_fence(mut self) -> Cond {
        self.0
            .for_each_compare(&mut |compare| compare.is_fence = true);
        self
    }

    /// What the condition needs of its fences, if anything. Once that is false, it can never hold.
    pub(crate) fn needed_fences(&self) -> Option<Cond> {
        let needed = fences_for(&self.0, true);
        (!matches!(needed, Term::Const(_))).then_some(Cond(needed))
    }
}

/// The fences that must hold for `term` to be `wanted`, if every other compare turns out as it needs.
fn fences_for(term: &Term, wanted: bool) -> Term {
    match term {
        Term::Compare(compare) if compare.is_fence && wanted => term.clone(),
        Term::Not(inner) => fences_for(inner, !wanted),
        Term::All(terms) | Term::Any(terms) => {
            let needs_each = matches!(term, Term::All(_)) == wanted;
            let join = if needs_each { all } else { any };
            let parts = terms.iter().map(|term| fences_for(term, wanted));
            parts.fold(Term::Const(needs_each), |joined, part| join([joined, part]))
        }
        Term::Compare(_) | Term::Const(_) | Term::Failed(_) => Term::Const(true),
    }
}

impl fmt::Display for Cond {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Cond {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cond! {{ {} }}", self.0)
    }
}
