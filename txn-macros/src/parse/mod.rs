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
mod words;

use proc_macro2::TokenTree;

use crate::errors::Errors;
use crate::syntax::{Body, Cond, Dialect};
use cursor::Cursor;

/// Parses the input of `txn!`.
pub(crate) fn txn(
    tokens: impl Iterator<Item = TokenTree>,
    dialect: Dialect,
    errors: &Errors,
) -> Body {
    let mut cursor = Cursor::new(tokens, dialect, errors);
    if cursor.is_empty() {
        let message = "this transaction is empty; write ops (`put key = value`), or `if key absent => put key = value`";
        cursor.report(cursor.here(), message);
    }
    body::parse(&mut cursor)
}

/// Parses the input of `cond!`.
pub(crate) fn cond(
    tokens: impl Iterator<Item = TokenTree>,
    dialect: Dialect,
    errors: &Errors,
) -> Cond {
    let mut cursor = Cursor::new(tokens, dialect, errors);
    if cursor.word() == "if" {
        cursor.report(
            cursor.here(),
            "`cond!` takes just the condition; remove this `if`",
        );
        cursor.step();
    }
    cond::whole(&mut cursor)
}
