//! A transaction's structure: `if`, `else`, and lists of ops.

use proc_macro2::Delimiter;

use super::cursor::Cursor;
use super::words::{CLAUSES, OPS};
use super::{access, compare, cond, local, operand};
use crate::errors::Checked;
use crate::syntax::{Body, If, Op, OpKind, Verb};

/// Each `else if` nests one level, and a reply with more than 48 nested levels cannot be decoded.
const MAX_ELSE_IFS: usize = 48;

/// Reads a body that fills its group. An empty group is an empty list.
pub(super) fn parse(cursor: &mut Cursor) -> Body {
    if cursor.word() == "if" {
        return conditional(cursor);
    }
    if cursor.is_empty() {
        cursor.expect(&OPS);
        return Body::Ops(Vec::new());
    }
    let ops = if cursor.word() == "else" {
        Vec::new()
    } else {
        list(cursor)
    };
    if cursor.word() == "else" {
        cursor.report(
            cursor.here(),
            "this `else` has no `if`; write `if condition => ops; else => ops`",
        );
    }
    Body::Ops(ops)
}

fn conditional(cursor: &mut Cursor) -> Body {
    let mut arms = Vec::new();
    let mut last = Vec::new();
    while cursor.word() == "if" {
        if arms.len() > MAX_ELSE_IFS {
            let message = format!(
                "more than {MAX_ELSE_IFS} `else if` arms; read the keys, and choose with `match` in Rust"
            );
            cursor.report(cursor.here(), message);
            break;
        }
        cursor.step();
        let cond = cond::parse(cursor);
        // Only the first `if` may be a pure test, with no ops.
        let closed =
            cursor.symbol() == ";" && (cursor.tree_at(1).is_none() || cursor.word_at(1) == "else");
        let bare = arms.is_empty() && (cursor.is_empty() || closed && cursor.eat(";"));
        arms.push((
            cond,
            if bare {
                Vec::new()
            } else {
                arm(cursor, "the condition")
            },
        ));
        if !cursor.eat("else") {
            break;
        }
        if cursor.word() != "if" {
            last = arm(cursor, "`else`");
            if cursor.word() == "else" {
                cursor.report(
                    cursor.here(),
                    "no arm can follow `else => …`; move this one before it, as `else if condition => …`",
                );
            }
            break;
        }
    }
    arms.into_iter()
        .rfold(Body::Ops(last), |otherwise, (cond, then)| {
            Body::If(Box::new(If {
                cond,
                then,
                otherwise,
            }))
        })
}

/// Reads `=> ops`, and the `;` after them.
fn arm(cursor: &mut Cursor, after: &str) -> Vec<Op> {
    if !cursor.eat("=>") {
        cursor.report(
            cursor.here(),
            format!("expected `=>` and a list of ops after {after}"),
        );
        let _ = cursor.eat("then") || cursor.eat("->");
        if !compare::at_op(cursor, 0) {
            cursor.skip_to(&["else"]);
            return Vec::new();
        }
        // Rust's own `if c { … } else { … }` is one mistake, not three.
        if cursor.group_at(0, Delimiter::Brace).is_some() && cursor.word_at(1) == "else" {
            cursor.skip_to(&[";"]);
            cursor.eat(";");
            return Vec::new();
        }
    }
    list(cursor)
}

/// Reads ops up to `else` or the end, and the `;` that closes them.
fn list(cursor: &mut Cursor) -> Vec<Op> {
    let mut ops = Vec::new();
    let is_unit = cursor
        .group_at(0, Delimiter::Parenthesis)
        .is_some_and(|group| group.stream().is_empty());
    if is_unit
        && (cursor.tree_at(1).is_none()
            || cursor.symbol_at(1) == ";"
            || cursor.word_at(1) == "else")
    {
        cursor.step();
        if end_arm(cursor) {
            return ops;
        }
    }
    loop {
        let read = op(cursor).and_then(|op| {
            if at_op_end(cursor) {
                Ok(op)
            } else {
                cursor.fail("expected `,` before the next op")
            }
        });
        match read {
            Ok(op) => ops.push(op),
            Err(_) => skip_op(cursor),
        }
        let more = if cursor.eat(",") {
            if at_arm_end(cursor) {
                cursor.expect(&OPS);
            }
            !at_arm_end(cursor)
        } else {
            OPS.has(cursor.word())
        };
        if !more && end_arm(cursor) {
            return ops;
        }
    }
}

fn at_arm_end(cursor: &Cursor) -> bool {
    cursor.is_empty() || cursor.symbol() == ";" || cursor.word() == "else"
}

fn at_op_end(cursor: &Cursor) -> bool {
    at_arm_end(cursor) || cursor.symbol() == ","
}

/// Steps to the end of an op that could not be read.
fn skip_op(cursor: &mut Cursor) {
    loop {
        cursor.skip_to(&[",", ";", "else"]);
        if cursor.word() != "else" {
            return;
        }
        // Only the `else` that starts the next arm has `=>` or a condition after it.
        cursor.step();
        let starts_arm =
            cursor.symbol() == "=>" || cursor.word() == "if" && !local::at_rust_if(cursor);
        if starts_arm {
            cursor.index -= 1;
            return;
        }
    }
}

/// Reads the `;` at the end of an arm. False if more ops follow, which is reported.
fn end_arm(cursor: &mut Cursor) -> bool {
    if cursor.word() == "else" {
        cursor.report(cursor.here(), "end the arm with `;` before `else`");
    }
    let at = cursor.here();
    while cursor.eat(";") {}
    if at_arm_end(cursor) {
        return true;
    }
    if cursor.word() == "if" {
        let message = "a transaction has one `if`; write `else if`, or put each `if` in braces: `{ if … }, { if … }`";
        cursor.report(cursor.here(), message);
        cursor.skip_to(&[]);
        return true;
    }
    cursor.report(
        at,
        "ops are separated by `,`; a `;` ends the arm, and only `else` can follow it",
    );
    false
}

fn op(cursor: &mut Cursor) -> Checked<Op> {
    let head = cursor.here();
    cursor.expect(&OPS);
    if cursor.word() == "if" {
        return misplaced_if(cursor);
    }
    let kind = match cursor.word() {
        "put" => access::parse(cursor, Verb::Put)?,
        "delete" => access::parse(cursor, Verb::Delete)?,
        "get" => access::parse(cursor, Verb::Get)?,
        "keys" => access::parse(cursor, Verb::Keys)?,
        "count" => access::parse(cursor, Verb::Count)?,
        "revision" => {
            cursor.step();
            if !at_op_end(cursor) && !OPS.has(cursor.word()) {
                return cursor.fail("`revision` is the whole store's, and takes no operand; a key's is in the entry from `get key`");
            }
            OpKind::Revision
        }
        "run" => {
            cursor.step();
            OpKind::Run(operand::parse(cursor, "a `Txn` to splice in, after `run`")?)
        }
        "let" => return misplaced_let(cursor),
        _ if local::starts(cursor) => OpKind::Local(local::parse(cursor, parse)?),
        _ => match cursor.eat_group(Delimiter::Brace) {
            Some(braces) => OpKind::Block(parse(&mut cursor.nested(&braces)?)),
            None => return not_an_op(cursor),
        },
    };
    Ok(Op { kind, head })
}

fn misplaced_if(cursor: &mut Cursor) -> Checked<Op> {
    if local::at_rust_if(cursor) {
        return cursor.fail(
            "`if` asks the server; for a choice that Rust makes, write `when`: `when flag { … } else { … }`",
        );
    }
    let reported = cursor.fail("an `if` among ops goes in braces: `{ if condition => ops }`");
    cursor.skip_to(&[";"]);
    reported
}

fn misplaced_let(cursor: &mut Cursor) -> Checked<Op> {
    let reported = cursor.fail(if cursor.is_in_construct {
        "a transaction holds only ops, so there is no `let` here\n\
         to name a value, write `match value { name => { ops } }`\n\
         in a `for`, you can also work it out in the iterator: `for (item, name) in items.map(…)`"
    } else {
        "a transaction holds only ops; move this `let` before it"
    });
    cursor.skip_to(&[]);
    reported
}

fn not_an_op(cursor: &mut Cursor) -> Checked<Op> {
    let (at, start, word) = (cursor.here(), cursor.index, cursor.word().to_owned());
    if at_op_end(cursor) {
        return cursor
            .fail("expected an op, such as `put key = value`; an arm that does nothing is `()`");
    }
    cursor.skip_to(&["=>", ",", ";", "else"]);
    let message = if cursor.symbol() == "=>" {
        let message = format!(
            "a condition starts with `if`: `if {} => …`",
            cursor.text_since(start)
        );
        // Any `else` belongs to this mistake.
        cursor.skip_to(&[]);
        message
    } else if CLAUSES.has(&word) && cursor.index > start + 1 {
        if cursor.is_in_construct {
            access::optional_clause(&word)
        } else {
            format!("`{word}` starts a clause, which follows its op with no `,` between them")
        }
    } else if word.is_empty() {
        format!("expected an op: {}", OPS.list(cursor.dialect))
    } else if cursor.index == start + 1 && OPS.nearest(&word, cursor.dialect).is_none() {
        format!(
            "unknown op `{word}`; to splice in another transaction, write `run {word}`\n\
             if it is a key, it needs an op of its own, as in `delete {word}`"
        )
    } else {
        OPS.unknown("op", &word, cursor.dialect)
    };
    Err(cursor.report(at, message))
}
