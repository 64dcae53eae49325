//! A local index of some keys, kept current in the background. A cache is one, and so are a lock's
//! line and a queue's backlog.
//!
//! It has one writer, which applies the updates of a [`ListWatch`]. They have no gaps: after a broken stream,
//! or whenever events may have been lost, the keys are listed again.

use std::sync::{Arc, Mutex};

use tokio::runtime::Handle;
use tokio::time::timeout_at;
use txn_core::error::{Error, ErrorKind, SetOutcome, not_executed};
use txn_core::retry::{Backoff, pause_after_failure};
use txn_core::task::background::catch_panic;
use txn_core::task::runtimes::RoamingTask;
use txn_core::task::sync::{Signal, locked};

use super::list_watch::{AfterBreak, ListWatch, Update};
use super::listing::Listed;
use super::summary::Summary;
use crate::context::Context;
use crate::watch::Subscription;

/// What a replica keeps.
pub(crate) trait Index: Sized + Send + 'static {
    /// Applies an update. No other update is applied meanwhile.
    ///
    /// It takes the lock itself, so that it can do slow work outside it. It must pass `stamp` to
    /// [`View::advance`] in the same step in which its change becomes visible.
    fn apply(view: &Signal<View<Self>>, update: Update, stamp: Stamp);

    /// How many keys it has.
    fn keys(&self) -> usize;

    /// Learns of an error that waiting will not cure.
    fn fail(&mut self, _: &Error) {}
}

/// An index, and how current it is.
pub(crate) struct View<D> {
    /// The index is the store at this revision. 0 until it is filled.
    pub(crate) revision: i64,
    /// The writer's [witness](ListWatch::witness), while it is watching.
    witness: Option<Arc<Subscription>>,
    /// Why it is not current.
    failure: Option<Error>,
    /// How many failures have been reported.
    failures: u64,
    pub(crate) index: D,
}

/// Where an update leaves a view.
pub(crate) struct Stamp {
    revision: i64,
}

impl<D> View<D> {
    pub(crate) fn advance(&mut self, stamp: Stamp) {
        self.revision = stamp.revision;
        self.failure = None;
    }

    fn has_witness(&self, witness: &Arc<Subscription>) -> bool {
        self.witness
            .as_ref()
            .is_some_and(|own| Arc::ptr_eq(own, witness))
    }
}

struct Shared<D> {
    view: Signal<View<D>>,
    /// Held while an update is being applied.
    applying: Mutex<()>,
}

/// Its tasks end when it is dropped.
pub(crate) struct Replica<D> {
    context: Context,
    listed: Listed,
    shared: Arc<Shared<D>>,
    writer: RoamingTask,
}

impl<D: Index> Replica<D> {
    /// A replica that starts when it is first waited on.
    pub(crate) fn new(context: Context, listed: Listed, index: D) -> Self {
        let view = Signal::new(View {
            revision: 0,
            witness: None,
            failure: None,
            failures: 0,
            index,
        });
        Replica {
            context,
            listed,
            shared: Arc::new(Shared {
                view,
                applying: Default::default(),
            }),
            writer: RoamingTask::default(),
        }
    }

    /// Makes sure that it is kept current for as long as the caller's runtime runs.
    pub(crate) fn keep_current(&self) {
        self.writer.ensure(&Handle::current(), || {
            let (context, listed) = (self.context.clone(), self.listed.clone());
            let shared = Arc::clone(&self.shared);
            move || write(context.clone(), listed.clone(), Arc::clone(&shared))
        });
    }

    /// Waits until it is filled and `look` finds something, or until its writer reports an error.
    ///
    /// An outage is reported once every deadline. An error that will not pass is reported at once.
    pub(crate) async fn wait_for<R>(
        &self,
        look: impl FnMut(&mut View<D>) -> Option<R>,
    ) -> Result<R, Error> {
        let mut known = self.view().lock().failures;
        self.wait_knowing(&mut known, look).await
    }

    /// Like [`wait_for`](Self::wait_for), for a caller that keeps count of the reports it has had.
    /// It also gets the report of a lasting outage that came between two of its calls.
    pub(super) async fn wait_knowing<R>(
        &self,
        known: &mut u64,
        mut look: impl FnMut(&mut View<D>) -> Option<R>,
    ) -> Result<R, Error> {
        self.keep_current();
        self.view()
            .wait_for(|view| {
                if let Some(found) = (view.revision > 0).then(|| look(view)).flatten() {
                    return Some(Ok(found));
                }
                let error = view.failure.as_ref()?;
                let is_news = std::mem::replace(known, view.failures) < view.failures;
                (is_news || !error.is_transient()).then(|| Err(error.clone()))
            })
            .await
    }

    /// Waits until it holds everything that was committed before this call.
    ///
    /// A quiet watch cannot tell "nothing has changed" from "the change is still on its way", so we
    /// ask etcd for a [`Summary`].
    /// Revisions can be compared only within one history, so the writer's witness must outlast the read.
    pub(crate) async fn sync(&self) -> Result<(), Error> {
        let watched = |view: &mut View<D>| {
            let witness = view.witness.clone().filter(|witness| witness.is_live())?;
            Some((view.revision, witness))
        };
        let late = |_| {
            not_executed(
                ErrorKind::Timeout,
                "the watch did not catch up with etcd before the deadline",
            )
        };
        let budget = self.context.call().budget;
        loop {
            let (had, witness) = self.wait_for(watched).await?;
            let shown = had.max(witness.member_revision());
            let summary = Summary::read(self.context.call(), &self.listed, had).await?;
            if summary.revision < shown {
                witness.disown_stream();
            }
            let caught_up = timeout_at(budget.wait_limit(), self.catch_up(summary, shown, witness));
            if caught_up.await.map_err(late)?? {
                return Ok(());
            }
        }
    }

    /// Waits until the index matches `summary`. False if it has been listed again, or has to be.
    async fn catch_up(
        &self,
        summary: Summary,
        shown: i64,
        witness: Arc<Subscription>,
    ) -> Result<bool, Error> {
        let is_same_history = tokio::select! {
            biased;
            replaced = self.wait_for(|view| (!view.has_witness(&witness)).then_some(false)) => replaced?,
            vouches = witness.vouches_for(summary.revision), if summary.revision >= shown => vouches,
        };
        if !is_same_history {
            return Ok(false);
        }
        let is_current = |view: &View<D>| {
            view.revision >= summary.revision
                || view.has_witness(&witness) && summary.matches(view.revision, view.index.keys())
        };
        let is_replaced = |view: &View<D>| view.witness.is_some() && !view.has_witness(&witness);
        self.wait_for(|view| (is_current(view) || is_replaced(view)).then_some(()))
            .await?;
        // The writer may have applied more meanwhile, such as the put of a key whose delete it has
        // yet to see. So the test is made again, with the writer held off.
        let _applying = locked(&self.shared.applying);
        Ok(self.view().update(|view| {
            let is_current = is_current(view);
            if is_current {
                // What we lack has left the keys as they were.
                view.revision = view.revision.max(summary.revision);
            }
            is_current
        }))
    }
}

impl<D> Replica<D> {
    pub(crate) fn view(&self) -> &Signal<View<D>> {
        &self.shared.view
    }
}

/// Keeps the view current, for ever.
async fn write<D: Index>(context: Context, listed: Listed, shared: Arc<Shared<D>>) {
    let start = || ListWatch::new(context.clone(), listed.clone(), None, AfterBreak::ListAgain);
    let (mut list_watch, mut refusals) = (start(), Backoff::REFUSAL);
    loop {
        shared.set_witness(list_watch.witness());
        let step = async {
            if let Some(update) = list_watch.advance().await? {
                shared.apply(update);
            }
            Ok(())
        };
        let Err(error) = catch_panic(step).await else {
            refusals = Backoff::REFUSAL;
            continue;
        };
        shared.report(error.clone().into_not_executed());
        pause_after_failure().await;
        if !error.is_transient() {
            // A permission may be granted later, so it goes on trying, but slowly.
            list_watch = start();
            shared.set_witness(None);
            refusals.pause().await;
        }
    }
}

impl<D: Index> Shared<D> {
    fn apply(&self, mut update: Update) {
        let _applying = locked(&self.applying);
        let revision = update.revision();
        if let Update::Changes(changes) = &mut update {
            // `sync` moves the view on too.
            let has = self.view.lock().revision;
            changes.retain(|change| change.revision() > has);
            if changes.is_empty() {
                return;
            }
        }
        D::apply(&self.view, update, Stamp { revision });
    }

    fn set_witness(&self, witness: Option<Arc<Subscription>>) {
        let address = |witness: &Option<Arc<Subscription>>| witness.as_ref().map(Arc::as_ptr);
        if address(&witness) != address(&self.view.lock().witness) {
            self.view.update(|view| {
                view.failure.take_if(|_| witness.is_some());
                view.witness = witness;
            });
        }
    }

    fn report(&self, error: Error) {
        self.view.update(|view| {
            if !error.is_transient() {
                view.index.fail(&error);
            }
            view.failures += 1;
            view.failure = Some(error);
        });
    }
}
