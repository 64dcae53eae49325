//! Tokens to entries. After a mistake, it keeps what it has of the entry, and goes on with the next.

use proc_macro2::{Delimiter, Group, Ident, Literal, Span, TokenStream, TokenTree};
use quote::ToTokens;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Attribute, Token, Type, parse_quote};

use super::syntax::{Entry, Field, Keyspace};
use crate::errors::{Errors, Place};

const ENTRY: &str = "`Node { id: u32 } = \"/node/{id}\" => String;`";

/// Parses the input of `keys!`.
pub(super) fn keyspace(input: TokenStream, errors: &Errors) -> Option<Keyspace> {
    let head = |input: ParseStream| {
        let (attributes, visibility) = (Attribute::parse_outer(input)?, input.parse()?);
        input.parse::<Token![enum]>()?;
        let (name, body) = (input.parse::<Ident>()?, input.parse::<Group>()?);
        if !input.is_empty() {
            let message = "a block declares one enum; start another `keys!` for this";
            errors.report(input.span().into(), message);
            input.parse::<TokenStream>()?;
        }
        Ok(Keyspace {
            attributes,
            visibility,
            entries: entries(&name, &body, errors),
            name,
        })
    };
    let report = |error: syn::Error| {
        let message = "`keys!` takes one enum, as in `pub enum Meta { Node { id: u32 } = \"/node/{id}\" => String; }`";
        errors.report(error.span().into(), message);
    };
    head.parse2(input).map_err(report).ok()
}

fn entries(keyspace: &Ident, body: &Group, errors: &Errors) -> Vec<Entry> {
    let trees: Vec<TokenTree> = body.stream().into_iter().collect();
    let mut entries: Vec<Entry> = Vec::new();
    for mut rest in trees.split(|tree| is(tree, ';')) {
        while !rest.is_empty() {
            let (mut written, next) = rest.split_at(second_entry(rest).unwrap_or(rest.len()));
            rest = next;
            match written {
                [before @ .., comma] if is(comma, ',') => {
                    errors.report(comma.span().into(), "an entry ends with `;`, not `,`");
                    written = before;
                }
                [.., last] if !rest.is_empty() => {
                    errors.report(last.span().into(), "add a `;` after this, to end the entry");
                }
                _ => {}
            }
            let Some(entry) = entry(written, errors) else {
                continue;
            };
            let name = &entry.name;
            if name == keyspace || entries.iter().any(|earlier| earlier.name == *name) {
                let message =
                    format!("this block already has a `{name}`; give this entry another name");
                errors.report(name.span().into(), message);
            } else {
                entries.push(entry);
            }
        }
    }
    entries
}

/// Where a second entry starts, if `trees` lack the `;` before it.
fn second_entry(trees: &[TokenTree]) -> Option<usize> {
    let first_name = trees.len() - attributes(trees).1.len();
    (first_name + 1..trees.len()).find_map(|at| {
        let [TokenTree::Ident(_), rest @ ..] = &trees[at..] else {
            return None;
        };
        let ([TokenTree::Group(_), equals, pattern, ..] | [equals, pattern, ..]) = rest else {
            return None;
        };
        let mut before = &trees[..at];
        while let [earlier @ .., hash, TokenTree::Group(_)] = before
            && is(hash, '#')
        {
            before = earlier;
        }
        let is_after_pub = matches!(before, [.., TokenTree::Ident(word)] if word == "pub");
        let start = before.len() - usize::from(is_after_pub);
        (is(equals, '=') && literal(pattern).is_some() && start > first_name).then_some(start)
    })
}

fn entry(trees: &[TokenTree], errors: &Errors) -> Option<Entry> {
    let (attributes, mut rest) = attributes(trees);
    if let [TokenTree::Ident(word), after @ ..] = rest
        && word == "pub"
    {
        errors.report(
            word.span().into(),
            "an entry has the visibility of its enum; remove this `pub`",
        );
        rest = after;
    }
    let Some((name, mut rest)) = name(rest) else {
        let at = rest.first().or(trees.last())?.span();
        errors.report(at.into(), format!("expected an entry, such as {ENTRY}"));
        return None;
    };
    let mut is_sound = true;
    let mut fields = Vec::new();
    if let [TokenTree::Group(group), after @ ..] = rest {
        (fields, is_sound) = self::fields(group, errors);
        rest = after;
    }
    let (pattern, value) = definition(&name, rest, errors);
    let (shadows, attributes) = attributes
        .into_iter()
        .partition(|each| each.path().is_ident("shadows"));
    Some(Entry {
        attributes,
        shadows: shadowed(shadows, errors),
        name,
        fields,
        pattern: pattern.filter(|_| is_sound),
        value,
    })
}

/// Reads `= "pattern" => Value`. After a mistake there is no pattern, and the value is a guess.
fn definition(
    name: &Ident,
    trees: &[TokenTree],
    errors: &Errors,
) -> (Option<Literal>, Option<Type>) {
    let is_arrow = |pair: &[TokenTree]| is(&pair[0], '=') && is(&pair[1], '>');
    let (written, value) = match trees.windows(2).position(is_arrow) {
        Some(arrow) => (&trees[..arrow], Some(&trees[arrow + 2..])),
        None => (trees, None),
    };
    let guess = || Some(parse_quote!(::std::vec::Vec<u8>));
    let ty = value.and_then(|value| syn::parse2::<Type>(value.iter().cloned().collect()).ok());
    let pattern = match written {
        [equals, pattern, ..] if is(equals, '=') => literal(pattern),
        _ => None,
    };
    let (at, message) = match (&pattern, written, value) {
        (None, ..) => (
            place(written).unwrap_or(name.span().into()),
            format!("`{name}` needs `=` and then its pattern, which is a string literal: {ENTRY}"),
        ),
        (_, [_, _, extra, ..], _) => (
            extra.span().into(),
            "after the pattern, write `=> Type;` for the value, or `;` for a directory".to_owned(),
        ),
        (_, _, Some(value)) if ty.is_none() => (
            place(value)
                .or(place(&trees[2..]))
                .unwrap_or(name.span().into()),
            "after `=>`, write the value's type and then `;`, as in `=> String;`".to_owned(),
        ),
        _ => return (pattern, ty),
    };
    errors.report(at, message);
    (None, ty.or_else(guess))
}

/// Reads an entry's braces, and says whether they had no mistake.
fn fields(group: &Group, errors: &Errors) -> (Vec<Field>, bool) {
    if group.delimiter() != Delimiter::Brace {
        let message = format!("each part has a name, and they go in braces: {ENTRY}");
        errors.report(group.span().into(), message);
        return (Vec::new(), false);
    }
    let trees: Vec<TokenTree> = group.stream().into_iter().collect();
    let mut depth = 0;
    let is_end = |tree: &TokenTree| {
        depth += i32::from(is(tree, '<')) - i32::from(is(tree, '>'));
        depth <= 0 && is(tree, ',')
    };
    let (mut fields, mut is_sound) = (Vec::<Field>::new(), true);
    for written in trees.split(is_end) {
        let Some(at) = place(written) else { continue };
        let (attributes, mut rest) = attributes(written);
        if matches!(rest, [TokenTree::Ident(word), ..] if word == "pub") {
            rest = &rest[1..];
        }
        let (name, rest) = name(rest).unzip();
        let ty = match rest {
            Some([colon, ty @ ..]) if is(colon, ':') => {
                syn::parse2::<Type>(ty.iter().cloned().collect()).ok()
            }
            _ => None,
        };
        let is_repeated = fields
            .iter()
            .any(|earlier| Some(&earlier.name) == name.as_ref());
        let mistake = match &ty {
            None => Some("a part is a name and a type, as in `id: u64` or `name: String`"),
            Some(Type::Reference(_)) => Some("a part owns its value; for text, write `String`"),
            Some(_) if is_repeated => {
                Some("this entry already has a part of this name; rename or remove one")
            }
            Some(_) => None,
        };
        if let Some(message) = mistake {
            errors.report(at, message);
            is_sound = false;
        }
        let ty = ty.filter(|_| mistake.is_none());
        fields.extend(name.filter(|_| !is_repeated).map(|name| Field {
            attributes,
            name,
            ty: ty.unwrap_or_else(|| parse_quote!(::std::string::String)),
        }));
    }
    (fields, is_sound)
}

/// The names in `#[shadows(…)]`.
fn shadowed(attributes: Vec<Attribute>, errors: &Errors) -> Vec<Ident> {
    let names = attributes.iter().flat_map(|attribute| {
        let names = attribute.parse_args_with(Punctuated::<Ident, Token![,]>::parse_terminated);
        let names = names.unwrap_or_default();
        if names.is_empty() {
            let trees: Vec<_> = attribute.to_token_stream().into_iter().collect();
            let at = place(&trees).unwrap_or(Span::call_site().into());
            errors.report(
                at,
                "name the entries that this one wins over: `#[shadows(User)]`",
            );
        }
        names
    });
    names.collect()
}

/// The attributes that `trees` start with, and the rest.
fn attributes(mut trees: &[TokenTree]) -> (Vec<Attribute>, &[TokenTree]) {
    let mut attributes = Vec::new();
    while let [hash, group @ TokenTree::Group(_), rest @ ..] = trees
        && let Ok(read) =
            Attribute::parse_outer.parse2([hash.clone(), group.clone()].into_iter().collect())
    {
        attributes.extend(read);
        trees = rest;
    }
    (attributes, trees)
}

/// The name that `trees` start with, and the rest. A keyword is no name.
fn name(trees: &[TokenTree]) -> Option<(Ident, &[TokenTree])> {
    let (first, rest) = trees.split_first()?;
    Some((syn::parse2(first.to_token_stream()).ok()?, rest))
}

/// The literal that `tree` is, also if it came through `macro_rules!`.
fn literal(tree: &TokenTree) -> Option<Literal> {
    match tree {
        TokenTree::Literal(literal) => Some(literal.clone()),
        TokenTree::Group(group) if group.delimiter() == Delimiter::None => {
            syn::parse2(group.stream()).ok()
        }
        _ => None,
    }
}

fn is(tree: &TokenTree, symbol: char) -> bool {
    matches!(tree, TokenTree::Punct(punct) if punct.as_char() == symbol)
}

fn place(trees: &[TokenTree]) -> Option<Place> {
    Some(Place {
        start: trees.first()?.span(),
        end: trees.last()?.span(),
    })
}
