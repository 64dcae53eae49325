//! What the clones of a queue, its workers and its jobs have in common.

use std::sync::{Arc, Mutex};

use tokio::time::timeout_at;
use txn_core::error::{Error, ErrorKind, SetOutcome, not_executed};
use txn_core::task::background::current_or;
use txn_core::task::sync::locked;

use super::backlog::Backlog;
use super::format::Layout;
use crate::context::Context;
use crate::live::listing::Listed;
use crate::live::replica::{Index, Replica, View};
use crate::live::waiter::retry_outages;
use crate::recipes::session::Session;
use crate::txn;
use crate::txn::Txn;
use crate::txn::output::Output;

/// Up to this many keys, catching up is a read. That loads them all, so for more it is a write.
const FEW_KEYS: usize = 256;

pub(super) struct SharedQueue {
    pub(super) context: Context,
    /// The same store with batching on, so that the jobs of a worker are settled in few requests.
    pub(super) batching: Context,
    pub(super) layout: Layout,
    pub(super) backlog: Replica<Backlog>,
}

impl SharedQueue {
    pub(super) fn new(context: Context, layout: Layout) -> SharedQueue {
        let listed = Listed::span(layout.living(), true);
        let mut batching = context.clone();
        batching.sender = Arc::new(
            context
                .sender
                .with_settings(|settings| settings.batching = true),
        );
        SharedQueue {
            backlog: Replica::new(context.clone(), listed, Backlog::new(layout.clone())),
            batching,
            context,
            layout,
        }
    }

    /// Changes the backlog, and wakes those who wait on it.
    pub(super) fn update<R>(&self, change: impl FnOnce(&mut Backlog) -> R) -> R {
        self.backlog.view().update(|view| change(&mut view.index))
    }

    /// For a look at the backlog, or a change that makes no job ready.
    pub(super) fn with_backlog<R>(&self, look: impl FnOnce(&mut Backlog) -> R) -> R {
        look(&mut self.backlog.view().lock().index)
    }

    /// Waits until `look` finds something. It looks again when the keys change, and when a delay ends.
    pub(super) async fn wait_for<R>(
        &self,
        mut look: impl FnMut(&mut Backlog) -> Option<R>,
    ) -> Result<R, Error> {
        enum Woken<R> {
            Found(R),
            TimersChanged,
        }
        loop {
            let alarm = self.with_backlog(Backlog::run_timers);
            let woken = self.backlog.wait_for(|view| {
                let next_alarm = view.index.run_timers();
                let found = look(&mut view.index).map(Woken::Found);
                found.or((next_alarm != alarm).then_some(Woken::TimersChanged))
            });
            let woken = match alarm {
                Some(alarm) => timeout_at(alarm, woken).await,
                None => Ok(woken.await),
            };
            if let Woken::Found(found) = woken.unwrap_or(Ok(Woken::TimersChanged))? {
                return Ok(found);
            }
        }
    }

    /// Waits until the backlog holds everything that was committed before this call.
    pub(super) async fn catch_up(&self, session: &Session) -> Result<(), Error> {
        let size = |view: &mut View<Backlog>| Some((view.index.keys(), view.revision));
        let (keys, had) = self.backlog.wait_for(size).await?;
        if keys <= FEW_KEYS {
            return self.backlog.sync().await;
        }
        // Events come in order, so once the watch has told of this put, it has told of all before it.
        let call = self.context.call().idempotent();
        let mark = txn! { put self.layout.sync_key() = "" lease session, revision };
        let marked = mark.commit(&call).await.map_err(Error::into_not_executed)?;
        if marked.get() <= had {
            // The store has been restored, so the backlog's revision says nothing.
            return self.backlog.sync().await;
        }
        let heard = |revision| (revision >= marked.get()).then_some(());
        let heard = self.backlog.wait_for(|view| heard(view.revision));
        let late = "the watch did not catch up with etcd before the deadline";
        let heard = timeout_at(call.budget.wait_limit(), heard).await;
        heard.unwrap_or_else(|_| Err(not_executed(ErrorKind::Timeout, late)))
    }

    /// Sends `request`, which is safe to send twice, until etcd answers or `session` ends. `then` is
    /// called with the answer, or else dropped.
    ///
    /// The session's runtime may be idle, and the caller's may be about to shut down. So if they
    /// differ, both send it.
    pub(super) fn send_in_background<R: Output + Send + 'static>(
        &self,
        session: &Session,
        request: &Txn<R>,
        then: impl FnOnce(R) + Send + 'static,
    ) {
        // A claim that ended with the session would count as a failure.
        let then = Arc::new(Mutex::new(Some((then, session.delay_close()))));
        let home = session.runtime();
        let other = Some(current_or(home)).filter(|here| here.id() != home.id());
        for runtime in other.iter().chain([home]) {
            let (context, request) = (self.batching.clone(), request.clone());
            let (liveness, then) = (session.liveness().clone(), Arc::clone(&then));
            let send = async move {
                loop {
                    let sent = request.clone().commit(context.call().idempotent()).await;
                    if let Some(answer) = retry_outages(sent).await.transpose() {
                        return answer.ok();
                    }
                }
            };
            runtime.spawn(async move {
                let answer = tokio::select! {
                    biased;
                    _ = liveness.lost() => None,
                    answer = send => answer,
                };
                let then = locked(&then).take();
                if let Some(((then, _delayed_close), answer)) = then.zip(answer) {
                    then(answer);
                }
            });
        }
    }
}
