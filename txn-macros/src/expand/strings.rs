//! Strings with placeholders, as values and as keys.

use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};

use super::{Block, word};
use crate::audience::Audience;
use crate::syntax::{Filling, Form, Operand, Piece, Template};

/// The room that a key gets for each placeholder before it has to grow.
const BYTES_PER_PLACEHOLDER: usize = 24;

impl Block {
    /// Expands `key!`. The `let` ends the temporaries of formatting, which are not `Send`.
    pub(crate) fn into_key(self, string: &Operand) -> TokenStream {
        self.finish(|block| {
            let key = match &string.form {
                Form::Template(template) if block.audience == Audience::Compiler => {
                    block.key_text(template)
                }
                Form::Str(text) => block.plain_key_text(text),
                _ => block.plain_key_text(""),
            };
            block.bind(key).into_token_stream()
        })
    }

    fn plain_key_text(&self, text: &str) -> TokenStream {
        let writer = self.key_writer(text, 0);
        quote!(#writer.text(#text).finish())
    }

    fn key_writer(&self, literal_text: &str, placeholders: usize) -> TokenStream {
        let separator = self.dialect.separator(literal_text);
        let capacity = literal_text.len() + placeholders * BYTES_PER_PLACEHOLDER;
        self.call("key_writer", quote!(#separator, #capacity))
    }

    /// The `KeyText` of `template`. Each call on the writer has one placeholder and the text after
    /// it, and the first also has the text before it.
    pub(super) fn key_text(&self, template: &Template) -> TokenStream {
        let writer = self.key_writer(&template.literal_text(), template.placeholders().count());
        let length = |piece: &Piece| match piece {
            Piece::Text(text) => text.len(),
            Piece::Placeholder(_) => 0,
        };
        let calls = template
            .placeholders()
            .enumerate()
            .map(|(index, placeholder)| {
                let at = 2 * index + 1;
                let pieces = &template.pieces[if index == 0 { 0 } else { at }..=at + 1];
                let (before, after) = (length(&pieces[0]), length(&template.pieces[at + 1]));
                let method = word(match placeholder.filling {
                    Filling::Segment => "segment",
                    Filling::Escaped => "escaped",
                    Filling::Path => "path",
                });
                let name = placeholder.name();
                let text = formatting("format_args", template, pieces);
                quote!(.#method(#name, #before, #text, #after))
            });
        quote!(#writer #(#calls)* .finish())
    }
}

pub(super) fn string(text: &str, span: Span) -> Literal {
    let mut literal = Literal::string(text);
    literal.set_span(span);
    literal
}

/// A value, as a `format!` call.
pub(super) fn interpolation(template: &Template) -> TokenStream {
    formatting("format", template, &template.pieces)
}

/// A call of the formatting macro `name` on some of the `pieces` of `template`. The macro captures
/// plain names itself; a field path becomes a named argument.
fn formatting(name: &str, template: &Template, pieces: &[Piece]) -> TokenStream {
    let span = template.literal.span();
    let ours = Span::mixed_site().located_at(span);
    let mut format = String::new();
    let mut arguments = Vec::new();
    for piece in pieces {
        match piece {
            Piece::Text(text) => format.push_str(&text.replace('{', "{{").replace('}', "}}")),
            Piece::Placeholder(placeholder) => {
                let name = if let [variable] = placeholder.path.as_slice() {
                    variable.clone()
                } else {
                    let name = format!("txn_field_{}", arguments.len());
                    // Given the user's span, a mistyped field would have rustc offer to replace the whole string.
                    let spans = std::iter::once(span).chain(std::iter::repeat(ours));
                    let argument = Ident::new(&name, span);
                    let path = placeholder.path.iter().zip(spans);
                    let path = path.map(|(name, span)| member(name, span));
                    arguments.push(quote_spanned!(span=> #argument = #(#path).*));
                    name
                };
                format.push_str(&format!("{{{name}{}}}", placeholder.spec));
            }
        }
    }
    // The user's own literal lets rustc point at a name inside it.
    let is_as_written = arguments.is_empty()
        && pieces.len() == template.pieces.len()
        && template
            .placeholders()
            .all(|each| each.filling == Filling::Segment);
    let format = if is_as_written {
        template.literal.clone()
    } else {
        string(&format, span)
    };
    let name = Ident::new(name, ours);
    quote_spanned!(ours=> ::std::#name!(#format #(, #arguments)*))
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
