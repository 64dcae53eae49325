//! `if`, lists of ops, and the constructs that Rust decides.

use proc_macro2::{Delimiter, Ident, Span, TokenStream, TokenTree};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;

use super::Block;
use crate::syntax::{Body, Local, Op, OpKind, Operand};

impl Block {
    /// Binds the operands of `body`, and returns the expression of its `Txn`.
    pub(super) fn body(&mut self, body: &Body) -> TokenStream {
        match body {
            Body::Ops(ops) => self.list(ops),
            Body::If(conditional) => {
                let cond = self.cond(&conditional.cond);
                let then = self.list(&conditional.then);
                let otherwise = self.body(&conditional.otherwise);
                self.call("branch", quote!(#cond, #then, #otherwise))
            }
        }
    }

    fn list(&mut self, ops: &[Op]) -> TokenStream {
        if ops.is_empty() {
            return self.call("nothing", TokenStream::new());
        }
        let capacity = ops
            .iter()
            .filter(|op| matches!(op.kind, OpKind::Access(_)))
            .count();
        let list = self.bind_mut(self.call("list", quote!(#capacity)));
        let mut yields = Vec::new();
        for op in ops {
            let statement = self.op(&list, op);
            if op.yields() {
                yields.push(self.bind(statement));
            } else {
                self.statements.extend(quote!(#statement;));
            }
        }
        match yields.as_slice() {
            [] => quote!(#list.silent()),
            [only] => quote!(#list.yielding(#only)),
            several => {
                let tuple = self.call("tuple", quote!((#(#several),*)));
                quote!(#list.yielding(#tuple))
            }
        }
    }

    /// An expression that adds `op` to `list`. If the op yields, its value stands for the output.
    fn op(&mut self, list: &Ident, op: &Op) -> TokenStream {
        let txn = match &op.kind {
            OpKind::Access(access) => return self.access(list, access),
            OpKind::Revision => return quote!(#list.revision()),
            OpKind::Run(txn) => {
                let txn = self.bind(self.call_at("fragment", moved(txn), txn.at));
                quote!(#txn)
            }
            OpKind::Block(body) => self.body(body),
            OpKind::Local(local) if op.yields() => self.local_txn(local),
            OpKind::Local(local) => {
                return self.control(local, |block, body| {
                    let txn = block.body(body);
                    quote!(#list.run(#txn);)
                });
            }
        };
        quote!(#list.run(#txn))
    }

    /// Binds the `Txn` of a `for`, `when` or `match` that yields.
    fn local_txn(&mut self, local: &Local<Body>) -> TokenStream {
        let txn = match local {
            Local::For { .. } => {
                let each = self.bind_mut(self.call("each", TokenStream::new()));
                let statement = self.control(local, |block, body| {
                    let txn = block.body(body);
                    quote!(#each.push(#txn);)
                });
                self.statements.extend(statement);
                return quote!(#each.finish());
            }
            Local::When { .. } => {
                let when = self.control(local, |block, body| {
                    let txn = block.body(body);
                    block.call("applied", txn)
                });
                let skipped = self.call("skipped", TokenStream::new());
                self.bind(quote!(#when else { #skipped }))
            }
            Local::Match { .. } => self.bind(self.control(local, Block::body)),
        };
        quote!(#txn)
    }

    /// Rust's `for`, `if` or `match`, with a block for each body that ends as `fill` says.
    pub(super) fn control<B>(
        &self,
        local: &Local<B>,
        fill: impl Fn(&mut Block, &B) -> TokenStream,
    ) -> TokenStream {
        let block = |body: &B| self.inner(|block| fill(block, body));
        match local {
            Local::For {
                pattern,
                items,
                body,
            } => {
                let body = block(body);
                quote!(for #pattern in #items #body)
            }
            Local::When { test, body, .. } => {
                let body = block(body);
                quote!(if #test #body)
            }
            Local::Match { subject, arms } => {
                let arms = arms.iter().map(|(pattern, body)| {
                    let body = block(body);
                    // Arms that yield different types are then reported at their patterns.
                    quote_spanned!(self.site.located_at(pattern.span())=> #pattern => { let txn_arm = #body; txn_arm })
                });
                quote!(match #subject { #(#arms)* })
            }
        }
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
