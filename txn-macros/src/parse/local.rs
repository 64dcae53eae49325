//! `for`, `when` and `match`, around ops or around a condition.

use proc_macro2::{Delimiter, TokenStream};

use super::cursor::Cursor;
use super::mixups;
use super::operand::keep_precedence;
use crate::errors::Checked;
use crate::syntax::Local;

/// Whether one of the three starts at the cursor.
pub(super) fn starts(cursor: &Cursor) -> bool {
    matches!(cursor.word(), "for" | "when" | "match")
}

/// Reads one, with `inner` for what its braces hold.
pub(super) fn parse<B>(cursor: &mut Cursor, inner: fn(&mut Cursor) -> B) -> Checked<Local<B>> {
    let word = cursor.word().to_owned();
    let keyword = cursor.step();
    let usage = match word.as_str() {
        "for" => "for item in items { … }",
        "when" => "when flag { … }` or `when let Some(x) = option { … }",
        _ => "match value { pattern => { … } }",
    };
    let misused =
        |cursor: &Cursor| cursor.report(keyword, format!("`{word}` is written `{usage}`"));
    let start = cursor.index;
    let mut pattern = TokenStream::new();
    if word == "for" {
        cursor.skip_to(&["in", ";", "=>"]);
        pattern = cursor.trees_since(start).cloned().collect();
        if pattern.is_empty() || !cursor.eat("in") {
            return Err(misused(cursor));
        }
    }
    let head_start = cursor.index;
    let head = head(cursor);
    let (head_at, head_end) = (
        cursor.since(head_start),
        std::mem::replace(&mut cursor.index, head_start),
    );
    let asks_the_server = mixups::asks_the_server(cursor, head_end);
    cursor.index = head_end;
    if asks_the_server {
        let instead = match word.as_str() {
            "for" => "read the keys first, and loop over what came back",
            _ => "to let the server decide, write `{ if key exists => ops }`",
        };
        let message =
            format!("`{word}` is decided in Rust, which cannot see what is stored; {instead}");
        return Err(cursor.report(head_at, message));
    }
    let Some(braces) = cursor
        .eat_group(Delimiter::Brace)
        .filter(|_| !head.is_empty())
    else {
        return Err(misused(cursor));
    };
    let mut inside = cursor.nested(&braces)?;
    match word.as_str() {
        "for" => {
            mixups::unfilled_placeholders(cursor, &head);
            Ok(Local::For {
                pattern,
                items: head,
                body: Box::new(inner(&mut inside)),
            })
        }
        "when"
            if cursor.word() == "else"
                && cursor.symbol_at(1) != "=>"
                && cursor.word_at(1) != "if" =>
        {
            let at = cursor.step();
            Err(cursor.report(
                at,
                "`when` has no `else`; write `match flag { true => { … }, false => { … } }`",
            ))
        }
        "when" => Ok(Local::When {
            keyword,
            test: head,
            body: Box::new(inner(&mut inside)),
        }),
        _ => Ok(Local::Match {
            subject: head,
            arms: arms(&mut inside, inner),
        }),
    }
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

fn arms<B>(cursor: &mut Cursor, inner: fn(&mut Cursor) -> B) -> Vec<(TokenStream, B)> {
    let mut arms = Vec::new();
    while !cursor.is_empty() {
        let start = cursor.index;
        cursor.skip_to(&["if", "=>"]);
        let mut pattern: TokenStream = cursor.trees_since(start).cloned().collect();
        let guard = cursor.index;
        cursor.skip_to(&["=>"]);
        pattern.extend(keep_precedence(cursor.trees_since(guard)));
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
