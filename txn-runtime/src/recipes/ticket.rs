//! One entry in a line: join, wait to be admitted, and leave.
//!
//! Entries are ordered by the revision that created them, and nothing can be put ahead of one. So
//! once etcd has shown that an entry's rule admits it, that stays true for as long as the entry lasts.
//! Nothing else admits a ticket. etcd shows it in one of three replies:
//!
//! - that of the join, which reads the line's first few keys;
//! - that of a release by the same store, which reads the line for the waiters next in turn. If an
//!   earlier one has shown that only the released key was in the way, it reads just the waiter's key;
//! - that of a read, which is sent when the local copy of the line says that it is worth asking.

use std::sync::Arc;

use super::hold::{Hold, with_key_in_doubt};
use super::line::{FEW, Line, Place, Rule, Standing};
use super::session::Session;
use super::waiters::{self, Entries};
use crate::common::branch::Branch;
use crate::common::error::{Error, ErrorKind, refused};
use crate::common::printing::Literal;
use crate::common::retry::pause_after_failure;
use crate::common::trace;
use crate::live::mirror::Mirror;
use crate::txn;
use crate::txn::output::{Entry, Page};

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
        let mut used_name = session.sweeper().used_name();
        loop {
            let is_new_name = used_name.is_none();
            let name = used_name.take().unwrap_or_else(|| session.next_name());
            let (store, key) = (&session.0.store, line.key(&name, rule));
            let copy = waiters::copy_in_use(store, &line);
            // The keys are not sorted, as etcd would then load the whole line.
            let join = txn! {
                if key absent => put key = value lease session, revision, when copy.is_none() { keys prefix line.prefix limit FEW };
                else => get key
            };
            let mut hold = Hold::new(session, store, key, None);
            let (token, page) = match hold.put(join).await? {
                Branch::Then(joined) => joined,
                // Our first copy made it, and its reply was lost.
                Branch::Else(Some(entry)) if is_new_name => (entry.create_revision, None),
                // The key may also be an earlier holder's, which has come back.
                Branch::Else(_) => {
                    hold.release().await.map_err(with_key_in_doubt)?;
                    continue;
                }
            };
            hold.note_created(token);
            hold.reusable_name = Some(name);
            let mut ticket = Ticket {
                hold,
                line,
                rule,
                copy,
                was_admitted: None,
            };
            ticket.was_admitted = page.and_then(|page| ticket.admitted_by(&page));
            return Ok(ticket);
        }
    }

    /// Whether the rule admits us, unless that depends on keys that `page` has cut off.
    fn admitted_by(&self, page: &Page<()>) -> Option<bool> {
        let token = self.hold.token();
        let older = page.iter().filter(|entry| entry.create_revision < token);
        let admits = self.rule.admits(self.line.count(older));
        (!admits || !page.more).then_some(admits)
    }

    fn place(&self) -> Place {
        (self.hold.token().get(), self.hold.key.clone())
    }

    /// Whether we are admitted now.
    pub(super) async fn is_admitted(&mut self) -> Result<bool, Error> {
        self.copy = None;
        if let Some(admitted) = self.was_admitted {
            return Ok(admitted);
        }
        let (call, place) = (self.hold.store.call(), self.place());
        let page = call.read(self.line.read_up_to(place.0)).await;
        let head = self.line.head(page.map_err(with_key_in_doubt)?);
        match head.standing(&place, self.rule) {
            Standing::Gone => Err(self.removed()),
            standing => Ok(standing == Standing::Admitted),
        }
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
        let mut was_misled = false;
        loop {
            copy = waiters::copy(&self.hold.store, &self.line);
            self.copy = None;
            copy.keep_current();
            let answer = {
                let view = &mut *copy.view().lock();
                view.digest.wait(self.place(), self.rule, view.revision)
            };
            let warned = async {
                self.warn_if_behind_unleased_key(&copy).await;
                std::future::pending().await
            };
            let answer = tokio::select! {
                biased;
                answer = answer => answer,
                never = warned => never,
            };
            // With no answer, a release has failed or the copy was discarded.
            let Ok(standing) = answer else { continue };
            match standing? {
                Standing::Admitted => return Ok(()),
                Standing::Gone => return Err(self.removed()),
                // The copy may only have been listed before we joined.
                Standing::Behind if !was_misled => was_misled = true,
                Standing::Behind => {
                    copy.view().lock().digest.discard();
                    was_misled = false;
                    pause_after_failure().await;
                }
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

    /// Removes our entry. If waiters of this store are next, the same request asks about them.
    pub(super) async fn leave(self) -> Result<(), Error> {
        let Some(copy) = waiters::copy_in_use(&self.hold.store, &self.line) else {
            return self.hold.release().await;
        };
        let place = self.place();
        let Some(next) = copy.view().lock().digest.take_next_after(&place) else {
            return self.hold.release().await;
        };
        let cleared = copy.view().lock().digest.cleared_key(&next, &place);
        if let Some(key) = cleared {
            let hand_over = move |entry: Option<Entry>| {
                copy.view().lock().digest.forget(&place);
                let head = self.line.head(entry.map(|entry| entry.with_value(())));
                next.answer(Ok(&head));
            };
            return self.hold.release_with(txn! { get key }, hand_over).await;
        }
        let whole_line = txn! { keys prefix self.line.prefix };
        let hand_over = move |page| {
            let (head, entries) = (self.line.head(page), &mut copy.view().lock().digest);
            entries.forget(&place);
            entries.note_shown(&head);
            next.answer(Ok(&head));
        };
        self.hold.release_with(whole_line, hand_over).await
    }

    fn removed(&self) -> Error {
        let message = format!(
            "{} left the queue while it waited: its lease ended, or it was deleted",
            Literal(&self.hold.key)
        );
        refused(ErrorKind::LeaseNotFound, message)
    }
}
