//! Tokens to syntax tree.
//!
//! A piece that cannot be read is reported and left out, and parsing resumes at the next `,`, `;`,
//! `&&`, `||` or `=>`. The tree is therefore always fit for the checks, though not for expansion.

mod access;
mod body;
mod compare;
mod cond;
mod cursor;
mod literal;
mod local;
mod mixups;
mod operand;
mod target;
pub(crate) mod words;

pub(crate) use cursor::Cursor;

use crate::syntax::{Body, Cond};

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
