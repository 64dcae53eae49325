//! The stages together, with no compiler behind them.

mod editor;
mod expansions;
mod soup;

use proc_macro2::TokenStream;

use crate::Macro;
use crate::audience::Audience;
use crate::syntax::Dialect;

/// The expansion of `txn! { source }`, with `rt` for the runtime crate.
fn expand(dialect: Dialect, source: &str) -> TokenStream {
    run(Macro::Txn, dialect, Audience::Compiler, source)
}

fn run(which: Macro, dialect: Dialect, audience: Audience, source: &str) -> TokenStream {
    crate::run(
        which,
        dialect,
        audience,
        format!("rt {source}").parse().unwrap(),
    )
}
