//! Words that belong to the other server. `parse/words.rs` says which they are, and what to write.

use crate::errors::{Checked, Errors, Place};
use crate::parse::words::{CLAUSES, COMPARES, KEPT, OPS, RETURNED, SPANS};
use crate::syntax::{ClauseKind, Compare, Dialect, Keys, Op, OpKind, Target, Test, Verb};

/// Refuses a compare that `dialect` lacks.
pub(super) fn compare(compare: &Compare, dialect: Dialect, errors: &Errors) -> Checked<()> {
    span(&compare.target, "key absent", dialect, errors)?;
    let word = match &compare.test {
        Test::Absent | Test::Exists => return Ok(()),
        Test::UnchangedSince(_) => "unchanged",
        Test::Field(field, ..) => field.word(),
    };
    refuse(COMPARES.refusal(word, dialect), compare.word, errors)
}

/// Refuses an op, or each clause of one, that `dialect` lacks.
pub(super) fn op(op: &Op, dialect: Dialect, errors: &Errors) -> Checked<()> {
    let access = match &op.kind {
        OpKind::Access(access) => access,
        OpKind::Revision => return refuse(OPS.refusal("revision", dialect), op.head, errors),
        _ => return Ok(()),
    };
    refuse(OPS.refusal(access.verb.word(), dialect), op.head, errors)?;
    let on_one_key = if access.verb == Verb::Delete {
        "delete key"
    } else {
        "get key"
    };
    span(&access.target, on_one_key, dialect, errors)?;
    let mut result = Ok(());
    for clause in &access.clauses {
        let (words, word) = match clause.kind {
            ClauseKind::Value(_) | ClauseKind::As(_) => continue,
            ClauseKind::KeepValue => (&KEPT, "value"),
            ClauseKind::KeepLease => (&KEPT, "lease"),
            ClauseKind::KeepTtl => (&KEPT, "ttl"),
            ClauseKind::ReturningPrev => (&RETURNED, "prev"),
            ClauseKind::ReturningCount => (&RETURNED, "count"),
            ClauseKind::Lease(_) => (&CLAUSES, "lease"),
            ClauseKind::Ttl(_) => (&CLAUSES, "ttl"),
            ClauseKind::At(_) => (&CLAUSES, "at"),
            ClauseKind::Limit(_) => (&CLAUSES, "limit"),
            ClauseKind::OrderBy { .. } => (&CLAUSES, "order"),
            ClauseKind::Where(_) => (&CLAUSES, "where"),
        };
        result = refuse(words.refusal(word, dialect), clause.at, errors).and(result);
    }
    result
}

fn span(target: &Target, on_one_key: &str, dialect: Dialect, errors: &Errors) -> Checked<()> {
    let word = match target.keys {
        Keys::One(_) => return Ok(()),
        Keys::Prefix(_) => "prefix",
        Keys::Range { .. } => "range",
    };
    let Some(reason) = SPANS.refusal(word, dialect) else {
        return Ok(());
    };
    let message = format!("{reason}; name the keys: `for key in keys {{ {on_one_key} }}`");
    Err(errors.report(target.at, message))
}

fn refuse(message: Option<&str>, at: Place, errors: &Errors) -> Checked<()> {
    message.map_or(Ok(()), |message| Err(errors.report(at, message)))
}
