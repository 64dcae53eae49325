//! Redis's compares, as the compares of a plan.

use std::fmt::{self, Display};

use txn_core::plan::{self, PlanCompare, Relation};
use txn_core::printing::{Literal, Redacted};

/// A condition on Redis.
pub(crate) type Term = plan::Term<Compare>;

/// A test of one key.
#[derive(Clone)]
pub struct Compare {
    pub(crate) key: Vec<u8>,
    pub(crate) test: Test,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Test {
    Absent,
    Exists,
    Value(Relation, Vec<u8>),
}

/// The macro allows no span, so there is never a `range_end`.
impl PlanCompare for Compare {
    fn absent(key: Vec<u8>, _: Vec<u8>) -> Self {
        Compare {
            key,
            test: Test::Absent,
        }
    }

    fn exists(key: Vec<u8>, _: Vec<u8>) -> Self {
        Compare {
            key,
            test: Test::Exists,
        }
    }

    fn value(key: Vec<u8>, _: Vec<u8>, relation: Relation, value: Vec<u8>) -> Self {
        Compare {
            key,
            test: Test::Value(relation, value),
        }
    }
}

impl Display for Compare {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = Literal(&self.key);
        match &self.test {
            Test::Absent => write!(f, "{key} absent"),
            Test::Exists => write!(f, "{key} exists"),
            Test::Value(relation, value) => {
                write!(f, "{key} value {relation} ")?;
                Redacted(value).fmt(f)
            }
        }
    }
}
