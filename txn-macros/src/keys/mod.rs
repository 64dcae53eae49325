//! `keys!`: a block of entries becomes a struct for each, and an enum of them all.
//!
//! After a mistake, every entry that has a name is still expanded. So the code that uses the block
//! stays quiet, and an editor goes on completing its names.

mod automaton;
mod expand;
mod overlap;
mod parse;
mod pattern;
mod relations;
mod syntax;
#[cfg(test)]
mod tests;

use proc_macro2::TokenStream;

use crate::errors::Errors;
use crate::syntax::Dialect;

/// Expands `keys!`. The first token is the `$crate` of the crate that exports it.
pub(crate) fn run(dialect: Dialect, input: TokenStream) -> TokenStream {
    let mut tokens = input.into_iter();
    let runtime = tokens.next();
    let errors = Errors::default();
    let items = parse::keyspace(tokens.collect(), &errors).map(|keyspace| {
        let pattern = |entry| pattern::of(entry, dialect, &errors);
        let patterns: Vec<_> = keyspace.entries.iter().map(pattern).collect();
        let relations = relations::of(&keyspace.entries, &patterns, &errors);
        expand::keyspace(runtime, &keyspace, &patterns, &relations)
    });
    errors.before_items(items.unwrap_or_default())
}
