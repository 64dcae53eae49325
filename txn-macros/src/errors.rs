//! The one sink for errors, so that a build reports every mistake in a call.

use std::cell::RefCell;

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};

/// A run of tokens. Stable Rust cannot join spans, so both ends are kept.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub start: Span,
    pub end: Span,
}

impl Place {
    /// From the start of this place to the end of `last`.
    pub(crate) fn to(self, last: Place) -> Place {
        Place {
            start: self.start,
            end: last.end,
        }
    }
}

impl From<Span> for Place {
    fn from(span: Span) -> Place {
        Place {
            start: span,
            end: span,
        }
    }
}

/// Proof that a mistake has been reported, so callers need say nothing more.
pub(crate) struct Reported(());

/// The result of parsing or checking one piece.
pub(crate) type Checked<T> = Result<T, Reported>;

/// The mistakes found so far.
#[derive(Default)]
pub(crate) struct Errors(RefCell<Vec<(Place, String)>>);

impl Errors {
    /// Records a mistake.
    pub(crate) fn report(&self, at: Place, message: impl Into<String>) -> Reported {
        self.0.borrow_mut().push((at, message.into()));
        Reported(())
    }

    /// The errors as one expression, or `expand()` if there are none.
    ///
    /// The last `compile_error!` is the block's value. rustc gives it the error type, which keeps
    /// every later use of the transaction quiet.
    pub(crate) fn or_else(self, expand: impl FnOnce() -> TokenStream) -> TokenStream {
        let calls = self.into_calls();
        if calls.is_empty() {
            return expand();
        }
        quote!({ #(#calls);* })
    }

    /// The errors as items, and then `items`.
    pub(crate) fn before_items(self, items: TokenStream) -> TokenStream {
        let calls = self.into_calls();
        quote!(#(#calls;)* #items)
    }

    fn into_calls(self) -> Vec<TokenStream> {
        let calls = self.0.into_inner().into_iter().map(|(at, message)| {
            let name = quote_spanned!(at.start=> ::core::compile_error!);
            quote_spanned!(at.end=> #name(#message))
        });
        calls.collect()
    }
}
