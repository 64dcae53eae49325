//! The procedural macros behind `txn!` and `cond!`.
//!
//! Do not depend on this crate. `txn-runtime` (etcd) and `txn-redis` export the macros and
//! document them. Each wraps an entry point here, and passes its own `$crate` as the first token.

mod check;
mod errors;
mod expand;
mod parse;
mod syntax;
#[cfg(test)]
mod tests;

use proc_macro2::TokenStream;

use errors::Errors;
use syntax::Dialect;

/// Expands `txn_runtime::txn!`.
#[proc_macro]
pub fn etcd_txn(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    txn(Dialect::Etcd, input.into()).into()
}

/// Expands `txn_runtime::cond!`.
#[proc_macro]
pub fn etcd_cond(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    cond(Dialect::Etcd, input.into()).into()
}

/// Expands `txn_redis::txn!`.
#[proc_macro]
pub fn redis_txn(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    txn(Dialect::Redis, input.into()).into()
}

/// Expands `txn_redis::cond!`.
#[proc_macro]
pub fn redis_cond(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    cond(Dialect::Redis, input.into()).into()
}

fn txn(dialect: Dialect, input: TokenStream) -> TokenStream {
    let mut tokens = input.into_iter();
    let runtime = tokens.next();
    let errors = Errors::default();
    let body = parse::txn(tokens, dialect, &errors);
    check::txn(&body, dialect, &errors);
    errors.or_else(|| expand::txn(&body, runtime))
}

fn cond(dialect: Dialect, input: TokenStream) -> TokenStream {
    let mut tokens = input.into_iter();
    let runtime = tokens.next();
    let errors = Errors::default();
    let cond = parse::cond(tokens, dialect, &errors);
    check::cond(&cond, dialect, &errors);
    errors.or_else(|| expand::cond(&cond, runtime))
}
