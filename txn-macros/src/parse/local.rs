//! `for`, `when` and `match`, around ops or around a condition.

use proc_macro2::{Delimiter, Group, TokenStream};
use quote::quote;

use super::cursor::Cursor;
use super::mixups;
use super::operand::keep_precedence;
use super::words::CHOICES;
use crate::errors::{Checked, Place, Reported};
use crate::outline::Outline;
use crate::syntax::{Local, WhenArm};

/// Reads what a pair of braces holds.
type Inner<B> = fn(&mut Cursor) -> B;

/// Whether one of the three starts at the cursor.
pub(super) fn starts(cursor: &Cursor) -> bool {
    matches!(cursor.word(), "for" | "when" | "match")
}

/// Reads one, with `inner` for what its braces hold.
pub(super) fn parse<B>(cursor: &mut Cursor, inner: Inner<B>) -> Checked<Local<B>> {
    cursor.outline(Outline::open);
    let local = match cursor.word() {
        "for" => for_loop(cursor, inner),
        "when" => when(cursor, inner),
        _ => choice(cursor, inner),
    };
    cursor.outline(Outline::close);
    local
}

/// The first word of a construct, for its errors.
#[derive(Clone, Copy)]
struct Keyword {
    word: &'static str,
    at: Place,
}

impl Keyword {
    fn read(cursor: &mut Cursor, word: &'static str) -> Keyword {
        let at = cursor.step();
        Keyword { word, at }
    }

    fn misused(self, cursor: &Cursor) -> Reported {
        let usage = match self.word {
            "for" => "for item in items { … }",
            "when" => "when flag { … }` or `when let Some(x) = option { … }",
            _ => "match value { pattern => { … } }",
        };
        cursor.report(self.at, format!("`{}` is written `{usage}`", self.word))
    }

    /// Reads the braces after the head, which started at `head_start`.
    fn braces(self, cursor: &mut Cursor, head_start: usize) -> Checked<Group> {
        let head_at = cursor.since(head_start);
        let head_end = std::mem::replace(&mut cursor.index, head_start);
        let asks_the_server = mixups::asks_the_server(cursor, head_end);
        cursor.index = head_end;
        if asks_the_server {
            let instead = match self.word {
                "for" => "read the keys first, and loop over what came back",
                _ => "to let the server decide, write `{ if key exists => ops }`",
            };
            let message = format!(
                "`{}` is decided in Rust, which cannot see what is stored; {instead}",
                self.word
            );
            return Err(cursor.report(head_at, message));
        }
        cursor
            .eat_group(Delimiter::Brace)
            .filter(|_| head_end > head_start)
            .ok_or_else(|| self.misused(cursor))
    }
}

/// A cursor over the body of a construct, where the names that the construct binds are in scope.
fn scope<'a>(cursor: &Cursor<'a>, braces: &Group) -> Checked<Cursor<'a>> {
    let mut inside = cursor.nested(braces)?;
    inside.is_in_construct = true;
    Ok(inside)
}

fn for_loop<B>(cursor: &mut Cursor, inner: Inner<B>) -> Checked<Local<B>> {
    let keyword = Keyword::read(cursor, "for");
    let start = cursor.index;
    cursor.skip_to(&["in", ";", "=>"]);
    let pattern: TokenStream = cursor.trees_since(start).cloned().collect();
    if pattern.is_empty() || !cursor.eat("in") {
        return Err(keyword.misused(cursor));
    }
    let start = cursor.index;
    let items = head(cursor);
    cursor.outline(|outline| outline.enter(quote!(for #pattern in #items)));
    let braces = keyword.braces(cursor, start)?;
    let mut inside = scope(cursor, &braces)?;
    mixups::unfilled_placeholders(cursor, &items);
    Ok(Local::For {
        pattern,
        items,
        body: Box::new(inner(&mut inside)),
    })
}

/// Reads `when … { … }`, any `else when … { … }`, and any final `else { … }`.
fn when<B>(cursor: &mut Cursor, inner: Inner<B>) -> Checked<Local<B>> {
    let mut arms = Vec::new();
    loop {
        let keyword = Keyword::read(cursor, "when");
        let start = cursor.index;
        let test = head(cursor);
        cursor.outline(|outline| {
            let otherwise = (!arms.is_empty()).then(|| quote!(else));
            outline.enter(quote!(#otherwise if #test));
        });
        let braces = keyword.braces(cursor, start)?;
        arms.push(WhenArm {
            keyword: keyword.at,
            test: Some(test),
            body: inner(&mut scope(cursor, &braces)?),
        });
        if !at_own_else(cursor) {
            return Ok(Local::When(arms));
        }
        let keyword = cursor.step();
        cursor.expect(&CHOICES);
        if let Some(braces) = cursor.eat_group(Delimiter::Brace) {
            cursor.outline(|outline| outline.enter(quote!(else)));
            arms.push(WhenArm {
                keyword,
                test: None,
                body: inner(&mut scope(cursor, &braces)?),
            });
            return Ok(Local::When(arms));
        }
        if cursor.word() == "if" {
            cursor.report(
                cursor.here(),
                "a `when` goes on with `else when`, not `else if`",
            );
        } else if cursor.word() != "when" {
            let message =
                "the `else` of a `when` is written `else { … }` or `else when flag { … }`";
            return Err(cursor.report(keyword, message));
        }
    }
}

/// Whether an `else` that belongs to a `when` is next, and not one of the `if` around it.
fn at_own_else(cursor: &mut Cursor) -> bool {
    if cursor.word() != "else" || cursor.symbol_at(1) == "=>" {
        return false;
    }
    if cursor.word_at(1) != "if" {
        return true;
    }
    cursor.index += 1;
    let is_rust = at_rust_if(cursor);
    cursor.index -= 1;
    is_rust
}

/// Whether the `if` at the cursor is written as Rust's is: a Rust test and braces, with no `=>`.
pub(super) fn at_rust_if(cursor: &mut Cursor) -> bool {
    let start = cursor.index;
    cursor.step();
    head(cursor);
    let end = cursor.index;
    let has_braces = cursor.group_at(0, Delimiter::Brace).is_some();
    cursor.index = start + 1;
    let is_rust = has_braces && !mixups::asks_the_server(cursor, end);
    cursor.index = start;
    is_rust
}

fn choice<B>(cursor: &mut Cursor, inner: Inner<B>) -> Checked<Local<B>> {
    let keyword = Keyword::read(cursor, "match");
    let start = cursor.index;
    let subject = head(cursor);
    cursor.outline(|outline| outline.set_subject(subject.clone()));
    let braces = keyword.braces(cursor, start)?;
    let arms = arms(&mut scope(cursor, &braces)?, inner);
    Ok(Local::Match { subject, arms })
}

/// Reads a Rust expression, or `let` with one, up to the braces that are not its own.
fn head(cursor: &mut Cursor) -> TokenStream {
    let start = cursor.index;
    // Braces that an `if`, a `match` or the like inside the expression has yet to claim.
    let mut claimed = 0_usize;
    let mut wants_operand = true;
    while !cursor.is_empty() && !matches!(cursor.symbol(), ";" | "=>") {
        if cursor.group_at(0, Delimiter::Brace).is_some() {
            if claimed > 0 {
                claimed -= 1;
            } else if !wants_operand {
                break;
            }
        }
        match cursor.word() {
            "let" | "for" => {
                claimed += usize::from(cursor.word() == "for");
                cursor.skip_to(&["=", "in", ";", "=>"]);
                if matches!(cursor.symbol(), ";" | "=>") {
                    break;
                }
            }
            "else" if cursor.word_at(1) == "if" => {}
            "if" | "else" | "match" | "while" | "loop" | "unsafe" | "async" | "const" => {
                claimed += 1
            }
            _ => {}
        }
        wants_operand =
            !matches!(cursor.symbol(), "" | "?" | "." | ".." | ">" | ">>") || cursor.word() == "in";
        cursor.step();
    }
    keep_precedence(cursor.trees_since(start))
}

fn arms<B>(cursor: &mut Cursor, inner: Inner<B>) -> Vec<(TokenStream, B)> {
    let mut arms = Vec::new();
    while !cursor.is_empty() {
        let start = cursor.index;
        cursor.skip_to(&["if", "=>"]);
        let mut pattern: TokenStream = cursor.trees_since(start).cloned().collect();
        let guard = cursor.index;
        cursor.skip_to(&["=>"]);
        pattern.extend(keep_precedence(cursor.trees_since(guard)));
        cursor.outline(|outline| outline.enter(quote!(#pattern =>)));
        if let Some(braces) = cursor
            .group_at(2, Delimiter::Brace)
            .filter(|_| guard > start)
        {
            cursor.index += 3;
            arms.extend(
                cursor
                    .nested(&braces)
                    .map(|mut inside| (pattern, inner(&mut inside))),
            );
        } else {
            cursor.eat("=>");
            cursor.skip_to(&[","]);
            cursor.report(
                cursor.since(start),
                "a `match` arm is written `pattern => { … }`, with the braces",
            );
        }
        cursor.eat(",");
    }
    arms
}
