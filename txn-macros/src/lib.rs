//! The procedural macros behind `txn!` and `cond!`.
//!
//! Do not depend on this crate. `txn-runtime` (etcd) and `txn-redis` export the macros and
//! document them. Each wraps an entry point here, and passes its own `$crate` as the first token.

mod audience;
mod check;
mod errors;
mod expand;
mod outline;
mod parse;
mod syntax;
#[cfg(test)]
mod tests;

use proc_macro2::TokenStream;

use audience::Audience;
use errors::Errors;
use outline::Outline;
use syntax::Dialect;

/// Expands `txn_runtime::txn!`.
#[proc_macro]
pub fn etcd_txn(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    run(
        Macro::Txn,
        Dialect::Etcd,
        Audience::of_this_process(),
        input.into(),
    )
    .into()
}

/// Expands `txn_runtime::cond!`.
#[proc_macro]
pub fn etcd_cond(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    run(
        Macro::Cond,
        Dialect::Etcd,
        Audience::of_this_process(),
        input.into(),
    )
    .into()
}

/// Expands `txn_redis::txn!`.
#[proc_macro]
pub fn redis_txn(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    run(
        Macro::Txn,
        Dialect::Redis,
        Audience::of_this_process(),
        input.into(),
    )
    .into()
}

/// Expands `txn_redis::cond!`.
#[proc_macro]
pub fn redis_cond(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    run(
        Macro::Cond,
        Dialect::Redis,
        Audience::of_this_process(),
        input.into(),
    )
    .into()
}

#[derive(Clone, Copy)]
enum Macro {
    Txn,
    Cond,
}

fn run(which: Macro, dialect: Dialect, audience: Audience, input: TokenStream) -> TokenStream {
    let mut tokens = input.into_iter();
    let block = expand::Block::new(tokens.next(), dialect, audience);
    let errors = Errors::default();
    let outline = (audience == Audience::Editor).then(Outline::default);
    let cursor = parse::Cursor::new(tokens, dialect, &errors, outline.as_ref());
    let expansion = match which {
        Macro::Txn => {
            let body = parse::txn(cursor);
            check::txn(&body, dialect, &errors);
            errors.or_else(|| block.into_txn(&body))
        }
        Macro::Cond => {
            let cond = parse::cond(cursor);
            check::cond(&cond, dialect, &errors);
            errors.or_else(|| block.into_cond(&cond))
        }
    };
    match outline {
        Some(outline) => expand::with_outline(outline.into_marks(), dialect, expansion),
        None => expansion,
    }
}
