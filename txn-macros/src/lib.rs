//! The procedural macros behind `txn!`, `cond!`, `key!` and `keys!`.
//!
//! Do not depend on this crate. `txn-runtime` (etcd) and `txn-redis` export the macros and
//! document them. Each wraps an entry point here, and passes its own `$crate` as the first token.

mod audience;
mod check;
mod errors;
mod expand;
mod keys;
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
    entry(Macro::Txn, Dialect::Etcd, input)
}

/// Expands `txn_runtime::cond!`.
#[proc_macro]
pub fn etcd_cond(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    entry(Macro::Cond, Dialect::Etcd, input)
}

/// Expands `txn_redis::txn!`.
#[proc_macro]
pub fn redis_txn(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    entry(Macro::Txn, Dialect::Redis, input)
}

/// Expands `txn_redis::cond!`.
#[proc_macro]
pub fn redis_cond(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    entry(Macro::Cond, Dialect::Redis, input)
}

/// Expands `txn_runtime::key!`.
#[proc_macro]
pub fn etcd_key(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    entry(Macro::Key, Dialect::Etcd, input)
}

/// Expands `txn_redis::key!`.
#[proc_macro]
pub fn redis_key(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    entry(Macro::Key, Dialect::Redis, input)
}

/// Expands `txn_runtime::keys!`.
#[proc_macro]
pub fn etcd_keys(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    keys::run(Dialect::Etcd, input.into()).into()
}

/// Expands `txn_redis::keys!`.
#[proc_macro]
pub fn redis_keys(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    keys::run(Dialect::Redis, input.into()).into()
}

fn entry(
    which: Macro,
    dialect: Dialect,
    input: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    run(which, dialect, Audience::of_this_process(), input.into()).into()
}

#[derive(Clone, Copy)]
enum Macro {
    Txn,
    Cond,
    Key,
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
        Macro::Key => {
            let string = parse::key(cursor).ok();
            errors.or_else(|| {
                string
                    .map(|string| block.into_key(&string))
                    .unwrap_or_default()
            })
        }
    };
    match outline {
        Some(outline) => expand::with_outline(outline.into_marks(), dialect, expansion),
        None => expansion,
    }
}
