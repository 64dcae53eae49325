//! The compares of the fields that only etcd has.

use txn_core::operands::Target;
use txn_core::plan::Relation;

use crate::txn::compare::{Compare, Term};
use crate::wire::CompareTarget;

#[inline]
fn field<S>(target: Target<S>, relation: Relation, field: CompareTarget) -> Term {
    target.compare(|key, range_end| Compare::new(key, range_end, relation, field))
}

/// `target version …`
#[inline]
pub fn compare_version<S>(target: Target<S>, relation: Relation, version: i64) -> Term {
    field(target, relation, CompareTarget::Version(version))
}

/// `target modrev …`
#[inline]
pub fn compare_modrev<S>(target: Target<S>, relation: Relation, revision: i64) -> Term {
    field(target, relation, CompareTarget::Mod(revision))
}

/// `target createrev …`
#[inline]
pub fn compare_createrev<S>(target: Target<S>, relation: Relation, revision: i64) -> Term {
    field(target, relation, CompareTarget::Create(revision))
}

/// `target lease …`
#[inline]
pub fn compare_lease<S>(target: Target<S>, relation: Relation, lease: i64) -> Term {
    field(target, relation, CompareTarget::Lease(lease))
}
