//! Operands, and the keys and spans made of them.

use proc_macro2::{Delimiter, Group, Ident, Literal, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};

use super::Block;
use crate::syntax::{Form, Keys, Operand, Piece, Target, Template};

impl Block {
    /// Binds `name(&operand)`.
    pub(super) fn convert(&mut self, name: &str, operand: &Operand) -> Ident {
        self.bind(self.call_at(name, borrowed(operand), operand.at))
    }

    /// Binds a value, encoded by `name` and checked against the type of `key`.
    pub(super) fn value(&mut self, name: &str, key: &Ident, operand: &Operand) -> Ident {
        let (key, value) = (self.borrow_at(key, operand.at), borrowed(operand));
        self.bind(self.call_at(name, quote!(#key, #value), operand.at))
    }

    /// Binds a lease. A bare `None` has no type for rustc to infer, and means what 0 does.
    pub(super) fn lease(&mut self, operand: &Operand) -> TokenStream {
        match operand.form {
            Form::None => quote!(0),
            _ => self.convert("lease", operand).into_token_stream(),
        }
    }

    /// Binds a key or a span. If `typed`, the result carries the `V` of a `Key<V>`.
    pub(super) fn target(&mut self, target: &Target, typed: bool) -> Ident {
        let span = match &target.keys {
            Keys::One(key) => return self.key(key, typed),
            Keys::Prefix(prefix) => {
                let prefix = self.key(prefix, typed);
                quote!(#prefix.prefix())
            }
            Keys::Range {
                start,
                end,
                inclusive,
            } => {
                if let Some(end) = end {
                    self.warn_of_open_end(start.as_ref(), end, *inclusive);
                }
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

    fn key(&mut self, operand: &Operand, typed: bool) -> Ident {
        match operand.form {
            Form::Str(_) => self.bind(self.call("str_key", expression(operand))),
            Form::Template(_) => self.bind(self.call("string_key", expression(operand))),
            _ if typed => {
                let (probe, key) = (self.item_at("Probe", operand.at), borrowed(operand));
                self.bind(
                    quote_spanned!(self.site.located_at(operand.at.end)=> #probe::new(#key).key()),
                )
            }
            _ => self.convert("key", operand),
        }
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

fn expression(operand: &Operand) -> TokenStream {
    match &operand.form {
        // The text, which has lost any doubled braces.
        Form::Str(text) if text.contains(['{', '}']) => {
            string(text, operand.at.start).into_token_stream()
        }
        Form::Template(template) => interpolation(template),
        _ => operand.tokens.clone(),
    }
}

fn string(text: &str, span: Span) -> Literal {
    let mut literal = Literal::string(text);
    literal.set_span(span);
    literal
}

/// A `format!` call. It captures plain names itself; a field path becomes a named argument.
fn interpolation(template: &Template) -> TokenStream {
    let span = template.literal.span();
    let mut format = String::new();
    let mut arguments = Vec::new();
    for piece in &template.pieces {
        match piece {
            Piece::Text(text) => format.push_str(&text.replace('{', "{{").replace('}', "}}")),
            Piece::Placeholder { path, spec } => {
                let name = if let [variable] = path.as_slice() {
                    variable.clone()
                } else {
                    let name = format!("txn_field_{}", arguments.len());
                    // Given the user's span, a mistyped field would have rustc offer to replace the whole string.
                    let spans = std::iter::once(span)
                        .chain(std::iter::repeat(Span::mixed_site().located_at(span)));
                    let (argument, path) = (
                        Ident::new(&name, span),
                        path.iter()
                            .zip(spans)
                            .map(|(name, span)| member(name, span)),
                    );
                    arguments.push(quote_spanned!(span=> #argument = #(#path).*));
                    name
                };
                format.push_str(&format!("{{{name}{spec}}}"));
            }
        }
    }
    // The user's own literal lets rustc point at a name inside it.
    let format = if arguments.is_empty() {
        template.literal.clone()
    } else {
        string(&format, span)
    };
    quote_spanned!(Span::mixed_site().located_at(span)=> ::std::format!(#format #(, #arguments)*))
}

/// A variable, a field or a tuple index, resolved where the string was written.
fn member(name: &str, span: Span) -> TokenStream {
    match name.parse() {
        Ok(index) => syn::Index { index, span }.into_token_stream(),
        Err(_) if matches!(name, "self" | "Self" | "super" | "crate") => {
            Ident::new(name, span).into_token_stream()
        }
        Err(_) => Ident::new_raw(name, span).into_token_stream(),
    }
}
