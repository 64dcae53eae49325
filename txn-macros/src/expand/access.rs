//! `put`, `delete`, `get`, `keys` and `count`.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};

use super::{Block, word};
use crate::syntax::{Access, ClauseKind, Field, Verb};

impl Block {
    /// Binds the operands of `access`, and returns the call that adds it to `list`.
    pub(super) fn access(&mut self, list: &TokenStream, access: &Access) -> TokenStream {
        if let Some(call) = self.string_access(list, access) {
            return call;
        }
        let has = |wanted: fn(&ClauseKind) -> bool| {
            access.clauses.iter().any(|clause| wanted(&clause.kind))
        };
        let returns_prev = has(|kind| matches!(kind, ClauseKind::ReturningPrev));
        let decodes = returns_prev || access.verb == Verb::Get;
        let value_order = access.clauses.iter().find(|clause| {
            matches!(
                clause.kind,
                ClauseKind::OrderBy {
                    field: Some(Field::Value),
                    ..
                }
            )
        });
        let typed = decodes || access.verb == Verb::Put || value_order.is_some();
        let target = self.target(&access.target, typed);
        let is_read = matches!(access.verb, Verb::Get | Verb::Keys);
        if !is_read || has(|kind| matches!(kind, ClauseKind::Limit(_))) {
            self.require_unfiltered(&access.target, &target);
        }
        let lists_keys = access.target.is_span() && (is_read || returns_prev);
        let filter = lists_keys.then(|| self.bind(self.call("filter", quote!(&#target))));

        let mut op = match access.verb {
            Verb::Put => TokenStream::new(),
            Verb::Delete => target.to_token_stream(),
            Verb::Get | Verb::Keys | Verb::Count => self.call("read", quote!(#target)),
        };
        let mut decoder = None;
        for clause in &access.clauses {
            if let ClauseKind::As(ty) = &clause.kind {
                let (function, target) = (
                    self.item_at("decode_as", clause.at),
                    self.borrow_at(&target, clause.at),
                );
                decoder = Some(self.bind(
                    quote_spanned!(self.located(clause.at.end)=> #function::<#ty, _>(#target)),
                ));
            }
            let call = self.clause(&clause.kind, &target);
            op.extend(call);
        }
        if decodes && decoder.is_none() {
            let at = access.target.at;
            decoder = Some(self.bind(self.call_at("decode", self.borrow_at(&target, at), at)));
        }
        if let Some(clause) = value_order {
            // `keys` decodes nothing, so only a typed key says what the values are.
            let (check, read) = match &decoder {
                Some(decoder) => ("values_sort", decoder),
                None => ("values_of_keys_sort", &target),
            };
            self.bind(self.call_at(check, self.borrow_at(read, clause.at), clause.at));
        }

        let method = word(match (access.verb, access.target.is_span()) {
            (Verb::Put, _) if returns_prev => "put_prev",
            (Verb::Put, _) => "put",
            (Verb::Delete, false) if returns_prev => "delete_prev",
            (Verb::Delete, true) if returns_prev => "delete_span_prev",
            (Verb::Delete, _) if has(|kind| matches!(kind, ClauseKind::ReturningCount)) => {
                "delete_count"
            }
            (Verb::Delete, _) => "delete",
            (Verb::Get, false) => "get",
            (Verb::Get, true) => "get_span",
            (Verb::Keys, _) => "keys",
            (Verb::Count, _) => "count",
        });
        let readers = decoder.iter().chain(&filter);
        quote!(#list.#method(#op #(, #readers)*))
    }

    /// The call that starts a `put`, or the method calls by which a clause changes its op.
    fn clause(&mut self, kind: &ClauseKind, target: &Ident) -> TokenStream {
        let (method, argument) = match kind {
            ClauseKind::Value(value) => {
                let value = self.put_value(target, value);
                return self.call("put", quote!(#target, #value));
            }
            ClauseKind::KeepValue => return self.call("put_same", quote!(#target)),
            ClauseKind::Lease(lease) => ("lease", self.lease(lease)),
            ClauseKind::KeepLease => ("keep_lease", TokenStream::new()),
            ClauseKind::Ttl(ttl) => ("ttl", self.convert("ttl", ttl).into_token_stream()),
            ClauseKind::KeepTtl => ("keep_ttl", TokenStream::new()),
            ClauseKind::At(revision) => {
                ("at", self.convert("revision", revision).into_token_stream())
            }
            ClauseKind::Limit(limit) => ("limit", self.convert("limit", limit).into_token_stream()),
            ClauseKind::OrderBy { field, descending } => {
                let target = self.item("SortTarget");
                let field = word(match field {
                    Some(Field::Value) => "Value",
                    Some(Field::Version) => "Version",
                    Some(Field::ModRev) => "Mod",
                    Some(Field::CreateRev) => "Create",
                    Some(Field::Lease) | None => "Key",
                });
                (
                    if *descending {
                        "descending"
                    } else {
                        "ascending"
                    },
                    quote!(#target::#field),
                )
            }
            ClauseKind::Where(filters) => {
                let calls = filters.iter().map(|(field, relation, revision)| {
                    let (method, relation) = (word(field.word()), self.relation(*relation));
                    let revision = self.convert("revision", revision);
                    quote!(.#method(#relation, #revision))
                });
                return calls.collect();
            }
            ClauseKind::ReturningPrev | ClauseKind::ReturningCount | ClauseKind::As(_) => {
                return TokenStream::new();
            }
        };
        let method = word(method);
        quote!(.#method(#argument))
    }
}
