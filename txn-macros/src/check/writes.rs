//! Writes that collide with each other, or with a later test.

use super::known::Region;
use crate::errors::Errors;
use crate::syntax::{Access, Body, Cond, Op, OpKind, Verb};

/// A write that may have happened on the way to the op being checked.
struct Write {
    keys: Region,
    is_put: bool,
}

/// Checks one scope. The bodies of `for`, `when` and `match` are scopes of their own.
pub(super) fn conflicts(scope: &Body, errors: &Errors) {
    body(scope, &mut Vec::new(), errors);
}

fn body(body: &Body, earlier: &mut Vec<Write>, errors: &Errors) {
    match body {
        Body::Ops(ops) => list(ops, earlier, errors),
        Body::If(conditional) => {
            stale_tests(&conditional.cond, earlier, errors);
            let before = earlier.len();
            list(&conditional.then, earlier, errors);
            let then = earlier.split_off(before);
            self::body(&conditional.otherwise, earlier, errors);
            earlier.extend(then);
        }
    }
}

fn list(ops: &[Op], earlier: &mut Vec<Write>, errors: &Errors) {
    for op in ops {
        match &op.kind {
            OpKind::Access(access) if access.writes() => write(access, earlier, errors),
            OpKind::Block(inner) => body(inner, earlier, errors),
            _ => {}
        }
    }
}

fn write(access: &Access, earlier: &mut Vec<Write>, errors: &Errors) {
    let Some(keys) = Region::of(&access.target) else {
        return;
    };
    let is_put = access.verb == Verb::Put;
    let Some(other) = earlier
        .iter()
        .find(|other| (is_put || other.is_put) && other.keys.overlaps(&keys))
    else {
        earlier.push(Write { keys, is_put });
        return;
    };
    let delete = if is_put { &other.keys } else { &keys };
    let message = if is_put && other.is_put {
        "this key is put twice; a transaction writes a key once, so keep one `put`, or move them to opposite arms of one `if`"
    } else if matches!(delete, Region::One(_)) {
        "this key is both put and deleted; a transaction writes a key once, so keep the op that you want to win"
    } else {
        "a key is put inside a span that is deleted; a transaction writes a key once, so delete the ranges on either side of it"
    };
    errors.report(access.target.at, message);
}

fn stale_tests(cond: &Cond, earlier: &[Write], errors: &Errors) {
    match cond {
        Cond::Compare(compare) => {
            if Region::of(&compare.target)
                .is_some_and(|keys| earlier.iter().any(|write| write.keys.overlaps(&keys)))
            {
                let message = "this tests a key that is written earlier in the arm, but every `if` sees the store as it was \
                               before the transaction; move the `if` before the write";
                errors.report(compare.at, message);
            }
        }
        Cond::Not(inner) => stale_tests(inner, earlier, errors),
        Cond::All(parts) | Cond::Any(parts) => parts
            .iter()
            .for_each(|part| stale_tests(part, earlier, errors)),
        Cond::Rust(_) | Cond::Local(_) | Cond::Unreadable => {}
    }
}
