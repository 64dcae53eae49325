//! Entries to items. Each pattern becomes data, which the runtime's `key/` writes and reads keys by.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{format_ident, quote};

use super::pattern::{Form, Integer, Part, Pattern};
use super::relations::Relations;
use super::syntax::{Entry, Field, FieldKind, Keyspace, with_name};

/// The structs, and the enum of those that have a value.
pub(super) fn keyspace(
    runtime: Option<TokenTree>,
    keyspace: &Keyspace,
    patterns: &[Pattern],
    relations: &[Relations],
) -> TokenStream {
    let runtime = &quote!(#runtime::__private::keys);
    let all = keyspace.entries.iter().zip(patterns).zip(relations);
    let structs = all.map(|((entry, pattern), relations)| {
        Struct {
            runtime,
            keyspace,
            entry,
            pattern,
            relations,
        }
        .items()
    });
    let enumeration = enumeration(runtime, keyspace);
    let conditions = with_name(&keyspace.attributes, "cfg");
    let items = structs.flatten().chain(enumeration);
    items.map(|item| quote!(#(#conditions)* #item)).collect()
}

/// A program need not use all that an entry offers.
fn allowances() -> TokenStream {
    quote!(#[allow(dead_code, deprecated, clippy::new_without_default, clippy::too_many_arguments, clippy::enum_variant_names)])
}

/// A name of ours, from which an editor goes to the user's `token`.
fn defined_at(name: &str, token: &Ident) -> Ident {
    Ident::new(name, token.span())
}

fn enumeration(runtime: &TokenStream, keyspace: &Keyspace) -> [TokenStream; 3] {
    let Keyspace {
        attributes,
        visibility,
        name,
        entries,
    } = keyspace;
    let entries = || entries.iter().filter(|entry| entry.value.is_some());
    let variants = entries().map(|entry| {
        let (conditions, name) = (entry.conditions(), &entry.name);
        let doc = format!("A [`{name}`].");
        quote!(#(#conditions)* #[doc = #doc] #name(#name))
    });
    let constructors = entries().map(|entry| {
        let (conditions, name) = (entry.conditions(), quiet(&entry.name));
        quote!(#(#conditions)* &(Self::#name as fn(#name) -> Self))
    });
    let arms = entries().map(|entry| {
        let (conditions, name) = (entry.conditions(), quiet(&entry.name));
        quote!(#(#conditions)* Self::#name(ref txn_entry) => ::core::fmt::Display::fmt(txn_entry, _txn_f))
    });
    let doc = with_name(attributes, "doc")
        .is_empty()
        .then(|| quote!(#[doc = "Any key of this keyspace."]));
    let (allowances, parse, this) = (allowances(), defined_at("parse", name), quiet(name));
    [
        quote! {
            #[derive(::core::clone::Clone, ::core::fmt::Debug, ::core::cmp::PartialEq, ::core::cmp::Eq, ::core::hash::Hash)]
            #(#attributes)* #doc #allowances
            #visibility enum #name { #(#variants),* }
        },
        quote! {
            #allowances
            impl #this {
                /// The entry that has this key, with its parts.
                pub fn #parse(key: impl ::core::convert::AsRef<[u8]>) -> ::core::option::Option<Self> {
                    #runtime::any_of(key.as_ref(), &[#(#constructors),*])
                }
            }
        },
        quote! {
            #allowances
            impl ::core::fmt::Display for #this {
                fn fmt(&self, _txn_f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                    match *self { #(#arms,)* }
                }
            }
        },
    ]
}

/// The user's name, where an editor should not take it for the user's token.
fn quiet(name: &Ident) -> Ident {
    let mut name = name.clone();
    name.set_span(Span::call_site());
    name
}

/// One entry being expanded.
struct Struct<'a> {
    runtime: &'a TokenStream,
    keyspace: &'a Keyspace,
    entry: &'a Entry,
    pattern: &'a Pattern,
    relations: &'a Relations,
}

impl Struct<'_> {
    fn items(&self) -> [TokenStream; 3] {
        let (conditions, allowances) = (self.entry.conditions(), allowances());
        let (runtime, this) = (self.runtime, quiet(&self.entry.name));
        let (methods, declared_key) = (self.methods(), self.declared_key());
        let role = match &self.entry.value {
            // A `KeyFor<i64>` is a counter's key already. A second such rule would overlap that one.
            Some(value)
                if quote!(#value)
                    .to_string()
                    .replace(' ', "")
                    .ends_with("BigEndian<i64>") =>
            {
                quote!(counter #value)
            }
            Some(value) => quote!(key #value),
            None => quote!(directory),
        };
        [
            self.definition(),
            quote!(#(#conditions)* #allowances #methods),
            quote! {
                #(#conditions)* #[allow(deprecated)]
                const _: () = {
                    use #runtime as txn_keys;
                    #declared_key
                    txn_keys::key_traits! { #this: #role }
                };
            },
        ]
    }

    fn definition(&self) -> TokenStream {
        let Entry {
            attributes,
            name,
            fields,
            ..
        } = self.entry;
        let declared = fields.iter().map(
            |Field {
                 attributes,
                 name,
                 ty,
             }| {
                let doc = with_name(attributes, "doc")
                    .is_empty()
                    .then(|| quote!(#[doc = "A part of the key."]));
                quote!(#(#attributes)* #doc pub #name: #ty)
            },
        );
        let body = if fields.is_empty() {
            quote!(;)
        } else {
            quote!({ #(#declared),* })
        };
        let noun = if self.entry.value.is_some() {
            "key"
        } else {
            "directory"
        };
        let doc = self
            .entry
            .pattern
            .iter()
            .map(|pattern| format!("\n\nThe {noun} `{pattern}`."));
        let visibility = &self.keyspace.visibility;
        quote! {
            #[derive(::core::clone::Clone, ::core::fmt::Debug, ::core::cmp::PartialEq, ::core::cmp::Eq, ::core::hash::Hash)]
            #(#attributes)* #(#[doc = #doc])*
            #[allow(dead_code)]
            #visibility struct #name #body
        }
    }

    fn field(&self, part: &Part) -> &Field {
        &self.entry.fields[part.field]
    }

    fn methods(&self) -> TokenStream {
        let (runtime, this) = (self.runtime, quiet(&self.entry.name));
        let [new, parse] = ["new", "parse"].map(|method| defined_at(method, &self.entry.name));
        let parameters = self.entry.fields.iter().map(parameter);
        let fields = self.entry.fields.iter().map(|field| {
            let name = quiet(&field.name);
            match field.kind() {
                FieldKind::String => quote!(#name: #name.into()),
                _ => quote!(#name),
            }
        });
        let listings = if self.entry.value.is_some() {
            self.pattern.parts.len()
        } else {
            0
        };
        let listings = (0..listings).map(|parts| self.listing(parts));
        quote! {
            impl #this {
                /// The key that has these parts.
                pub fn #new(#(#parameters),*) -> Self {
                    Self { #(#fields),* }
                }

                /// The parts of `key`, if writing them gives just these bytes.
                pub fn #parse(key: impl ::core::convert::AsRef<[u8]>) -> ::core::option::Option<Self> {
                    #runtime::parsed(key.as_ref(), &[])
                }

                #(#listings)*
            }
        }
    }

    /// `all()`, or the `by_…()` that takes this many parts.
    fn listing(&self, parts: usize) -> TokenStream {
        let (runtime, given) = (self.runtime, &self.pattern.parts[..parts]);
        let (name, doc) = match given.last().map(|last| self.field(last)) {
            Some(last) => (
                defined_at(&format!("by_{}", last.label()), &last.name),
                "The prefix of the keys that start with these parts.",
            ),
            None => (
                defined_at("all", &self.entry.name),
                "The prefix of all such keys.",
            ),
        };
        let parameters = given.iter().map(|part| parameter(self.field(part)));
        let values = given.iter().map(|part| {
            let name = quiet(&self.field(part).name);
            match self.field(part).kind() {
                FieldKind::String => quote!(#runtime::Value::Text(&::core::convert::Into::<::std::string::String>::into(#name))),
                _ => self.value(part, &quote!(#name)),
            }
        });
        let extent = format_ident!(
            "{}",
            if self.relations.is_alone[parts] {
                "Alone"
            } else {
                "Mixed"
            }
        );
        quote! {
            #[doc = #doc]
            pub fn #name(#(#parameters),*) -> #runtime::Prefix<Self, #runtime::#extent> {
                #runtime::listing(&[#(#values),*])
            }
        }
    }

    /// The runtime's `Value` of the part that is at `place`.
    fn value(&self, part: &Part, place: &TokenStream) -> TokenStream {
        let runtime = self.runtime;
        match (self.field(part).kind(), part.form) {
            (FieldKind::String, _) => quote!(#runtime::Value::Text(&#place)),
            (_, Form::Integer(Integer { has_sign: true, .. })) => {
                quote!(#runtime::Value::Signed(#place as _))
            }
            (
                FieldKind::Integer {
                    is_signed: true, ..
                },
                _,
            ) => quote!(#runtime::Value::Unsigned(#place.cast_unsigned() as _)),
            (FieldKind::Integer { .. }, _) => quote!(#runtime::Value::Unsigned(#place as _)),
            (FieldKind::Other, _) => {
                let ty = &self.field(part).ty;
                quote!(#runtime::other_part::<#ty>(&#place))
            }
        }
    }

    fn declared_key(&self) -> TokenStream {
        let (this, pattern) = (quiet(&self.entry.name), self.data());
        let parts = &self.pattern.parts;
        let names: Vec<Ident> = parts
            .iter()
            .map(|part| quiet(&self.field(part).name))
            .collect();
        let values = parts
            .iter()
            .zip(&names)
            .map(|(part, name)| self.value(part, &quote!(self.#name)));
        let slots: Vec<Ident> = (0..parts.len())
            .map(|index| format_ident!("txn_{index}"))
            .collect();
        let empty = parts.iter().map(|part| {
            let ty = &self.field(part).ty;
            match self.field(part).kind() {
                FieldKind::String => quote!(txn_keys::TextSlot(::core::option::Option::None)),
                FieldKind::Integer { .. } => {
                    quote!(txn_keys::IntegerSlot::<#ty>(::core::option::Option::None))
                }
                FieldKind::Other => quote!(txn_keys::other_slot::<#ty>()),
            }
        });
        quote! {
            impl txn_keys::DeclaredKey for #this {
                const TXN_PATTERN: &'static txn_keys::Pattern = &#pattern;

                fn txn_write(&self) -> txn_keys::Given<'static> {
                    txn_keys::written(Self::TXN_PATTERN, &[#(#values),*])
                }

                fn txn_read(txn_key: &[u8], txn_ends: &[usize]) -> ::core::option::Option<Self> {
                    #(let mut #slots = #empty;)*
                    match (Self::TXN_PATTERN.read(txn_key, txn_ends, [#(&mut #slots),*]), #(#slots.0),*) {
                        (true, #(::core::option::Option::Some(#slots)),*) => ::core::option::Option::Some(Self { #(#names: #slots),* }),
                        _ => ::core::option::Option::None,
                    }
                }
            }
        }
    }

    /// The runtime's `Pattern`.
    fn data(&self) -> TokenStream {
        let entries = &self.keyspace.entries;
        let Pattern {
            separator,
            start,
            parts,
            ..
        } = self.pattern;
        let (name, separator) = (self.entry.name.to_string(), *separator as u8);
        let end = parts.last().map_or(start, |last| &last.after);
        let role = match self.entry.value {
            Some(_)
                if end.is_empty() && parts.last().is_some_and(|last| last.form != Form::Path) =>
            {
                quote!(KeyEndingInSegment)
            }
            Some(_) => quote!(Key),
            None if end.ends_with(self.pattern.separator) => {
                quote!(Directory(::core::option::Option::None))
            }
            None => quote!(Directory(::core::option::Option::Some(#separator))),
        };
        let may_be_empty =
            start.is_empty() && matches!(parts.as_slice(), [only] if only.form == Form::Path);
        let has_other = self
            .entry
            .fields
            .iter()
            .any(|field| field.kind() == FieldKind::Other);
        let needs_reading_back = !self.relations.is_delimited || has_other || may_be_empty;
        let parts = parts.iter().map(|part| {
            let (name, form, after) = (self.field(part).label(), self.form(part.form), &part.after);
            quote!(txn_keys::Part { name: #name, form: txn_keys::Form::#form, after: #after })
        });
        let name_of = |entry: Option<usize>| match entry.map(|at| entries[at].name.to_string()) {
            Some(name) => quote!(::core::option::Option::Some(#name)),
            None => quote!(::core::option::Option::None),
        };
        let entry_below = name_of(self.relations.entry_below);
        let listed_by = name_of(self.relations.listed_by);
        let shadowed_by = self.relations.shadowed_by.iter().map(|winner| {
            let (conditions, winner) =
                (entries[*winner].conditions(), quiet(&entries[*winner].name));
            let name = winner.to_string();
            quote!(#(#conditions)* (#name, txn_keys::fits::<#winner>))
        });
        quote!(txn_keys::Pattern {
            declaration: txn_keys::Declaration { name: #name, role: txn_keys::Role::#role, entry_below: #entry_below, listed_by: #listed_by },
            separator: #separator,
            start: #start,
            parts: &[#(#parts),*],
            needs_reading_back: #needs_reading_back,
            shadowed_by: &[#(#shadowed_by),*],
        })
    }

    fn form(&self, form: Form) -> TokenStream {
        match form {
            Form::Segment { width, .. } => quote!(Segment(#width)),
            Form::Escaped => quote!(Escaped),
            Form::Path => quote!(Path),
            Form::Integer(Integer {
                radix,
                is_upper,
                mark,
                width,
                ..
            }) => {
                quote!(Integer(txn_keys::Digits { radix: #radix, is_upper: #is_upper, mark: #mark, width: #width }))
            }
        }
    }
}

fn parameter(field: &Field) -> TokenStream {
    let (name, ty) = (quiet(&field.name), &field.ty);
    match field.kind() {
        FieldKind::String => quote!(#name: impl ::core::convert::Into<::std::string::String>),
        _ => quote!(#name: #ty),
    }
}
