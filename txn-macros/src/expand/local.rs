//! `for`, `when` and `match`, as Rust's own `for`, `if` and `match`.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;

use super::Block;
use crate::audience::Audience;
use crate::syntax::{Body, Local};

impl Block {
    /// The statement for a construct that yields nothing. It adds its ops to `list`.
    pub(super) fn silent_local(&self, list: &TokenStream, local: &Local<Body>) -> TokenStream {
        self.control(local, |block, body, _| {
            let txn = block.body(body);
            quote!(#list.run(#txn);)
        })
    }

    /// The `Txn` of a construct that yields.
    pub(super) fn yielding_local(&mut self, local: &Local<Body>) -> TokenStream {
        let choice = match local {
            Local::For { .. } => return self.rounds(local),
            Local::When(_) if !local.yields_as_its_arms() => {
                let chosen = self.control(local, |block, body, at| {
                    let txn = block.body(body);
                    let txn = block.call(
                        if body.yields() {
                            "applied"
                        } else {
                            "unyielded"
                        },
                        txn,
                    );
                    block.arm(txn, at)
                });
                let skipped = local
                    .may_skip()
                    .then(|| self.call("skipped", TokenStream::new()));
                let skipped = skipped.iter();
                quote!(#chosen #(else { #skipped })*)
            }
            Local::When(_) | Local::Match { .. } => {
                let has_silent_arm = local.bodies().into_iter().any(|body| !body.yields());
                self.control(local, |block, body, at| {
                    let txn = block.body(body);
                    let txn = block.arm(txn, at);
                    if has_silent_arm && body.yields() {
                        block.call_at("silent_arm", txn, at.into())
                    } else {
                        txn
                    }
                })
            }
        };
        let txn = self.bind(choice);
        quote!(#txn)
    }

    fn rounds(&mut self, local: &Local<Body>) -> TokenStream {
        let each = self.bind_mut(self.call("each", TokenStream::new()));
        let statement = self.control(local, |block, body, _| {
            let txn = block.body(body);
            quote!(#each.push(#txn);)
        });
        self.statements.extend(statement);
        quote!(#each.finish())
    }

    /// The value of an arm, placed so that arms of different types are reported at `at`.
    fn arm(&mut self, txn: TokenStream, at: Span) -> TokenStream {
        let txn = self.bind(txn);
        let txn = self.local_at(&txn, at.into());
        quote!(#txn)
    }

    /// Rust's `for`, `if` or `match`, with a block for each body that ends as `fill` says. `fill` is
    /// also told where the body's pattern or keyword is.
    pub(super) fn control<B>(
        &self,
        local: &Local<B>,
        fill: impl Fn(&mut Block, &B, Span) -> TokenStream,
    ) -> TokenStream {
        let block = |body: &B, at| self.inner(|block| fill(block, body, at));
        // An editor has the user's tokens in the outline. Here only the type matters.
        let written = |tokens: &TokenStream, stand_in: fn() -> TokenStream| match self.audience {
            Audience::Compiler => tokens.clone(),
            Audience::Editor => stand_in(),
        };
        match local {
            Local::For {
                pattern,
                items,
                body,
            } => {
                let body = block(body, self.site);
                let (pattern, items) = (
                    written(pattern, || quote!(_)),
                    written(items, || quote!([()])),
                );
                quote!(for #pattern in #items #body)
            }
            Local::When(arms) => {
                let arms = arms.iter().map(|arm| {
                    let body = block(&arm.body, arm.keyword.start);
                    let test = arm.test.iter().map(|test| written(test, || quote!(true)));
                    quote!(#(if #test)* #body)
                });
                quote!(#(#arms)else*)
            }
            Local::Match { subject, arms } => {
                let arms = arms.iter().map(|(pattern, body)| {
                    let body = block(body, pattern.span());
                    let at = self.located(pattern.span());
                    let pattern = written(pattern, || quote!(_));
                    quote_spanned!(at=> #pattern => #body)
                });
                let subject = written(subject, || quote!(()));
                quote!(match #subject { #(#arms)* })
            }
        }
    }
}
