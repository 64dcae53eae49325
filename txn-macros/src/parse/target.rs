//! Keys, prefixes and ranges.

use std::fmt::Display;

use proc_macro2::{Delimiter, TokenTree};

use super::cursor::Cursor;
use super::operand;
use super::words::{CLAUSES, FIELDS, SPANS, TESTS};
use crate::errors::Checked;
use crate::syntax::{Keys, Operand, Relation, Target};

/// Whether a span starts at the cursor.
pub(super) fn at_span(cursor: &Cursor) -> bool {
    matches!(cursor.word(), "prefix" | "range")
}

/// Tells whether the cursor is at what follows a target, so that an operand is missing.
type Follows = fn(&Cursor) -> bool;

/// Reads an op's key or span. `wanted` completes the sentence "expected …".
pub(super) fn of_op(cursor: &mut Cursor, wanted: impl Display) -> Checked<Target> {
    let start = cursor.index;
    let keys = if at_span(cursor) {
        span(cursor, at_clause)?
    } else {
        Keys::One(operand::parse(cursor, wanted)?)
    };
    Ok(Target {
        keys,
        at: cursor.since(start),
    })
}

/// Reads a compare's span.
pub(super) fn of_compare(cursor: &mut Cursor) -> Checked<Target> {
    let start = cursor.index;
    let keys = span(cursor, at_test)?;
    Ok(Target {
        keys,
        at: cursor.since(start),
    })
}

fn span(cursor: &mut Cursor, follows: Follows) -> Checked<Keys> {
    let keyword = cursor.word().to_owned();
    cursor.expect(&SPANS);
    let at = cursor.step();
    let is_range = keyword == "range";
    if follows(cursor) || !(operand::starts(cursor) || is_range && at_dots(cursor)) {
        operand::expect(cursor);
        let example = if is_range {
            "range \"/a\"..\"/b\""
        } else {
            "prefix \"/jobs/\""
        };
        let message = format!(
            "`{keyword}` starts a span, as in `{example}`; for a variable named `{keyword}`, write `({keyword})`"
        );
        return Err(cursor.report(at, message));
    }
    if !is_range {
        return Ok(Keys::Prefix(operand::parse(cursor, "a prefix")?));
    }
    if let Some(group) = cursor.group_at(0, Delimiter::Parenthesis) {
        let mut inside = cursor.inside(&group);
        inside.skip_to(&["..", "..=", "..."]);
        if !inside.is_empty() {
            cursor.step();
            inside.index = 0;
            let keys = bounds(&mut inside, None)?;
            return if inside.is_empty() {
                Ok(keys)
            } else {
                inside.fail("expected `)` after the range's end")
            };
        }
    }
    bounds(cursor, Some(follows))
}

/// Whether the next word can only be a compare's test.
fn at_test(cursor: &Cursor) -> bool {
    let ends = cursor.tree_at(1).is_none() || matches!(cursor.symbol_at(1), "&&" | "||" | "=>");
    (TESTS.has(cursor.word()) && ends)
        || (FIELDS.has(cursor.word()) && Relation::written(cursor.symbol_at(1)).is_some())
}

/// Whether the next word can only start a clause. In `a..limit limit 5` the first is a variable.
fn at_clause(cursor: &Cursor) -> bool {
    let next = cursor.word_at(1);
    let is_variable = [&CLAUSES, &FIELDS, &TESTS]
        .iter()
        .any(|words| words.has(next))
        || next == "else";
    cursor.word() == "where"
        || CLAUSES.has(cursor.word())
            && (matches!(cursor.tree_at(1), Some(TokenTree::Literal(_)))
                || !next.is_empty() && !is_variable)
}

fn at_dots(cursor: &Cursor) -> bool {
    matches!(cursor.symbol(), ".." | "..=" | "...")
}

/// Reads `start..end`. Inside parentheses nothing `follows`, and only there may the end be open.
fn bounds(cursor: &mut Cursor, follows: Option<Follows>) -> Checked<Keys> {
    let first = cursor.index;
    let start = if at_dots(cursor) {
        None
    } else {
        Some(operand::parse(cursor, "the range's first key")?)
    };
    let inclusive = cursor.eat("..=");
    if !inclusive && !cursor.eat("..") {
        let message =
            "a range is written `range start..end`, or `range start..=last` to include its end";
        return Err(cursor.report(
            if at_dots(cursor) {
                cursor.here()
            } else {
                cursor.since(first)
            },
            message,
        ));
    }
    if operand::starts(cursor) && !follows.is_some_and(|follows| follows(cursor)) {
        return Ok(Keys::Range {
            start,
            end: Some(operand::parse(cursor, "the range's end")?),
            inclusive,
        });
    }
    operand::expect(cursor);
    if inclusive {
        return Err(cursor.report(
            cursor.since(first),
            "`..=` needs a last key; for an open end, write `range (start..)`",
        ));
    }
    if follows.is_some() {
        let start = start.as_ref().map_or_else(String::new, Operand::text);
        let message = format!("an open end needs parentheses: `range ({start}..)`");
        return Err(cursor.report(cursor.since(first), message));
    }
    Ok(Keys::Range {
        start,
        end: None,
        inclusive,
    })
}
