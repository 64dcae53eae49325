//! etcd's compares as the compares of a plan.

use std::fmt::{self, Display, Formatter};

use txn_core::error::Error;
use txn_core::key::range::KeyRange;
use txn_core::plan::{self, PlanCompare, Relation};
use txn_core::printing::Redacted;

use crate::wire::CompareTarget;
use crate::wire::namespace::Namespace;

/// A condition on etcd.
pub(crate) type Term = plan::Term<Compare>;

/// A compare with any of the six operators.
#[derive(Clone)]
pub struct Compare {
    pub(crate) relation: Relation,
    pub(crate) target: CompareTarget,
    pub(crate) key: Vec<u8>,
    pub(crate) range_end: Vec<u8>,
    /// Whether these are full keys, as those of a guard are, which no namespace is put before.
    pub(crate) has_full_keys: bool,
    /// Whether it is part of a `held()`, and so stays false once it is false.
    pub(crate) is_fence: bool,
}

impl Compare {
    #[inline]
    pub(crate) fn new(
        key: Vec<u8>,
        range_end: Vec<u8>,
        relation: Relation,
        target: CompareTarget,
    ) -> Self {
        Compare {
            relation,
            target,
            key,
            range_end,
            has_full_keys: false,
            is_fence: false,
        }
    }

    /// Makes its keys full keys, unless they already are.
    pub(crate) fn qualify(&mut self, namespace: &Namespace) -> Result<(), Error> {
        if std::mem::replace(&mut self.has_full_keys, true) {
            return Ok(());
        }
        namespace.qualify(&mut self.key, &mut self.range_end)
    }
}

impl PlanCompare for Compare {
    #[inline]
    fn absent(key: Vec<u8>, range_end: Vec<u8>) -> Self {
        Compare::new(key, range_end, Relation::Eq, CompareTarget::Version(0))
    }

    #[inline]
    fn exists(key: Vec<u8>, range_end: Vec<u8>) -> Self {
        Compare::new(key, range_end, Relation::Gt, CompareTarget::Version(0))
    }

    #[inline]
    fn value(key: Vec<u8>, range_end: Vec<u8>, relation: Relation, value: Vec<u8>) -> Self {
        Compare::new(key, range_end, relation, CompareTarget::Value(value))
    }
}

impl Display for Compare {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", KeyRange::new(&self.key, &self.range_end))?;
        let relation = self.relation;
        match &self.target {
            CompareTarget::Version(0) if relation == Relation::Eq => f.write_str("absent"),
            CompareTarget::Version(0) if relation == Relation::Gt => f.write_str("exists"),
            CompareTarget::Version(version) => write!(f, "version {relation} {version}"),
            CompareTarget::Create(revision) => write!(f, "createrev {relation} {revision}"),
            CompareTarget::Mod(revision) => write!(f, "modrev {relation} {revision}"),
            CompareTarget::Lease(lease) => write!(f, "lease {relation} {lease}"),
            CompareTarget::Value(value) => {
                write!(f, "value {relation} ")?;
                Redacted(value).fmt(f)
            }
        }
    }
}
