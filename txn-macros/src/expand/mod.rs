//! Syntax tree to calls into the runtime's `__private` module.
//!
//! Both dialects expand alike: each runtime gives the same names its own meaning. Every operand is
//! borrowed, converted and bound by a statement of its own, in source order. Its temporaries
//! therefore end there, and only the runtime's own `Send` values live across a later `.await`.

mod access;
mod body;
mod cond;
mod editor;
mod flat;
mod local;
mod operand;
mod strings;

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};

pub(crate) use editor::with_outline;

use crate::audience::Audience;
use crate::errors::Place;
use crate::syntax::{Body, Cond, Dialect};

/// A Rust block being written.
pub(crate) struct Block {
    /// The `$crate` of the crate that exports the macro.
    runtime: Option<TokenTree>,
    dialect: Dialect,
    audience: Audience,
    /// The hygiene of the `macro_rules!` shim, which `runtime` needs and our locals share.
    site: Span,
    statements: TokenStream,
    /// How many locals are in scope, which numbers the next one.
    locals: usize,
}

impl Block {
    pub(crate) fn new(runtime: Option<TokenTree>, dialect: Dialect, audience: Audience) -> Block {
        let site = runtime
            .as_ref()
            .map_or_else(Span::mixed_site, TokenTree::span);
        Block {
            runtime,
            dialect,
            audience,
            site,
            statements: TokenStream::new(),
            locals: 0,
        }
    }

    /// Expands `txn!`.
    pub(crate) fn into_txn(self, body: &Body) -> TokenStream {
        self.finish(|block| block.body(body))
    }

    /// Expands `cond!`.
    pub(crate) fn into_cond(self, cond: &Cond) -> TokenStream {
        self.finish(|block| {
            let term = block.cond(cond);
            block.call("cond", term)
        })
    }

    /// The span for a token of ours that rustc is to report at the user's token `at`. An editor
    /// would take such a token for the user's, and show our names in its hover.
    fn located(&self, at: Span) -> Span {
        match self.audience {
            Audience::Compiler => self.site.located_at(at),
            Audience::Editor => self.site,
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
            ..Block::new(self.runtime.clone(), self.dialect, self.audience)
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
        let (mut runtime, start) = (self.runtime.clone(), self.located(at.start));
        runtime
            .iter_mut()
            .for_each(|runtime| runtime.set_span(start));
        let name = Ident::new(name, self.located(at.end));
        quote_spanned!(start=> #runtime::__private::#name)
    }

    /// A call, placed likewise.
    fn call_at(&self, name: &str, arguments: TokenStream, at: Place) -> TokenStream {
        let function = self.item_at(name, at);
        quote_spanned!(self.located(at.end)=> #function(#arguments))
    }

    /// A local, placed likewise.
    fn local_at(&self, local: &Ident, at: Place) -> Ident {
        let mut local = local.clone();
        local.set_span(self.located(at.end));
        local
    }

    /// `&local`, placed likewise.
    fn borrow_at(&self, local: &Ident, at: Place) -> TokenStream {
        let local = self.local_at(local, at);
        quote_spanned!(self.located(at.start)=> &#local)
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
