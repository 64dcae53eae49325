//! `Cond`: a condition as a value.

use std::fmt;

use super::compare::Term;
use crate::kv::Namespace;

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
