//! Finds where an operand ends.
//!
//! `syn::Expr` would read on through `=`, `as` and `&&`, and would lose half-typed input that an
//! editor wants to complete. So this only scans, and leaves the verdict on the tokens to rustc.

use std::fmt::Display;

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use syn::Expr;

use super::cursor::Cursor;
use super::{literal, mixups};
use crate::errors::{Checked, Place};
use crate::syntax::{Form, Operand};

/// Words that start an expression that has no clear end.
const OPEN_ENDED: [&str; 9] = [
    "if", "match", "loop", "while", "for", "move", "return", "break", "let",
];

/// The extent of an operand, before it is turned into one.
pub(super) struct Scanned {
    start: usize,
    binary: bool,
    /// Its number in the outline.
    number: usize,
    /// The last `&` or `|` between two values, which may be a mistyped `&&` or `||`.
    pub bitwise: Option<(&'static str, Place)>,
}

/// Reads an operand. `wanted` completes the sentence "expected …".
pub(super) fn parse(cursor: &mut Cursor, wanted: impl Display) -> Checked<Operand> {
    let scanned = scan(cursor, wanted)?;
    finish(cursor, &scanned)
}

/// Notes, for an editor, that an operand could be typed here.
pub(super) fn expect(cursor: &Cursor) {
    cursor.outline(|outline| outline.add_operand(TokenStream::new()));
}

/// Steps over an operand.
pub(super) fn scan(cursor: &mut Cursor, wanted: impl Display) -> Checked<Scanned> {
    let mut scanned = Scanned {
        start: cursor.index,
        binary: false,
        number: 0,
        bitwise: None,
    };
    let found = step_over(cursor, &mut scanned, &wanted);
    let tokens = || keep_precedence(cursor.trees_since(scanned.start));
    scanned.number = cursor
        .outline(|outline| outline.add_operand(tokens()))
        .unwrap_or(0);
    found.map(|()| scanned)
}

fn step_over(cursor: &mut Cursor, scanned: &mut Scanned, wanted: &dyn Display) -> Checked<()> {
    loop {
        while matches!(cursor.symbol(), "-" | "!" | "*" | "&") || cursor.word() == "mut" {
            cursor.step();
        }
        if OPEN_ENDED.contains(&cursor.word()) {
            return cursor.fail(format!(
                "put this `{}` expression in braces, so that its end is clear",
                cursor.word()
            ));
        }
        if cursor.symbol() == "|" {
            return cursor.fail("put a closure in parentheses, so that its end is clear");
        }
        primary(cursor);
        if cursor.index == scanned.start {
            return cursor.fail(format!("expected {wanted}"));
        }
        if let Err(dot) = postfix(cursor) {
            let message = format!(
                "`{}.` is unfinished; write a field or a method after the `.`, or remove it",
                cursor
                    .text_since(scanned.start)
                    .trim_end_matches([' ', '.'])
            );
            return Err(cursor.report(dot, message));
        }
        match cursor.symbol() {
            symbol @ ("&" | "|") => scanned.bitwise = Some((symbol, cursor.here())),
            "+" | "-" | "*" | "/" | "%" | "^" | "<<" | ">>" => {}
            _ => return Ok(()),
        }
        scanned.binary = true;
        cursor.step();
    }
}

/// Makes an operand of what was just scanned.
pub(super) fn finish(cursor: &Cursor, scanned: &Scanned) -> Checked<Operand> {
    let at = cursor.since(scanned.start);
    let mut trees: Vec<TokenTree> = cursor.trees_since(scanned.start).cloned().collect();
    let mut fragment = trees.clone();
    while let [TokenTree::Group(group)] = fragment.as_slice()
        && group.delimiter() == Delimiter::None
    {
        fragment = group.stream().into_iter().collect();
    }
    let form = match fragment.as_slice() {
        [TokenTree::Literal(literal)] => {
            trees = vec![literal.clone().into()];
            literal::form(literal, false).map_err(|message| cursor.report(at, message))?
        }
        [TokenTree::Punct(minus), TokenTree::Literal(literal)] if minus.as_char() == '-' => {
            literal::form(literal, true).map_err(|message| cursor.report(at, message))?
        }
        [TokenTree::Ident(ident)] => match ident.to_string().as_str() {
            "None" => Form::None,
            "true" | "false" => Form::Bool,
            _ => Form::Variable(ident.clone()),
        },
        _ if scanned.binary => Form::Binary,
        _ => Form::Other,
    };
    let tokens = keep_precedence(trees.iter());
    if matches!(form, Form::Other) {
        mixups::unfilled_placeholders(cursor, &tokens);
    }
    Ok(Operand {
        tokens,
        form,
        at,
        number: scanned.number,
    })
}

/// Whether an operand could start at the cursor.
pub(super) fn starts(cursor: &Cursor) -> bool {
    !cursor.is_empty()
        && matches!(
            cursor.symbol(),
            "" | "-" | "!" | "*" | "&" | "<" | "<<" | "::"
        )
        && !matches!(cursor.word(), "else" | "as")
}

/// Whether a path may start here with `<`, as in `<T as U>::K`.
fn qualified_path(cursor: &mut Cursor) -> bool {
    let start = cursor.index;
    cursor.skip_generics();
    let found = cursor.symbol() == "::";
    if !found {
        cursor.index = start;
    }
    found
}

/// Steps over a literal, a group, a block, or a path with any macro call or struct literal.
fn primary(cursor: &mut Cursor) {
    if !starts(cursor) {
        return;
    }
    match cursor.symbol() {
        "<" | "<<" if !qualified_path(cursor) => return,
        "<" | "<<" | "::" => {}
        _ if matches!(cursor.word(), "unsafe" | "async" | "const") => {
            cursor.step();
            cursor.eat("move");
            cursor.eat_group(Delimiter::Brace);
            return;
        }
        _ => {
            let path = !cursor.word().is_empty() || cursor.group_at(0, Delimiter::None).is_some();
            cursor.step();
            if !path {
                return;
            }
        }
    }
    path_tail(cursor);
    if cursor.symbol() == "!" && matches!(cursor.tree_at(1), Some(TokenTree::Group(_))) {
        cursor.index += 2;
    } else if cursor
        .group_at(0, Delimiter::Brace)
        .is_some_and(|group| holds_fields(&cursor.inside(&group)))
    {
        cursor.step();
    }
}

/// Steps over `::name` and `::<…>`, as often as they come.
fn path_tail(cursor: &mut Cursor) {
    while cursor.eat("::") {
        if cursor.symbol().starts_with('<') {
            cursor.skip_generics();
        } else if !cursor.word().is_empty() {
            cursor.step();
        }
    }
}

/// Tells a struct literal's braces from those of `if ready { put … }`, where `=>` was meant.
fn holds_fields(inside: &Cursor) -> bool {
    inside.tree_at(1).is_none()
        || matches!(inside.symbol(), ".." | "#")
        || matches!(inside.symbol_at(1), ":" | ",")
}

/// Steps over calls, indexing, fields, methods, `.await` and `?`. The error is the place of a `.`
/// that has nothing after it.
fn postfix(cursor: &mut Cursor) -> Result<(), Place> {
    loop {
        if cursor.symbol() == "." {
            let dot = cursor.step();
            if cursor.is_empty()
                || !cursor.symbol().is_empty()
                || matches!(cursor.word(), "as" | "else" | "where")
            {
                return Err(dot);
            }
            cursor.step();
            path_tail(cursor);
        } else if !cursor.eat("?")
            && cursor.eat_group(Delimiter::Parenthesis).is_none()
            && cursor.eat_group(Delimiter::Bracket).is_none()
        {
            return Ok(());
        }
    }
}

/// Steps over a type.
pub(super) fn skip_type(cursor: &mut Cursor) {
    while matches!(cursor.symbol(), "&" | "'") {
        if cursor.symbol() == "'" {
            cursor.step();
        }
        cursor.step();
    }
    if !cursor.is_empty() && cursor.symbol().is_empty() {
        cursor.step();
    }
    loop {
        if cursor.symbol().starts_with('<') {
            cursor.skip_generics();
        } else if cursor.symbol() == "::" {
            path_tail(cursor);
        } else if cursor.symbol() == "!" && matches!(cursor.tree_at(1), Some(TokenTree::Group(_))) {
            cursor.index += 2;
        } else {
            return;
        }
    }
}

/// Collects Rust tokens, with parentheses around each `macro_rules!` fragment that needs them.
///
/// rustc forgets the invisible group around a fragment that a macro re-emits, so `$n * 2` with
/// `1 + 2` would come to 5.
pub(super) fn keep_precedence<'t>(trees: impl Iterator<Item = &'t TokenTree>) -> TokenStream {
    let protect = |tree: &TokenTree| match tree {
        TokenTree::Group(group)
            if group.delimiter() == Delimiter::None && is_loose(group.stream()) =>
        {
            let mut parentheses = Group::new(Delimiter::Parenthesis, group.stream());
            parentheses.set_span(Span::mixed_site().located_at(group.span()));
            parentheses.into()
        }
        _ => tree.clone(),
    };
    trees.map(protect).collect()
}

/// Whether `tokens` are an expression that an operator beside it could split.
fn is_loose(tokens: TokenStream) -> bool {
    let mut parsed = syn::parse2(tokens);
    while let Ok(Expr::Group(group)) = parsed {
        parsed = Ok(*group.expr);
    }
    match parsed {
        Ok(Expr::Lit(literal)) => quote::ToTokens::to_token_stream(&literal)
            .to_string()
            .starts_with('-'),
        Ok(Expr::Path(_) | Expr::Paren(_) | Expr::Block(_) | Expr::Macro(_)) | Err(_) => false,
        Ok(_) => true,
    }
}
