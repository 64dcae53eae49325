//! Tokens to syntax tree.
//!
//! A piece that cannot be read is reported and left out, and parsing resumes at the next `,`, `;`,
//! `&&`, `||` or `=>`. The tree is therefore always fit for the checks, though not for expansion.

mod access;
mod body;
mod compare;
mod cond;
mod cursor;
pub(crate) mod literal;
mod local;
mod mixups;
mod operand;
mod target;
pub(crate) mod words;

pub(crate) use cursor::Cursor;

use crate::errors::Checked;
use crate::syntax::{Body, Cond, Form, Operand};

/// Parses the input of `txn!`.
pub(crate) fn txn(mut cursor: Cursor) -> Body {
    if cursor.is_empty() {
        let message = "this transaction is empty; write ops (`put key = value`), or `if key absent => put key = value`";
        cursor.report(cursor.here(), message);
    }
    body::parse(&mut cursor)
}

/// Parses the input of `cond!`.
pub(crate) fn cond(mut cursor: Cursor) -> Cond {
    if cursor.word() == "if" {
        cursor.report(
            cursor.here(),
            "`cond!` takes just the condition; remove this `if`",
        );
        cursor.step();
    }
    cond::whole(&mut cursor)
}

/// Parses the input of `key!`.
pub(crate) fn key(mut cursor: Cursor) -> Checked<Operand> {
    const EXAMPLE: &str = "`key!(\"/row/{id}\")`";
    if cursor.is_empty() || cursor.symbol_at(1) == "," && cursor.tree_at(2).is_some() {
        return cursor.fail(format!(
            "`key!` takes one string and no arguments; name each variable in its placeholder: {EXAMPLE}"
        ));
    }
    let string = operand::parse(&mut cursor, "a string")?;
    cursor.eat(",");
    let message = match &string.form {
        Form::Str(text) if text.is_empty() => {
            format!("a key cannot be empty; give it a name, as in {EXAMPLE}")
        }
        Form::Str(_) | Form::Template(_) if cursor.is_empty() => return Ok(string),
        _ => format!(
            "`key!` takes one string literal, as in {EXAMPLE}; a `String` or bytes are a key as they are"
        ),
    };
    Err(cursor.report(string.at, message))
}
