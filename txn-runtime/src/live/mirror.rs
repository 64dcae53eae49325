//! A local digest of some keys, kept current in the background. A cache is one, and so are a lock's
//! line and a queue's backlog.
//!
//! Each runtime that waits on a mirror feeds it too, since another runtime may be idle. The feeds
//! overlap, so an update is applied only as far as it is news.

use std::sync::{Arc, Mutex};

use tokio::runtime::Handle;
use tokio::time::timeout_at;

use super::feed::{AfterBreak, Feed, Update};
use super::listing::Listed;
use crate::common::background::{TaskPerRuntime, catch_panic};
use crate::common::error::{Error, ErrorKind, SetOutcome, is_transient, mismatch, refused};
use crate::common::retry::{jitter, pause_after_failure};
use crate::common::sync::{Signal, locked};
use crate::kv::Kv;
use crate::store::Store;
use crate::wire::{RangeRequest, Request, RequestOp, ResponseOp, SortOrder, SortTarget};

/// The round of [`jitter`] after which the pauses between refused tries start: at a quarter of a second.
const FIRST_REFUSAL_ROUND: usize = 7;

/// What a mirror keeps.
pub(crate) trait Digest: Sized + Send + 'static {
    /// How its feeds get over a broken watch.
    const AFTER_BREAK: AfterBreak = AfterBreak::Resume;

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

/// A digest, and how current it is.
pub(crate) struct View<D> {
    /// The digest is the store at this revision. 0 until it is filled.
    pub(crate) revision: i64,
    /// How often it has been reset.
    resets: u64,
    /// Why it is not current.
    failure: Option<Error>,
    /// How many failures have been reported.
    failures: u64,
    pub(crate) digest: D,
}

/// Where an update leaves a view.
pub(crate) struct Stamp {
    revision: i64,
    resets: u64,
}

impl<D> View<D> {
    pub(crate) fn advance(&mut self, stamp: Stamp) {
        (self.revision, self.resets, self.failure) = (stamp.revision, stamp.resets, None);
    }
}

struct Shared<D> {
    view: Signal<View<D>>,
    /// Held by the feed that is applying an update.
    applying: Mutex<()>,
}

/// Its tasks end when it is dropped.
pub(crate) struct Mirror<D> {
    store: Store,
    listed: Listed,
    shared: Arc<Shared<D>>,
    feeds: TaskPerRuntime,
}

impl<D: Digest> Mirror<D> {
    /// A mirror that starts when it is first waited on.
    pub(crate) fn new(store: Store, listed: Listed, digest: D) -> Self {
        let view = Signal::new(View {
            revision: 0,
            resets: 0,
            failure: None,
            failures: 0,
            digest,
        });
        Mirror {
            store,
            listed,
            shared: Arc::new(Shared {
                view,
                applying: Default::default(),
            }),
            feeds: TaskPerRuntime::default(),
        }
    }

    /// Makes sure that the caller's runtime feeds it.
    pub(crate) fn keep_current(&self) {
        self.feeds.ensure(&Handle::current(), || {
            feed(
                self.store.clone(),
                self.listed.clone(),
                Arc::clone(&self.shared),
            )
        });
    }

    /// Waits until it is filled and `look` finds something, or until its feed reports an error.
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
                (is_news || !is_transient(error)).then(|| Err(error.clone()))
            })
            .await
    }

    /// Waits until it holds everything that was committed before this call.
    ///
    /// A quiet watch cannot tell "nothing has changed" from "the change is still on its way". So we
    /// ask etcd for the newest put among the keys, and for their number. Once the digest has that
    /// put, only deletes can be missing, and each of those would show in the number.
    pub(crate) async fn sync(&self) -> Result<(), Error> {
        let call = self.store.call();
        loop {
            let (had, resets) = self
                .wait_for(|view| Some((view.revision, view.resets)))
                .await?;
            let (now, newest, total) = self.summary(had).await.map_err(Error::into_not_executed)?;
            let is_current = |view: &View<D>| {
                let has_all =
                    view.revision >= now || view.revision >= newest && view.digest.keys() == total;
                // If the store is behind what we had, it was restored, and a reset is on its way.
                view.resets == resets && now >= had && has_all
            };
            let late = |_| {
                refused(
                    ErrorKind::Timeout,
                    "the watch did not catch up with etcd before the deadline",
                )
            };
            let caught_up =
                self.wait_for(|view| (view.resets != resets || is_current(view)).then_some(()));
            timeout_at(call.budget.wait_limit(), caught_up)
                .await
                .map_err(late)??;
            // A feed may have applied more meanwhile, such as the put of a key whose delete it has
            // yet to see. So the test is made again, with the feeds held off.
            let _applying = locked(&self.shared.applying);
            if is_current(&self.view().lock()) {
                // What we lack has left the keys as they were, so they are also the store's at `now`.
                self.view()
                    .update(|view| view.revision = view.revision.max(now));
                return Ok(());
            }
        }
    }

    /// The store's revision, that of the newest put after `revision` (or 0), and the number of keys.
    async fn summary(&self, revision: i64) -> Result<(i64, i64, usize), Error> {
        let newest = RangeRequest {
            key: self.listed.keys.key.clone(),
            range_end: self.listed.keys.range_end.clone(),
            min_mod_revision: revision.saturating_add(1),
            sort_target: SortTarget::Mod,
            sort_order: SortOrder::Descend,
            limit: 1,
            keys_only: true,
            ..RangeRequest::default()
        };
        let reply = self
            .store
            .call()
            .execute(Request {
                success: vec![RequestOp::Range(newest)],
                ..Request::default()
            })
            .await?;
        let [ResponseOp::Range(page)] = &reply.responses[..] else {
            return Err(mismatch());
        };
        let total = page.count.try_into().map_err(|_| mismatch())?;
        Ok((
            reply.header.revision,
            page.kvs.first().map_or(0, |entry| entry.mod_revision),
            total,
        ))
    }
}

impl<D> Mirror<D> {
    pub(crate) fn view(&self) -> &Signal<View<D>> {
        &self.shared.view
    }
}

async fn feed<D: Digest>(store: Store, listed: Listed, shared: Arc<Shared<D>>) {
    let start = |how: AfterBreak| {
        let view = shared.view.lock();
        let after =
            Some(view.revision).filter(|revision| *revision > 0 && how == AfterBreak::Resume);
        (
            Feed::new(store.clone(), listed.clone(), after, D::AFTER_BREAK),
            view.resets,
        )
    };
    let (mut feed, mut resets) = start(D::AFTER_BREAK);
    let mut failures = 0;
    loop {
        let step = async {
            // `sync` and other feeds move the view on too. A restore is judged by where it stands.
            feed.position = feed.position.max(shared.view.lock().revision);
            let Some(update) = feed.advance().await? else {
                shared.view.lock().failure.take_if(|_| feed.is_watching());
                return Ok(true);
            };
            let may_be_rewound = std::mem::take(&mut feed.may_be_rewound);
            let is_applied = shared.apply(update, may_be_rewound, &mut resets);
            shared.view.lock().failure.take_if(|_| is_applied);
            Ok(is_applied)
        };
        match catch_panic(step).await {
            Ok(true) => failures = 0,
            // Another feed has listed the keys. If this one did too, they would take turns for ever.
            Ok(false) => (feed, resets) = start(AfterBreak::Resume),
            Err(error) => {
                shared.report(error.clone().into_not_executed());
                pause_after_failure().await;
                if !is_transient(&error) {
                    // A permission may be granted later, so it goes on trying, but slowly.
                    failures += 1;
                    tokio::time::sleep(jitter(
                        FIRST_REFUSAL_ROUND + failures,
                        store.core.settings.limits.timeout,
                    ))
                    .await;
                    (feed, resets) = start(D::AFTER_BREAK);
                }
            }
        }
    }
}

impl<D: Digest> Shared<D> {
    /// Applies what is news in `update`. False if another feed has reset the digest meanwhile, as
    /// the update may then be from before a restore.
    fn apply(&self, mut update: Update, may_be_rewound: bool, resets: &mut u64) -> bool {
        let _applying = locked(&self.applying);
        let revision = update.revision();
        let has = {
            let view = self.view.lock();
            if view.resets != *resets {
                return false;
            }
            view.revision
        };
        match &mut update {
            Update::Changes(changes) if revision > has => {
                changes.retain(|change| change.revision() > has)
            }
            Update::Reset { .. } if revision > has || may_be_rewound => *resets += 1,
            _ => return true,
        }
        D::apply(
            &self.view,
            update,
            Stamp {
                revision,
                resets: *resets,
            },
        );
        true
    }

    fn report(&self, error: Error) {
        self.view.update(|view| {
            if !is_transient(&error) {
                view.digest.fail(&error);
            }
            view.failures += 1;
            view.failure = Some(error);
        });
    }
}
