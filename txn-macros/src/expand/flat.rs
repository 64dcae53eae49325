//! Shorter expansions for the commonest etcd transactions, which cost the compiler less.
//!
//! The runtime's `build/flat.rs` and `build/list.rs` have what they call. Each means just what its long form does.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};

use super::operand::expression;
use super::{Block, word};
use crate::audience::Audience;
use crate::syntax::{
    Access, Body, Clause, ClauseKind, Compare, Cond, Dialect, Field, Form, If, Keys, Operand,
    Target, Test, Verb,
};

/// The key of `target`, if that is one string literal.
fn string_key(target: &Target) -> Option<&Operand> {
    match &target.keys {
        Keys::One(key) if matches!(key.form, Form::Str(_) | Form::Template(_)) => Some(key),
        _ => None,
    }
}

/// The compares of `cond`, if it is nothing but compares joined by `&&`.
fn compares(cond: &Cond) -> Option<Vec<&Compare>> {
    let terms = match cond {
        Cond::All(terms) => terms,
        term => std::slice::from_ref(term),
    };
    let compares = terms.iter().map(|term| match term {
        Cond::Compare(compare) => Some(&**compare),
        _ => None,
    });
    compares.collect()
}

impl Block {
    /// An editor gets the long forms, because they take any operand by reference.
    fn has_short_forms(&self) -> bool {
        self.dialect == Dialect::Etcd && self.audience == Audience::Compiler
    }

    /// The `Txn` of an `if` that has only `&&` and no `else if`, made by one builder.
    pub(super) fn flat_if(&mut self, conditional: &If) -> Option<TokenStream> {
        let Body::Ops(otherwise) = &conditional.otherwise else {
            return None;
        };
        let compares = compares(&conditional.cond).filter(|_| self.has_short_forms())?;
        let sizes = [
            compares.len(),
            Block::capacity(&conditional.then),
            Block::capacity(otherwise),
        ];
        let flat = self.bind_mut(self.call("flat", quote!(#(#sizes),*)));
        for compare in compares {
            let call = self.string_compare(compare).unwrap_or_else(|| {
                let term = self.compare(compare);
                quote!(test(#term))
            });
            self.statements.extend(quote!(#flat.#call;));
        }
        let then = self.ops(&quote!(#flat.then), &conditional.then);
        let otherwise = self.ops(&quote!(#flat.otherwise), otherwise);
        let [then, otherwise] = [then, otherwise].map(|yields| match yields.as_slice() {
            [only] => only.into_token_stream(),
            yields => quote!((#(#yields),*)),
        });
        Some(quote!(#flat.branch(#then, #otherwise)))
    }

    /// The builder's method call for a compare of a string key with no value.
    fn string_compare(&mut self, compare: &Compare) -> Option<TokenStream> {
        let key = string_key(&compare.target)?;
        let (field, relation, operand) = match &compare.test {
            Test::Absent => return Some(self.keyed("absent", key)),
            Test::Exists => return Some(self.keyed("exists", key)),
            Test::Field(field @ (Field::ModRev | Field::CreateRev), relation, operand) => {
                (field, relation, operand)
            }
            _ => return None,
        };
        let (key, relation) = (self.string(key), self.relation(*relation));
        let revision = self.call_at("revision", self.borrowed(operand), operand.at);
        let method = word(field.word());
        Some(quote!(#method(#key, #relation, #revision)))
    }

    /// The call that adds an op on a string key to `list`, if it has no clause but its value.
    pub(super) fn string_access(
        &mut self,
        list: &TokenStream,
        access: &Access,
    ) -> Option<TokenStream> {
        let key = string_key(&access.target).filter(|_| self.has_short_forms())?;
        let call = match (access.verb, access.clauses.as_slice()) {
            (Verb::Get, []) => self.keyed("get_string", key),
            (Verb::Delete, []) => self.keyed("delete_string", key),
            (
                Verb::Put,
                [
                    Clause {
                        kind: ClauseKind::Value(value),
                        ..
                    },
                ],
            ) if !matches!(value.form, Form::Template(_)) => {
                let (key, at) = (self.string(key), self.located(value.at.end));
                let (method, value) = (Ident::new("put_string", at), self.borrowed(value));
                quote_spanned!(at=> #method(#key, #value))
            }
            _ => return None,
        };
        Some(quote!(#list.#call))
    }

    fn keyed(&mut self, method: &str, key: &Operand) -> TokenStream {
        let (method, key) = (word(method), self.string(key));
        quote!(#method(#key))
    }

    /// A string key as an argument. Formatting gets a statement of its own, where its temporaries end.
    fn string(&mut self, key: &Operand) -> TokenStream {
        match &key.form {
            Form::Template(template) => self.bind(self.key_text(template)).into_token_stream(),
            _ => expression(key),
        }
    }
}
