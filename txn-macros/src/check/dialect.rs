//! Forms that belong to the other server.

use crate::errors::{Checked, Errors, Place};
use crate::syntax::{ClauseKind, Compare, Dialect, Field, Op, OpKind, Target, Test, Verb};

const NO_REVISIONS: &str = "Redis keeps no revisions or versions";
const COMPARE_VALUE: &str =
    "compare the value that you read (`key value == seen`), or use `Store::stm`";

/// Refuses a compare that `dialect` lacks.
pub(super) fn compare(compare: &Compare, dialect: Dialect, errors: &Errors) -> Checked<()> {
    if dialect == Dialect::Etcd {
        return Ok(());
    }
    let test = match &compare.test {
        Test::Field(Field::Lease, ..) => Some(
            "Redis has no leases; store the owner's name as the value, and compare that: `key value == me`"
                .to_owned(),
        ),
        Test::Field(Field::Version | Field::ModRev | Field::CreateRev, ..) | Test::UnchangedSince(_) => {
            Some(format!("{NO_REVISIONS}; {COMPARE_VALUE}"))
        }
        Test::Field(Field::Value, ..) | Test::Absent | Test::Exists => None,
    };
    let span = span(&compare.target, "`for key in keys { key absent }`");
    refuse(span.or(test.map(|message| (compare.word, message))), errors)
}

/// Refuses an op, or each clause of one, that `dialect` lacks.
pub(super) fn op(op: &Op, dialect: Dialect, errors: &Errors) -> Checked<()> {
    let access = match &op.kind {
        OpKind::Access(access) => access,
        OpKind::Revision if dialect == Dialect::Redis => {
            return Err(errors.report(
                op.head,
                format!(
                    "{NO_REVISIONS}; for a number that grows, keep a counter with `Store::update`"
                ),
            ));
        }
        _ => return Ok(()),
    };
    if dialect == Dialect::Redis {
        let whole = match access.verb {
            Verb::Count => Some((op.head, "Redis has no `count` here; test `if key exists`, or `get key` and look at the `Option`".to_owned())),
            Verb::Keys => Some((op.head, "Redis cannot list keys in a transaction; run `SCAN` first, then `for key in keys { get key }`".to_owned())),
            Verb::Delete => span(&access.target, "`for key in keys { delete key }`"),
            Verb::Get | Verb::Put => span(&access.target, "`for key in keys { get key }`"),
        };
        refuse(whole, errors)?;
    }
    let mut result = Ok(());
    for clause in &access.clauses {
        let message = match (dialect, &clause.kind) {
            (Dialect::Etcd, ClauseKind::Ttl(_)) => {
                "etcd expires keys through leases, not `ttl`; grant one (`client.lease_grant` or `store.session`), and write `lease id`"
            }
            (Dialect::Etcd, ClauseKind::KeepTtl) => {
                "etcd expires keys through leases, not `ttl`; write `keep lease`"
            }
            (Dialect::Redis, ClauseKind::Lease(_)) => {
                "Redis has no leases; write `ttl duration` to make the key expire"
            }
            (Dialect::Redis, ClauseKind::KeepLease) => {
                "Redis has no leases; write `keep ttl` to keep the key's expiry"
            }
            (Dialect::Redis, ClauseKind::KeepValue) => {
                "Redis has no `keep value`; write the value again: `if key value == v => put key = v ttl duration`"
            }
            (Dialect::Redis, ClauseKind::ReturningCount) => {
                "Redis has no `count` here; write `returning prev`, which is `Some` if the key was deleted"
            }
            (Dialect::Redis, ClauseKind::At(_)) => {
                "Redis keeps no history to read `at`; remove this to read the current value"
            }
            _ => continue,
        };
        result = Err(errors.report(clause.at, message));
    }
    result
}

fn span(target: &Target, instead: &str) -> Option<(Place, String)> {
    let message = || {
        format!(
            "Redis keys are not ordered, so there is no `prefix` or `range`; name the keys: {instead}"
        )
    };
    target.is_span().then(|| (target.at, message()))
}

fn refuse(found: Option<(Place, String)>, errors: &Errors) -> Checked<()> {
    found.map_or(Ok(()), |(at, message)| Err(errors.report(at, message)))
}
