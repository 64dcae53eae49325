//! The expansion for an editor, which gives completion, hovers, go-to-definition and renaming.
//!
//! It is never compiled or run. It has two parts:
//!
//! 1. The outline. Each operand is bound to a name, inside the `for`, `if` or `match` that it was
//!    written in. Each word of the language is a path to an item, whose docs say what it means.
//! 2. The errors, or else the ordinary expansion, which gives the result its type. That is written
//!    with the outline's names in place of the operands.
//!
//! Two things must stay true:
//!
//! - Outside an error, a token has a span of the user's only if it is the user's token, and no
//!   operand comes twice. An editor shows everything that it finds at a span.
//! - What comes before a token depends only on what the user wrote before it. To complete a name,
//!   rust-analyzer expands the call twice, with and without a made-up name at the cursor, and looks
//!   at the same offset in both. So a position that has no word or operand yet gets a stand-in.

use proc_macro2::{Ident, Literal, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};

use crate::outline::{Construct, Mark};
use crate::parse::words::Vocabulary;
use crate::syntax::Dialect;

/// Words that Rust reserves. An editor would complete them as `r#for`, and has its own hover.
const RUST_KEYWORDS: [&str; 4] = ["as", "for", "match", "where"];

/// The name that the outline gives a reference to an operand.
pub(super) fn operand_name(number: usize) -> Ident {
    format_ident!("txn_operand_{number}", span = Span::mixed_site())
}

/// The outline, in a block that ends in `value`.
pub(crate) fn with_outline(marks: Vec<Mark>, dialect: Dialect, value: TokenStream) -> TokenStream {
    let outline = Writer { dialect, scopes: 0 }.scope(marks, &mut Vec::new());
    quote!({ #outline #value })
}

struct Writer {
    dialect: Dialect,
    /// How many scopes have been written, which numbers the next one.
    scopes: usize,
}

impl Writer {
    /// The statements for `marks`. The names that they bind are added to `names`.
    fn scope(&mut self, marks: Vec<Mark>, names: &mut Vec<Ident>) -> TokenStream {
        let statements = marks.into_iter().map(|mark| match mark {
            Mark::Word(vocabulary, written) => word(vocabulary, written, self.dialect),
            Mark::Operand(number, tokens) => {
                let (name, operand) = (operand_name(number), operand(tokens));
                names.push(name.clone());
                quote!(let #name = &(#operand);)
            }
            Mark::Type(ty) => quote!(let _: (#ty);),
            Mark::Construct(construct) => self.construct(construct, names),
        });
        statements.collect()
    }

    /// The typed expansion comes after the whole outline. So the names that each scope binds are
    /// carried out of it, in a tuple.
    fn construct(&mut self, construct: Construct, names: &mut Vec<Ident>) -> TokenStream {
        let [mut before, mut scopes, mut after] = [(); 3].map(|()| TokenStream::new());
        for (lead, marks) in construct.scopes {
            self.scopes += 1;
            let tuple = format_ident!("txn_scope_{}", self.scopes, span = Span::mixed_site());
            let mut bound = Vec::new();
            let statements = self.scope(marks, &mut bound);
            before.extend(quote!(let mut #tuple = ::core::option::Option::None;));
            scopes.extend(quote!(#lead {
                #statements
                #tuple = ::core::option::Option::Some((#(#bound,)*));
            }));
            after.extend(quote!(let (#(#bound,)*) = #tuple.unwrap();));
            names.append(&mut bound);
        }
        match construct.subject {
            Some(subject) => quote!(#before match #subject { #scopes }; #after),
            None => quote!(#before #scopes; #after),
        }
    }
}

/// A block that has an item for each word of `vocabulary`, and a path to the one that is `written`.
///
/// The path is a type, because an editor says nothing of a type that it cannot find. A misspelt word
/// therefore gets our error alone. The block keeps the items out of what is offered for an operand.
fn word(vocabulary: &Vocabulary, written: Option<Ident>, dialect: Dialect) -> TokenStream {
    let module = format_ident!("{}", vocabulary.name);
    let written = written
        .filter(|word| syn::parse2::<Ident>(word.to_token_stream()).is_ok())
        .unwrap_or_else(|| format_ident!("unwritten"));
    let words = vocabulary
        .of(dialect)
        .filter(|word| !RUST_KEYWORDS.contains(&word.text));
    let items = words.map(|word| {
        let (name, meaning) = (format_ident!("{}", word.text), word.meaning);
        quote!(#[doc = #meaning] pub struct #name;)
    });
    quote!({
        let _: #module::#written;
        #[allow(dead_code, non_camel_case_types)]
        mod #module { #(#items)* }
    })
}

/// An operand as an expression whose type is known.
fn operand(tokens: TokenStream) -> TokenStream {
    let mut trees = tokens.clone().into_iter();
    match (trees.next(), trees.next()) {
        (Some(TokenTree::Ident(ident)), None) if ident == "None" => quote!(#ident::<()>),
        (Some(TokenTree::Literal(literal)), None) => interpolation(&literal).unwrap_or(tokens),
        _ => tokens,
    }
}

/// A string with placeholders as a `format!` call, in which an editor finds a name by its offset.
fn interpolation(literal: &Literal) -> Option<TokenStream> {
    let source = literal.to_string();
    if !source.starts_with('"') || !source.contains('{') {
        return None;
    }
    // `format!` has neither of the forms that only keys have. Spaces keep every offset.
    let (source, paths) = without_fields(&source.replace(":%}", "}  ").replace("..}", "}  "));
    let mut format: Literal = source.parse().ok()?;
    format.set_span(literal.span());
    let arguments = std::iter::repeat_n(quote!(()), paths);
    Some(quote!(::std::format!(#format #(, #arguments)*)))
}

/// Rewrites each placeholder that has fields, which `format!` does not take, so that every other
/// byte keeps its offset. `{job.id:08}` becomes `{job} {:08}`. It also counts them.
fn without_fields(source: &str) -> (String, usize) {
    let (mut rewritten, mut paths) = (String::new(), 0);
    let mut rest = source;
    while let Some((before, after)) = rest.split_once('{') {
        rewritten.extend([before, "{"]);
        if let Some(after) = after.strip_prefix('{') {
            rewritten.push('{');
            rest = after;
            continue;
        }
        let is_path = |c: char| c == '_' || c == '.' || c.is_alphanumeric();
        let (path, after) = after.split_at(after.find(|c| !is_path(c)).unwrap_or(after.len()));
        match path.split_once('.') {
            Some((variable, fields)) if !fields.is_empty() => {
                rewritten.extend([variable, "}", &" ".repeat(fields.len() - 1), "{"]);
                paths += 1;
            }
            _ => rewritten.push_str(path),
        }
        rest = after;
    }
    (rewritten + rest, paths)
}
