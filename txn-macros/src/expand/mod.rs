//! Syntax tree to calls into the runtime's `__private` module.
//!
//! Both dialects expand alike: each runtime gives the same names its own meaning. Every operand is
//! borrowed, converted and bound by a statement of its own, in source order. Its temporaries
//! therefore end there, and only the runtime's own `Send` values live across a later `.await`.

mod access;
mod body;
mod cond;
mod operand;
mod warnings;

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};

use crate::errors::Place;
use crate::syntax::{Body, Cond};

/// Expands `txn!`. `runtime` is the `$crate` of the crate that exports it.
pub(crate) fn txn(body: &Body, runtime: Option<TokenTree>) -> TokenStream {
    Block::new(runtime).finish(|block| block.body(body))
}

/// Expands `cond!`.
pub(crate) fn cond(cond: &Cond, runtime: Option<TokenTree>) -> TokenStream {
    Block::new(runtime).finish(|block| {
        let term = block.cond(cond);
        block.call("cond", quote!(#term))
    })
}

/// A Rust block being written.
struct Block {
    runtime: Option<TokenTree>,
    /// The hygiene of the `macro_rules!` shim, which `runtime` needs and our locals share.
    site: Span,
    statements: TokenStream,
    /// How many locals are in scope, which numbers the next one.
    locals: usize,
}

impl Block {
    fn new(runtime: Option<TokenTree>) -> Block {
        let site = runtime
            .as_ref()
            .map_or_else(Span::mixed_site, TokenTree::span);
        Block {
            runtime,
            site,
            statements: TokenStream::new(),
            locals: 0,
        }
    }

    /// The block in braces, ending in the expression that `fill` returns.
    fn finish(mut self, fill: impl FnOnce(&mut Block) -> TokenStream) -> TokenStream {
        let value = fill(&mut self);
        let statements = self.statements;
        quote!({ #statements #value })
    }

    /// A block inside this one.
    fn inner(&self, fill: impl FnOnce(&mut Block) -> TokenStream) -> TokenStream {
        Block {
            locals: self.locals,
            ..Block::new(self.runtime.clone())
        }
        .finish(fill)
    }

    /// The path of an item of the runtime.
    fn item(&self, name: &str) -> TokenStream {
        let (runtime, name) = (&self.runtime, word(name));
        quote!(#runtime::__private::#name)
    }

    /// A call of one of the runtime's functions.
    fn call(&self, name: &str, arguments: TokenStream) -> TokenStream {
        let function = self.item(name);
        quote!(#function(#arguments))
    }

    /// The path of an item, placed so that a type error in a call of it points at the user's tokens.
    fn item_at(&self, name: &str, at: Place) -> TokenStream {
        let (mut runtime, start) = (self.runtime.clone(), self.site.located_at(at.start));
        runtime
            .iter_mut()
            .for_each(|runtime| runtime.set_span(start));
        let name = Ident::new(name, self.site.located_at(at.end));
        quote_spanned!(start=> #runtime::__private::#name)
    }

    /// A call, placed likewise.
    fn call_at(&self, name: &str, arguments: TokenStream, at: Place) -> TokenStream {
        let function = self.item_at(name, at);
        quote_spanned!(self.site.located_at(at.end)=> #function(#arguments))
    }

    /// `&local`, placed likewise.
    fn borrow_at(&self, local: &Ident, at: Place) -> TokenStream {
        let mut local = local.clone();
        local.set_span(self.site.located_at(at.end));
        quote_spanned!(self.site.located_at(at.start)=> &#local)
    }

    /// A name that no operand can see or shadow. Hygiene does not hide a `const`, hence the prefix.
    fn local(&mut self) -> Ident {
        self.locals += 1;
        Ident::new(&format!("txn_{}", self.locals), self.site)
    }

    /// Evaluates `value` now, and names the result.
    fn bind(&mut self, value: impl ToTokens) -> Ident {
        let name = self.local();
        self.statements.extend(quote!(let #name = #value;));
        name
    }

    /// Like [`bind`](Self::bind), for a builder.
    fn bind_mut(&mut self, value: impl ToTokens) -> Ident {
        let name = self.local();
        self.statements.extend(quote!(let mut #name = #value;));
        name
    }
}

fn word(name: &str) -> Ident {
    Ident::new(name, Span::call_site())
}
