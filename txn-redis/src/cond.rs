//! `Cond`: a condition as a value.

use std::fmt;

use crate::compare::Term;

/// A condition for use in any number of transactions. [`cond!`](crate::cond!) makes one.
///
/// It prints as a [`Txn`](crate::Txn) does.
#[must_use = "a condition guards nothing until it follows an `if` in `txn!`"]
#[derive(Clone)]
pub struct Cond(pub(crate) Term);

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
