//! Operands, and the keys and spans made of them.

use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};

use super::Block;
use super::editor::operand_name;
use super::strings::{interpolation, string};
use crate::audience::Audience;
use crate::syntax::{Form, Keys, Operand, Target};

impl Block {
    /// Binds `name(&operand)`.
    pub(super) fn convert(&mut self, name: &str, operand: &Operand) -> Ident {
        self.bind(self.call_at(name, self.borrowed(operand), operand.at))
    }

    /// Binds a value, encoded by `name` and checked against the type of `key`.
    pub(super) fn value(&mut self, name: &str, key: &Ident, operand: &Operand) -> Ident {
        let (key, value) = (self.borrow_at(key, operand.at), self.borrowed(operand));
        self.bind(self.call_at(name, quote!(#key, #value), operand.at))
    }

    /// Binds the value of a `put`. An interpolated string is moved, as nobody else has it.
    pub(super) fn put_value(&mut self, key: &Ident, operand: &Operand) -> Ident {
        match &operand.form {
            Form::Template(template) if self.audience == Audience::Compiler => {
                let (key, value) = (self.borrow_at(key, operand.at), interpolation(template));
                self.bind(self.call_at("string_value", quote!(#key, #value), operand.at))
            }
            _ => self.value("value", key, operand),
        }
    }

    /// Binds a lease. A bare `None` has no type for rustc to infer, and means what 0 does.
    pub(super) fn lease(&mut self, operand: &Operand) -> TokenStream {
        match operand.form {
            Form::None => quote!(0),
            _ => match temporary(operand.tokens.clone()) {
                // The type of the value itself says whether it is a session, so a `&` is left off.
                Some(value) if self.audience == Audience::Compiler => {
                    let value = match awaited_owner(&value) {
                        Some((owner, id)) => {
                            let owner = self.call_at("Awaited", owner, operand.at);
                            quote!(#owner #id)
                        }
                        None => value,
                    };
                    let value = quote_spanned!(operand.at.start=> &#value);
                    let call = self.call_at("temporary_lease", value, operand.at);
                    self.bind(call).into_token_stream()
                }
                _ => self.convert("lease", operand).into_token_stream(),
            },
        }
    }

    /// Binds a key or a span. If `typed`, the result carries the `V` of a `Key<V>`.
    pub(super) fn target(&mut self, target: &Target, typed: bool) -> Ident {
        let span = match &target.keys {
            Keys::One(key) => return self.key(key, typed),
            Keys::Prefix(prefix) => return self.prefix(prefix),
            Keys::Range {
                start,
                end,
                inclusive,
            } => {
                let start = match start {
                    Some(start) => self.key(start, typed).into_token_stream(),
                    None => self.call("first_key", TokenStream::new()),
                };
                match end.as_ref().map(|end| self.key(end, false)) {
                    Some(last) if *inclusive => quote!(#start.through(#last)),
                    Some(end) => quote!(#start.until(#end)),
                    None => quote!(#start.onward()),
                }
            }
        };
        self.bind(span)
    }

    /// Checks that the server can act on all of `target`, which is bound as `bound`, with no filter.
    pub(super) fn require_unfiltered(&mut self, target: &Target, bound: &Ident) {
        if let Keys::Prefix(prefix) = &target.keys
            && !matches!(
                prefix.form,
                Form::Str(_) | Form::ByteStr(_) | Form::Template(_)
            )
        {
            let check = self.call_at("unfiltered", self.borrow_at(bound, prefix.at), prefix.at);
            self.statements.extend(quote!(#check;));
        }
    }

    fn key(&mut self, operand: &Operand, typed: bool) -> Ident {
        match &operand.form {
            _ if self.audience == Audience::Editor => self.any_key("key", operand, typed),
            Form::Str(_) => self.bind(self.call("str_key", expression(operand))),
            Form::Template(template) => self.bind(self.call("string_key", self.key_text(template))),
            _ => self.any_key("key", operand, typed),
        }
    }

    fn prefix(&mut self, operand: &Operand) -> Ident {
        match &operand.form {
            Form::Template(template) if self.audience == Audience::Compiler => {
                self.bind(self.call("string_prefix", self.key_text(template)))
            }
            Form::Str(_) => self.any_key("prefix", operand, false),
            _ => self.any_key("prefix", operand, true),
        }
    }

    /// Binds an operand of any type for its `role`, which is `key` or `prefix`.
    fn any_key(&mut self, role: &str, operand: &Operand, typed: bool) -> Ident {
        if !typed {
            return self.convert(role, operand);
        }
        let (probe, key) = (self.item_at("Probe", operand.at), self.borrowed(operand));
        let at = self.located(operand.at.end);
        let role = Ident::new(role, at);
        self.bind(quote_spanned!(at=> #probe::new(#key).#role()))
    }

    /// A reference to the operand.
    pub(super) fn borrowed(&self, operand: &Operand) -> TokenStream {
        match self.audience {
            Audience::Compiler => borrowed(operand),
            Audience::Editor => operand_name(operand.number).into_token_stream(),
        }
    }

    /// The operand of `run`, which may also be a reference.
    pub(super) fn moved(&self, operand: &Operand) -> TokenStream {
        match self.audience {
            Audience::Compiler => moved(operand),
            Audience::Editor => self.borrowed(operand),
        }
    }
}

/// The value that `tokens` make or borrow, if it is dropped at the end of its statement. That is so
/// for a call, a `?`, an `.await` and a block, and not for a variable, a field or an element.
fn temporary(tokens: TokenStream) -> Option<TokenStream> {
    let trees: Vec<TokenTree> = tokens.clone().into_iter().collect();
    let is = |tree: &TokenTree, text: &str| tree.to_string() == text;
    let makes_a_value = match &trees[..] {
        [first, word, rest @ ..] if is(first, "&") && is(word, "mut") => {
            return temporary(rest.iter().cloned().collect());
        }
        [first, rest @ ..] if is(first, "&") => return temporary(rest.iter().cloned().collect()),
        [TokenTree::Group(group)] => match group.delimiter() {
            Delimiter::Parenthesis | Delimiter::None => return temporary(group.stream()),
            delimiter => delimiter == Delimiter::Brace,
        },
        // With an operator in it, it is a number or a dereference. A macro may expand to a place.
        _ if trees.iter().any(is_operator) => false,
        [.., TokenTree::Group(group)] => group.delimiter() == Delimiter::Parenthesis,
        [.., last] => is(last, "?") || is(last, "await"),
        [] => false,
    };
    makes_a_value.then_some(tokens)
}

/// Splits `owner.id()` before the dot, if the owner is a temporary with an `.await` in it.
fn awaited_owner(tokens: &TokenStream) -> Option<(TokenStream, TokenStream)> {
    let trees: Vec<TokenTree> = tokens.clone().into_iter().collect();
    let (owner, id) = trees.split_last_chunk()?;
    let is_id = id.each_ref().map(TokenTree::to_string) == [".", "id", "()"];
    let is_awaited = owner.iter().any(|tree| tree.to_string() == "await");
    let owner = temporary(owner.iter().cloned().collect()).filter(|_| is_id && is_awaited)?;
    Some((owner, id.iter().cloned().collect()))
}

fn is_operator(tree: &TokenTree) -> bool {
    match tree {
        TokenTree::Punct(punct) => !".:?".contains(punct.as_char()),
        TokenTree::Ident(word) => word == "as",
        _ => false,
    }
}

/// `&operand`, spanning the user's tokens.
fn borrowed(operand: &Operand) -> TokenStream {
    let mut tokens = expression(operand);
    if matches!(operand.form, Form::Binary) {
        let mut parentheses = Group::new(Delimiter::Parenthesis, tokens);
        parentheses.set_span(operand.at.end);
        tokens = parentheses.into_token_stream();
    }
    quote_spanned!(operand.at.start=> &#tokens)
}

pub(super) fn expression(operand: &Operand) -> TokenStream {
    match &operand.form {
        // The text, which has lost any doubled braces.
        Form::Str(text) if text.contains(['{', '}']) => {
            string(text, operand.at.start).into_token_stream()
        }
        Form::Template(template) => interpolation(template),
        _ => operand.tokens.clone(),
    }
}

/// An operand as a function's argument, where rustc would warn of the parentheses or the braces
/// that only this grammar needs.
fn moved(operand: &Operand) -> TokenStream {
    let mut trees = operand.tokens.clone().into_iter();
    match (trees.next(), trees.next()) {
        (Some(TokenTree::Group(group)), None)
            if group.delimiter() == Delimiter::Parenthesis && !group.stream().is_empty() =>
        {
            group.stream()
        }
        (Some(TokenTree::Group(mut group)), None) if group.delimiter() == Delimiter::Brace => {
            group.set_span(Span::mixed_site().located_at(group.span()));
            TokenTree::Group(group).into()
        }
        _ => operand.tokens.clone(),
    }
}
