//! `cache_all`: several listings in one local copy.
//!
//! etcd orders the events of one watch, but not those of two. So one watch covers all the listings,
//! and each snapshot takes its own keys from every update.

use txn_core::error::{Error, ErrorKind};

use super::caches::{Caches, Recipe};
use super::listing::{EntryReader, Listed, Listing};
use super::snapshot::Snapshot;
use crate::context::Context;
use crate::txn::Txn;

/// The output of a transaction that is two to eight [`Listing`]s. Sealed.
#[diagnostic::on_unimplemented(
    message = "a transaction that yields `{Self}` is not two to eight listings",
    label = "expected two to eight ops, each a `get` or a `keys`",
    note = "write `txn! {{ get prefix a as A, get prefix b as B }}`",
    note = "for one listing use `cache`, and for any other read `follow`"
)]
pub trait Listings: Sized {
    /// A tuple with a [`Snapshot`] for each listing.
    type Snapshots: Clone + Send + Sync + 'static;

    #[doc(hidden)]
    fn txn_recipe(source: Source<'_, Self>) -> Result<Recipe<Self::Snapshots>, Error>;
}

/// The listings, and the store that they are of.
#[expect(unnameable_types, reason = "that is what seals")]
pub struct Source<'a, L>(&'a Txn<L>, &'a Context);

macro_rules! listings {
    ($($listing:ident $index:tt),+) => {
        #[diagnostic::do_not_recommend]
        impl<$($listing: Listing<Value: Send + Sync + 'static>),+> Listings for ($($listing,)+) {
            type Snapshots = ($(Snapshot<$listing::Value>,)+);

            fn txn_recipe(source: Source<'_, Self>) -> Result<Recipe<Self::Snapshots>, Error> {
                let Source(listings, Context { namespace, .. }) = source;
                let each: [_; [$($index),+].len()] = Listed::each_of(listings, namespace)?;
                let readers = ($(EntryReader::of::<$listing>(namespace),)+);
                Ok(Recipe {
                    listed: Listed::union(&each),
                    empty: ($(Snapshot::<$listing::Value>::empty(),)+),
                    apply: Box::new(move |snapshots, update| {
                        $(snapshots.$index.apply(update.within(&each[$index]), &readers.$index);)+
                    }),
                    set_revision: |snapshots, revision| {
                        $(snapshots.$index.revision = revision;)+
                    },
                })
            }
        }
    };
}

listings!(A 0, B 1);
listings!(A 0, B 1, C 2);
listings!(A 0, B 1, C 2, D 3);
listings!(A 0, B 1, C 2, D 3, E 4);
listings!(A 0, B 1, C 2, D 3, E 4, F 5);
listings!(A 0, B 1, C 2, D 3, E 4, F 5, G 6);
listings!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7);

pub(crate) async fn cache_all<L: Listings>(
    context: &Context,
    listings: Txn<L>,
) -> Result<Caches<L::Snapshots>, Error> {
    context.check_backend("`cache_all`")?;
    let recipe = L::txn_recipe(Source(&listings, context))?;
    let cover = recipe.listed.keys.clone();
    let filled = Caches::fill(context, recipe).await;
    filled.map_err(|error| match error.kind() {
        ErrorKind::Auth => error.with_note(format_args!(
            "`cache_all` watches {}, which covers all its listings, and must be allowed to read that",
            cover.range()
        )),
        _ => error,
    })
}
