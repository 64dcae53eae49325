//! The compares of the fields that only etcd has.

use crate::common::operands::Target;
use crate::common::plan::Relation;
use crate::txn::compare::{Compare, Term};
use crate::wire::CompareTarget;

impl<S> Target<S> {
    #[inline]
    fn field(self, relation: Relation, target: CompareTarget) -> Term {
        self.compare(|key, range_end| Compare::new(key, range_end, relation, target))
    }

    /// `self version …`
    #[inline]
    pub fn version(self, relation: Relation, version: i64) -> Term {
        self.field(relation, CompareTarget::Version(version))
    }

    /// `self modrev …`
    #[inline]
    pub fn modrev(self, relation: Relation, revision: i64) -> Term {
        self.field(relation, CompareTarget::Mod(revision))
    }

    /// `self createrev …`
    #[inline]
    pub fn createrev(self, relation: Relation, revision: i64) -> Term {
        self.field(relation, CompareTarget::Create(revision))
    }

    /// `self lease …`
    #[inline]
    pub fn lease(self, relation: Relation, lease: i64) -> Term {
        self.field(relation, CompareTarget::Lease(lease))
    }
}
