//! A position in one group's tokens.

use proc_macro2::{Delimiter, Group, Spacing, Span, TokenStream, TokenTree};

use super::words::Vocabulary;
use crate::errors::{Checked, Errors, Place, Reported};
use crate::outline::{Mark, Outline};
use crate::syntax::Dialect;

/// How deep braces, parentheses and `!` may nest.
const MAX_NESTING: usize = 32;

/// Rust's operators of several characters, longest first.
const COMPOUND: [&str; 23] = [
    "..=", "...", "<<=", ">>=", "==", "!=", "<=", ">=", "=>", "&&", "||", "..", "::", "<<", ">>",
    "->", "+=", "-=", "*=", "/=", "%=", "&=", "|=",
];

/// The characters that can be punctuation, from which an operator of one character is sliced.
const SINGLE: &str = "=<>!~+-*/%^&|@.,;:#$?'";

/// A token, with its text read once: each look at the compiler's own tokens is a call into it.
struct Token {
    tree: TokenTree,
    /// An identifier's name, else empty.
    word: String,
    /// The longest operator that starts here, else empty.
    symbol: &'static str,
}

/// Reads the tokens of one group, and reports mistakes in them.
pub(crate) struct Cursor<'a> {
    tokens: Vec<Token>,
    /// The index of the next token. Setting it back undoes a look ahead.
    pub index: usize,
    /// Where to point when the group is empty.
    enclosing: Span,
    depth: usize,
    pub dialect: Dialect,
    /// Whether this is inside a `for`, `when` or `match`, which may have bound names.
    pub is_in_construct: bool,
    errors: &'a Errors,
    /// Only an editor needs one.
    outline: Option<&'a Outline>,
}

impl<'a> Cursor<'a> {
    /// A cursor over a whole macro call.
    pub(crate) fn new(
        trees: impl Iterator<Item = TokenTree>,
        dialect: Dialect,
        errors: &'a Errors,
        outline: Option<&'a Outline>,
    ) -> Self {
        Cursor {
            tokens: read(trees),
            index: 0,
            enclosing: Span::call_site(),
            depth: 0,
            dialect,
            is_in_construct: false,
            errors,
            outline,
        }
    }

    /// A cursor over the inside of `group`, which is no deeper than this one.
    pub(super) fn inside(&self, group: &Group) -> Cursor<'a> {
        Cursor {
            tokens: read(group.stream().into_iter()),
            index: 0,
            enclosing: group.span(),
            ..*self
        }
    }

    /// A cursor over the inside of `group`, one level of nesting down.
    pub(super) fn nested(&self, group: &Group) -> Checked<Cursor<'a>> {
        if self.depth == MAX_NESTING {
            let message = format!(
                "nested more than {MAX_NESTING} levels deep; build the inner part as a `txn!` or `cond!` of its own"
            );
            return Err(self.report(group.span_open().into(), message));
        }
        Ok(Cursor {
            depth: self.depth + 1,
            ..self.inside(group)
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.index >= self.tokens.len()
    }

    /// The token `ahead` places after the next one.
    pub(super) fn tree_at(&self, ahead: usize) -> Option<&TokenTree> {
        self.tokens.get(self.index + ahead).map(|token| &token.tree)
    }

    /// The identifier `ahead` places on, or `""`.
    pub(super) fn word_at(&self, ahead: usize) -> &str {
        self.tokens
            .get(self.index + ahead)
            .map_or("", |token| &token.word)
    }

    /// The identifier `back` places before the next token, or `""`.
    pub(super) fn word_before(&self, back: usize) -> &str {
        let token = self
            .index
            .checked_sub(back)
            .and_then(|index| self.tokens.get(index));
        token.map_or("", |token| &token.word)
    }

    /// The operator that starts `ahead` places on, or `""`.
    pub(super) fn symbol_at(&self, ahead: usize) -> &'static str {
        self.tokens
            .get(self.index + ahead)
            .map_or("", |token| token.symbol)
    }

    pub(super) fn word(&self) -> &str {
        self.word_at(0)
    }

    pub(super) fn symbol(&self) -> &'static str {
        self.symbol_at(0)
    }

    /// The group `ahead` places on, if it has this delimiter.
    pub(super) fn group_at(&self, ahead: usize, delimiter: Delimiter) -> Option<Group> {
        match self.tree_at(ahead) {
            Some(TokenTree::Group(group)) if group.delimiter() == delimiter => Some(group.clone()),
            _ => None,
        }
    }

    /// The next token's width: an operator counts one for each character.
    fn width(&self) -> usize {
        self.symbol().len().max(1)
    }

    /// Steps over one token or one whole operator, and says where it was.
    pub(super) fn step(&mut self) -> Place {
        let at = self.here();
        self.index = (self.index + self.width()).min(self.tokens.len());
        at
    }

    /// Steps over `text` if it is the next word or operator.
    pub(super) fn eat(&mut self, text: &str) -> bool {
        let found = self.word() == text || self.symbol() == text;
        if found {
            self.index += self.width();
        }
        found
    }

    /// Steps over the next token if it is a group with this delimiter.
    pub(super) fn eat_group(&mut self, delimiter: Delimiter) -> Option<Group> {
        let group = self.group_at(0, delimiter)?;
        self.index += 1;
        Some(group)
    }

    /// Steps over `<…>`, or as far as it goes.
    pub(super) fn skip_generics(&mut self) {
        let mut open = 0_usize;
        while !self.is_empty() && !matches!(self.symbol(), ";" | "=>") {
            match self.symbol().as_bytes() {
                b"->" => self.index += 1,
                [b'<', ..] => open += 1,
                [b'>', ..] => open = open.saturating_sub(1),
                _ => {}
            }
            self.index += 1;
            if open == 0 {
                return;
            }
        }
    }

    /// Resumes after a mistake: steps up to the first of these words or operators.
    pub(super) fn skip_to(&mut self, stops: &[&str]) {
        while !self.is_empty() && !stops.contains(&self.symbol()) && !stops.contains(&self.word()) {
            // The commas between generic arguments separate nothing.
            let turbofish = self.symbol() == "::";
            let type_name = self.word().starts_with(char::is_uppercase)
                && (self.word_at(2).starts_with(char::is_alphabetic)
                    && matches!(self.symbol_at(3), "," | "<" | "::"));
            self.step();
            if (turbofish || type_name) && self.symbol() == "<" {
                self.skip_generics();
            }
        }
    }

    fn span(&self, index: usize) -> Span {
        self.tokens
            .get(index)
            .or(self.tokens.last())
            .map_or(self.enclosing, |token| token.tree.span())
    }

    /// The next token or operator, or the last token if none is left.
    pub(super) fn here(&self) -> Place {
        Place {
            start: self.span(self.index),
            end: self.span(self.index + self.width() - 1),
        }
    }

    /// The tokens from `start` up to the cursor.
    pub(super) fn since(&self, start: usize) -> Place {
        Place {
            start: self.span(start),
            end: self.span(self.index.saturating_sub(1).max(start)),
        }
    }

    /// The trees from `start` up to the cursor.
    pub(super) fn trees_since(&self, start: usize) -> impl Iterator<Item = &TokenTree> {
        self.tokens
            .iter()
            .take(self.index)
            .skip(start)
            .map(|token| &token.tree)
    }

    /// The tokens from `start` up to the cursor, as a message quotes them.
    pub(super) fn text_since(&self, start: usize) -> String {
        crate::syntax::quoted(&self.trees_since(start).cloned().collect::<TokenStream>())
    }

    /// Adds to the outline, if one is being kept.
    pub(super) fn outline<T>(&self, add: impl FnOnce(&Outline) -> T) -> Option<T> {
        self.outline.map(add)
    }

    /// Notes, for an editor, that one of these words can come next.
    pub(super) fn expect(&self, words: &'static Vocabulary) {
        if let Some(outline) = self.outline {
            let written = match self.tree_at(0) {
                Some(TokenTree::Ident(ident)) => Some(ident.clone()),
                _ => None,
            };
            outline.add(Mark::Word(words, written));
        }
    }

    /// Records a mistake.
    pub(super) fn report(&self, at: Place, message: impl Into<String>) -> Reported {
        self.errors.report(at, message)
    }

    /// Records a mistake at the next token, and gives up on the piece being read.
    pub(super) fn fail<T>(&self, message: impl Into<String>) -> Checked<T> {
        Err(self.report(self.here(), message))
    }
}

fn read(trees: impl Iterator<Item = TokenTree>) -> Vec<Token> {
    let trees: Vec<TokenTree> = trees.collect();
    let symbols: Vec<&str> = (0..trees.len())
        .map(|index| symbol(&trees[index..]))
        .collect();
    let token = |(tree, symbol)| {
        let word = if let TokenTree::Ident(ident) = &tree {
            ident.to_string()
        } else {
            String::new()
        };
        Token { tree, word, symbol }
    };
    trees.into_iter().zip(symbols).map(token).collect()
}

/// The longest operator at the start of `trees`. In `k=&v` that is `=`, though `&` touches it.
fn symbol(trees: &[TokenTree]) -> &'static str {
    let mut run = String::new();
    for tree in trees.iter().take(3) {
        let TokenTree::Punct(punct) = tree else { break };
        run.push(punct.as_char());
        if punct.spacing() == Spacing::Alone {
            break;
        }
    }
    let Some(first) = run.chars().next() else {
        return "";
    };
    let compound = if run.len() > 1 {
        COMPOUND.into_iter().find(|symbol| run.starts_with(symbol))
    } else {
        None
    };
    compound
        .or_else(|| SINGLE.matches(first).next())
        .unwrap_or("")
}
