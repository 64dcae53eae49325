//! A local copy that keeps itself current, and is read through snapshots.

use std::fmt;
use std::sync::Arc;

use tokio::runtime::Handle;
use txn_core::error::Error;
use txn_core::task::sync::Signal;

use super::fingerprint::Fingerprint;
use super::list_watch::Update;
use super::listing::Listed;
use super::replica::{Index, Replica, Stamp, View};
use crate::context::Context;

/// A local copy of several listings, from [`Store::cache_all`](crate::Store::cache_all). It is kept
/// current in the background, until its last clone is dropped.
///
/// `S` is a tuple with a [`Snapshot`](super::Snapshot) for each listing. They are always of one
/// revision, so they never show half of a transaction.
///
/// ```
/// use txn_runtime::{Error, Store, txn};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Error> {
/// # let store = Store::new(txn_runtime::testing::MemoryKv::new());
/// let listings = txn! { get prefix "/db/names/" as u64, keys prefix "/db/tables/" };
/// let mut catalog = store.cache_all(listings).await?;
/// assert!(catalog.snapshot().0.is_empty());
///
/// txn! { put "/db/names/orders" = 7, put "/db/tables/7" = "…" }.commit(&store).await?;
/// let (names, tables) = catalog.changed().await?;
/// assert_eq!((names.len(), tables.len()), (1, 1));
///
/// txn! { delete "/db/names/orders", delete "/db/tables/7" }.commit(&store).await?;
/// let (names, tables) = catalog.sync().await?;
/// assert!(names.is_empty() && tables.is_empty());
/// # Ok(()) }
/// ```
pub struct Caches<S> {
    replica: Arc<Replica<Contents<S>>>,
    /// How many updates this clone has seen.
    seen: u64,
    /// How many reports of an outage this clone has had.
    known_failures: u64,
    /// [`Replica::keep_current`], for the methods that do not need `S` to be `Send`.
    keep_current: fn(&Replica<Contents<S>>),
}

/// How snapshots of the type `S` are made.
#[expect(
    unnameable_types,
    reason = "it is reached only through a hidden method"
)]
pub struct Recipe<S> {
    pub(super) listed: Listed,
    pub(super) empty: S,
    pub(super) apply: Box<Apply<S>>,
    pub(super) set_revision: fn(&mut S, i64),
}

/// Applies an update, and says whether that changed the snapshots.
type Apply<S> = dyn Fn(&mut S, Update) -> bool + Send + Sync;

struct Contents<S> {
    recipe: Arc<Recipe<S>>,
    snapshots: S,
    updates: u64,
    /// Of the listed keys. It keeps a list that shows nothing new from counting as a change.
    fingerprint: Option<Fingerprint>,
    keys: usize,
}

impl<S: Clone + Send + Sync + 'static> Index for Contents<S> {
    fn apply(view: &Signal<View<Self>>, update: Update, stamp: Stamp) {
        let (recipe, mut snapshots, mut fingerprint) = {
            let contents = &mut view.lock().index;
            let recipe = Arc::clone(&contents.recipe);
            (
                recipe,
                contents.snapshots.clone(),
                contents.fingerprint.take(),
            )
        };
        let may_be_change = match &update {
            Update::Reset { entries, .. } => {
                let listed = Fingerprint::of(entries, &recipe.listed);
                fingerprint.replace(listed) != fingerprint
            }
            Update::Changes(changes) => {
                if let Some(fingerprint) = &mut fingerprint {
                    fingerprint.apply(changes);
                }
                true
            }
        };
        // Decoding the new values and dropping the old ones is the user's code, and may be slow.
        let is_change = may_be_change && (recipe.apply)(&mut snapshots, update);
        let _old = view.update(|view| {
            view.advance(stamp);
            view.index.updates += u64::from(is_change);
            view.index.keys = fingerprint.as_ref().map_or(0, Fingerprint::keys);
            view.index.fingerprint = fingerprint;
            std::mem::replace(&mut view.index.snapshots, snapshots)
        });
    }

    fn keys(&self) -> usize {
        self.keys
    }
}

fn snapshots_of<S: Clone>(view: &View<Contents<S>>) -> S {
    let mut snapshots = view.index.snapshots.clone();
    (view.index.recipe.set_revision)(&mut snapshots, view.revision);
    snapshots
}

impl<S: Clone> Caches<S> {
    /// The keys as they are here now, like [`Cache::snapshot`](super::Cache::snapshot).
    /// [`Caches`] has an example.
    pub fn snapshot(&self) -> S {
        // The runtime that filled the cache may be idle, or gone.
        if Handle::try_current().is_ok() {
            (self.keep_current)(&self.replica);
        }
        self.peek()
    }

    pub(super) fn peek(&self) -> S {
        snapshots_of(&self.replica.view().lock())
    }
}

impl<S: Clone + Send + Sync + 'static> Caches<S> {
    /// Starts a copy, and waits until it is filled.
    pub(super) async fn fill(context: &Context, recipe: Recipe<S>) -> Result<Caches<S>, Error> {
        let listed = recipe.listed.clone();
        let contents = Contents {
            snapshots: recipe.empty.clone(),
            recipe: Arc::new(recipe),
            updates: 0,
            fingerprint: None,
            keys: 0,
        };
        let replica = Replica::new(context.clone(), listed, contents);
        let seen = replica.wait_for(|view| Some(view.index.updates)).await?;
        Ok(Caches {
            replica: Arc::new(replica),
            seen,
            known_failures: 0,
            keep_current: Replica::keep_current,
        })
    }

    /// Waits for a change in any listing that no `changed()` of this clone has returned yet.
    /// [`Caches`] has an example.
    ///
    /// It fails, and can be dropped, as [`Cache::changed`](super::Cache::changed) can.
    pub async fn changed(&mut self) -> Result<S, Error> {
        let seen = self.seen;
        let unseen = |view: &mut View<Contents<S>>| {
            (view.index.updates > seen).then(|| (view.index.updates, snapshots_of(view)))
        };
        let waited = self.replica.wait_knowing(&mut self.known_failures, unseen);
        let (updates, snapshots) = waited.await?;
        self.seen = updates;
        Ok(snapshots)
    }

    /// Snapshots that hold everything that was committed before this call. [`Caches`] has an example.
    ///
    /// It costs, fails and can be dropped as [`Cache::sync`](super::Cache::sync) does.
    pub async fn sync(&self) -> Result<S, Error> {
        self.replica.sync().await?;
        Ok(self.snapshot())
    }
}

impl<S> Clone for Caches<S> {
    fn clone(&self) -> Self {
        Caches {
            replica: Arc::clone(&self.replica),
            ..*self
        }
    }
}

impl<S: Clone + fmt::Debug> fmt::Debug for Caches<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Caches").field(&self.peek()).finish()
    }
}
