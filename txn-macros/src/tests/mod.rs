//! The stages together, with no compiler behind them.

mod expansions;
mod soup;

use proc_macro2::TokenStream;

use crate::syntax::Dialect;

/// The expansion of `txn! { source }`, with `rt` for the runtime crate.
fn expand(dialect: Dialect, source: &str) -> TokenStream {
    crate::txn(dialect, format!("rt {source}").parse().unwrap())
}
