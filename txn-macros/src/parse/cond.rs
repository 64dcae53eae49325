//! Conditions: `||`, `&&`, `!` and parentheses.

use proc_macro2::{Delimiter, TokenTree};

use super::cursor::Cursor;
use super::words::{CHOICES, FIELDS, TESTS};
use super::{compare, local, mixups};
use crate::errors::Checked;
use crate::outline::Outline;
use crate::syntax::{Cond, Dialect, Form, Relation};

/// Where a term ends.
const TERM_ENDS: [&str; 4] = ["&&", "||", "=>", ";"];

/// Reads a condition that fills its group.
pub(super) fn whole(cursor: &mut Cursor) -> Cond {
    let cond = parse(cursor);
    if !cursor.is_empty() {
        cursor.report(
            cursor.here(),
            "expected `&&`, `||` or the end of the condition; ops cannot go here",
        );
    }
    cond
}

/// Reads a condition, up to `=>`, `;`, an op or the end.
pub(super) fn parse(cursor: &mut Cursor) -> Cond {
    let mut alternatives = Vec::new();
    let mut terms = Vec::new();
    loop {
        let read = term(cursor).unwrap_or_else(|_| {
            cursor.skip_to(&TERM_ENDS);
            Cond::Unreadable
        });
        terms.push(read);
        match joint(cursor) {
            Some(Joint::And) => {}
            Some(Joint::Or) => alternatives.push(join(std::mem::take(&mut terms), Cond::All)),
            None => break,
        }
    }
    alternatives.push(join(terms, Cond::All));
    join(alternatives, Cond::Any)
}

fn join(parts: Vec<Cond>, several: fn(Vec<Cond>) -> Cond) -> Cond {
    match <[Cond; 1]>::try_from(parts) {
        Ok([only]) => only,
        Err(parts) => several(parts),
    }
}

enum Joint {
    And,
    Or,
}

/// Reads what joins two terms, taking a misspelt `&&` or `||` for what was meant.
fn joint(cursor: &mut Cursor) -> Option<Joint> {
    if !compare::at_end(cursor) {
        cursor.report(
            cursor.here(),
            "expected `&&` or `||` and another compare, or the end of the condition",
        );
        cursor.skip_to(&TERM_ENDS);
    }
    let written = if cursor.symbol().is_empty() {
        cursor.word()
    } else {
        cursor.symbol()
    };
    let (joint, meant) = match written {
        "&&" | "&" | "and" | "," => (Joint::And, "&&"),
        "||" | "|" | "or" => (Joint::Or, "||"),
        _ => return None,
    };
    if written == "," && (ends_term(cursor, 1) || compare::at_op(cursor, 1)) {
        return None;
    }
    if written != meant {
        cursor.report(cursor.here(), compare::wrong_joint(written, meant));
    }
    cursor.step();
    Some(joint)
}

fn ends_term(cursor: &Cursor, ahead: usize) -> bool {
    cursor.tree_at(ahead).is_none() || TERM_ENDS.contains(&cursor.symbol_at(ahead))
}

fn term(cursor: &mut Cursor) -> Checked<Cond> {
    if local::starts(cursor) {
        cursor.expect(&CHOICES);
        return local::parse(cursor, whole).map(Cond::Local);
    }
    if at_count(cursor) {
        return cursor.fail(match cursor.dialect {
            Dialect::Etcd => {
                "etcd cannot compare a count; it can only test `prefix p absent` or `prefix p exists`\n\
                 to act on a count, read the keys in `Store::stm`, or in `Store::stm_until` to wait for it\n\
                 to admit at most n holders, take a `session.permit(name, n)`"
            }
            Dialect::Redis => {
                "Redis cannot count keys in a transaction; keep the count in a key of its own, and use `Store::stm`"
            }
        });
    }
    if at_not(cursor) {
        return cursor.fail("negation is written `!( … )`, as in `!(key exists)`");
    }
    if cursor.word() == "let" {
        return cursor.fail(
            "the server decides `if`, so it cannot bind a pattern; write `when let Some(x) = option { … }`",
        );
    }
    let start = cursor.index;
    let mut negated = false;
    while cursor.eat("!") {
        negated = !negated;
    }
    let bangs = cursor.index - start;
    let negate = |cond| {
        if negated {
            Cond::Not(Box::new(cond))
        } else {
            cond
        }
    };
    if let Some(group) = cursor.group_at(0, Delimiter::Parenthesis)
        && (ends_term(cursor, 1)
            || matches!(cursor.word_at(1), "and" | "or")
            || compare::at_op(cursor, 1))
    {
        cursor.step();
        return Ok(negate(whole(&mut cursor.nested(&group)?)));
    }
    if let Some(mut inside) = cursor
        .group_at(0, Delimiter::Brace)
        .map(|braces| cursor.inside(&braces))
    {
        inside.skip_to(&[]);
        let end = std::mem::take(&mut inside.index);
        if mixups::asks_the_server(&inside, end) {
            return cursor
                .fail("braces in a condition hold Rust; to group compares, use parentheses");
        }
    }
    if bangs > 0 && local::starts(cursor) {
        return cursor.fail(format!(
            "to negate a `{0}`, put it in parentheses: `!({0} …)`",
            cursor.word()
        ));
    }
    match compare::parse(cursor)? {
        cond if bangs == 0 => Ok(cond),
        // `!a & b` is Rust's own expression, where `!` takes `a` alone.
        Cond::Rust(operand) if matches!(operand.form, Form::Binary) => {
            cursor.index = start;
            cursor.outline(Outline::undo_operand);
            compare::parse(cursor)
        }
        cond @ Cond::Rust(_) => Ok(negate(cond)),
        _ => {
            let message = format!(
                "`!` would apply to the key alone; put the compare in parentheses: `!({})`",
                cursor.text_since(start + bangs)
            );
            Err(cursor.report(cursor.since(start), message))
        }
    }
}

/// Whether the word `count` is the op here, rather than a variable.
fn at_count(cursor: &Cursor) -> bool {
    let next = cursor.word_at(1);
    let is_key = matches!(
        cursor.tree_at(1),
        Some(TokenTree::Literal(_) | TokenTree::Ident(_))
    );
    cursor.word() == "count"
        && (matches!(next, "prefix" | "range")
            || is_key
                && FIELDS.nearest(next, Dialect::Etcd).is_none()
                && Relation::written(cursor.symbol_at(2)).is_some())
}

/// Whether the word `not` negates here, rather than naming a variable or a function.
fn at_not(cursor: &Cursor) -> bool {
    let is_test = |word: &str| TESTS.has(word) || FIELDS.has(word);
    cursor.word() == "not"
        && match cursor.tree_at(1) {
            Some(TokenTree::Group(group)) => {
                let inside = cursor.inside(group);
                inside.symbol().is_empty() && is_test(inside.word_at(1))
            }
            Some(TokenTree::Ident(_)) => !is_test(cursor.word_at(1)),
            next => matches!(next, Some(TokenTree::Literal(_))),
        }
}
