//! One entry in a line: join, wait to be admitted, and leave.
//!
//! Entries are ordered by the revision that created them, and nothing can be put ahead of one. So
//! whatever was ahead of an entry at any revision includes all that is ahead of it later. A ticket
//! that a stale view admits is therefore rightly admitted, as long as its own key is still there.

use std::sync::Arc;

use super::Session;
use super::hold::{Hold, with_key_in_doubt};
use super::line::{Ahead, Entries, FEW, Line, Rule, SHARED_SUFFIX, Verdict};
use crate::backend::hub::Lane;
use crate::common::branch::Branch;
use crate::common::error::{Error, ErrorKind, refused, runtime_gone};
use crate::common::printing::Literal;
use crate::common::retry::pause_after_failure;
use crate::common::trace;
use crate::live::mirror::Mirror;
use crate::live::wait::ride_out;
use crate::txn;
use crate::txn::output::Page;

pub(super) struct Ticket {
    pub(super) hold: Hold,
    line: Line,
    rule: Rule,
    /// The store's copy of the line, if other waiters had one when this joined. Admission drops it.
    copy: Option<Arc<Mirror<Entries>>>,
    /// Whether it was admitted when it joined, if the reply told.
    was_admitted: Option<bool>,
}

impl Ticket {
    /// Puts a new entry at the end of `line`.
    pub(super) async fn join(
        session: &Session,
        line: Line,
        rule: Rule,
        value: Vec<u8>,
    ) -> Result<Ticket, Error> {
        let store = &session.0.store;
        let suffix = if matches!(rule, Rule::Shared) {
            SHARED_SUFFIX
        } else {
            ""
        };
        let key = [
            &line.prefix,
            session.next_name().as_bytes(),
            suffix.as_bytes(),
        ]
        .concat();
        let copy = line.copy_in_use(store);
        // The keys are not sorted, as etcd would then load the whole line.
        let join = txn! {
            if key absent => put key = value lease session, revision, when copy.is_none() { keys prefix line.prefix limit FEW };
            else => get key
        };
        let (hold, joined) = Hold::new(session, store, key, None).put(join).await?;
        let mut ticket = Ticket {
            hold,
            line,
            rule,
            copy,
            was_admitted: None,
        };
        match joined {
            Branch::Then((revision, page)) => {
                ticket.hold.token = revision;
                ticket.was_admitted = page.and_then(|page| ticket.admitted_by(&page));
            }
            // Our first copy made it, and its reply was lost.
            Branch::Else(entry) => {
                ticket.hold.token = entry.ok_or_else(|| ticket.removed())?.create_revision
            }
        }
        Ok(ticket)
    }

    /// Whether the rule admits us, unless that depends on keys that `page` has cut off.
    fn admitted_by(&self, page: &Page<()>) -> Option<bool> {
        let ahead = page
            .iter()
            .filter(|entry| entry.create_revision < self.hold.token && self.line.has(&entry.key));
        let admits = self
            .rule
            .admits(ahead.fold(Ahead::default(), |ahead, entry| ahead.with(&entry.key)));
        (!admits || !page.more).then_some(admits)
    }

    /// Whether we are admitted now.
    pub(super) async fn is_admitted(&mut self) -> Result<bool, Error> {
        self.copy = None;
        if let Some(admitted) = self.was_admitted {
            return Ok(admitted);
        }
        for limit in [FEW, usize::MAX] {
            let look = txn! { if self.hold.held() => keys prefix self.line.prefix where createrev < self.hold.token limit limit };
            let looked = self
                .hold
                .store
                .call()
                .read(look)
                .await
                .map_err(with_key_in_doubt)?;
            if let Some(admitted) =
                self.admitted_by(&looked.into_result().map_err(|()| self.removed())?)
            {
                return Ok(admitted);
            }
        }
        Ok(false)
    }

    /// Waits until we are admitted.
    pub(super) async fn admission(&mut self) -> Result<(), Error> {
        if self.was_admitted == Some(true) {
            return Ok(());
        }
        self.wait().await.map_err(with_key_in_doubt)
    }

    async fn wait(&mut self) -> Result<(), Error> {
        // It lasts from one round to the next, so that the line is not listed again for each.
        let mut copy;
        loop {
            copy = self.line.copy(&self.hold.store);
            self.copy = None;
            copy.keep_current();
            let verdict = {
                let view = &mut *copy.view().lock();
                view.digest.wait(
                    (self.hold.token.get(), self.hold.key.clone()),
                    self.rule,
                    view.revision,
                )
            };
            let warned = async {
                self.warn_if_behind_unleased_key(&copy).await;
                std::future::pending().await
            };
            let verdict = tokio::select! {
                biased;
                verdict = verdict => verdict.map_err(|_| runtime_gone())?,
                never = warned => never,
            };
            match verdict {
                Verdict::HandedOver => return Ok(()),
                Verdict::Admitted => return self.confirm().await,
                Verdict::Missing => self.confirm().await?,
                Verdict::Failed(error) => return Err(error),
            }
            if copy.view().lock().revision >= self.hold.token.get() {
                pause_after_failure().await;
            }
        }
    }

    /// Fails unless etcd still has our key.
    async fn confirm(&self) -> Result<(), Error> {
        let store = &self.hold.store;
        loop {
            let _turn = store.hub().turn(Lane::Claims, &store.call().budget).await;
            if let Some(held) =
                ride_out(store.call().read(txn! { if self.hold.held() }).await).await?
            {
                return held.into_result().map_err(|()| self.removed());
            }
        }
    }

    async fn warn_if_behind_unleased_key(&self, copy: &Mirror<Entries>) {
        if !trace::IS_ON {
            return;
        }
        let Ok(Some((created, key))) = copy
            .wait_for(|view| Some(view.digest.unleased_head()))
            .await
        else {
            return;
        };
        // From etcd 3.7, a read of keys alone shows no lease at all, so the server is asked.
        let unleased = txn! { if key createrev == created && key lease == None };
        if matches!(
            self.hold.store.call().read(unleased).await,
            Ok(Branch::Then(()))
        ) {
            trace::waits_behind_unleased_key(created);
        }
    }

    /// Removes our entry.
    pub(super) async fn leave(self) -> Result<(), Error> {
        if let Some(copy) = self.line.copy_in_use(&self.hold.store) {
            copy.view().lock().digest.note_release(&self.hold.key);
        }
        self.hold.release().await
    }

    fn removed(&self) -> Error {
        let message = format!(
            "{} left the queue while it waited: its lease ended, or it was deleted",
            Literal(&self.hold.key)
        );
        refused(ErrorKind::LeaseNotFound, message)
    }
}
