//! The language's own syntax, written where the tokens are plain Rust.

use proc_macro2::{Delimiter, Ident, TokenStream};
use syn::{Block, Expr, ExprLit, Lit, Stmt};

use super::cursor::Cursor;
use super::literal;
use super::words::{FIELDS, TESTS};
use crate::syntax::Form;

/// Whether `word` is one of Rust's that a variable can follow, such as `in` or `mut`.
fn comes_before_a_name(word: &str) -> bool {
    !matches!(word, "" | "self" | "await") && syn::parse_str::<Ident>(word).is_err()
}

/// Whether the tokens from the cursor up to `end` hold a compare or a span. Those put a word of
/// ours straight beside an operand, which no Rust expression does.
pub(super) fn asks_the_server(cursor: &Cursor, end: usize) -> bool {
    let is_operand = |at: usize| {
        cursor.symbol_at(at).is_empty()
            && cursor.group_at(at, Delimiter::Brace).is_none()
            && !comes_before_a_name(cursor.word_at(at))
    };
    let is_call = |at: usize| {
        [Delimiter::Parenthesis, Delimiter::Bracket]
            .iter()
            .any(|&kind| cursor.group_at(at, kind).is_some())
    };
    (1..end.saturating_sub(cursor.index)).any(|at| {
        let is_test = TESTS.has(cursor.word_at(at)) || FIELDS.has(cursor.word_at(at));
        let is_span = matches!(cursor.word_at(at - 1), "prefix" | "range");
        is_test && is_operand(at - 1) || is_span && is_operand(at) && !is_call(at)
    })
}

/// Reports each string with a placeholder that `tokens` borrow, list or choose among. Only a whole
/// operand is filled in, so a guard would test a key with braces in its name. A string that is
/// passed to a function may be that function's own template, and is left alone.
pub(super) fn unfilled_placeholders(cursor: &Cursor, tokens: &TokenStream) {
    if let Ok(expression) = syn::parse2(tokens.clone()) {
        visit(cursor, &expression, false);
    }
}

fn visit(cursor: &Cursor, expression: &Expr, is_part: bool) {
    let part = |part: &Expr| visit(cursor, part, true);
    let tail = |block: &Block, is_part| {
        if let Some(Stmt::Expr(last, None)) = block.stmts.last() {
            visit(cursor, last, is_part);
        }
    };
    match expression {
        Expr::Lit(ExprLit {
            lit: Lit::Str(string),
            ..
        }) if is_part => {
            if let Ok(Form::Template(template)) = literal::form(&string.token(), false) {
                let message = format!(
                    "placeholders are filled in only when the string is the whole operand\n\
                     to fill them in here, write `key!({})` for a key, or `{}` for a value\n\
                     to keep the braces, use a raw string: `r#\"{}\"#`",
                    template.literal,
                    template.as_format_call(),
                    string.value()
                );
                cursor.report(string.span().into(), message);
            }
        }
        Expr::Group(group) => visit(cursor, &group.expr, is_part),
        Expr::Paren(parentheses) => visit(cursor, &parentheses.expr, is_part),
        Expr::Block(block) => tail(&block.block, is_part),
        Expr::MethodCall(call) => visit(cursor, &call.receiver, false),
        Expr::Reference(reference) => part(&reference.expr),
        Expr::Array(array) => array.elems.iter().for_each(part),
        Expr::Tuple(tuple) => tuple.elems.iter().for_each(part),
        Expr::Match(choice) => choice.arms.iter().for_each(|arm| part(&arm.body)),
        Expr::If(choice) => {
            tail(&choice.then_branch, true);
            choice
                .else_branch
                .iter()
                .for_each(|(_, otherwise)| part(otherwise));
        }
        Expr::Macro(call) if call.mac.path.is_ident("vec") => {
            let elements = &call.mac.tokens;
            unfilled_placeholders(cursor, &quote::quote!([#elements]));
        }
        _ => {}
    }
}
