//! One entry in a line: join, wait to be admitted, and leave.
//!
//! Entries are ordered by the revision that created them, and nothing can be put ahead of one. So
//! once etcd has shown that an entry's rule admits it, that stays true for as long as the entry lasts.
//! Nothing else admits a ticket. etcd shows it in one of three replies:
//!
//! - that of the join, which reads the line's first few keys unless the store knows it to be busy;
//! - that of a release by the same store, which reads the line for the waiters that are next. If an
//!   earlier release has shown that only the released key was in the way, it reads just the waiter's key;
//! - that of a read, which is sent when the replica of the line says that it is worth asking.

use std::sync::Arc;

use tokio::time::sleep;
use txn_core::branch::Branch;
use txn_core::error::{Error, ErrorKind, not_executed};
use txn_core::printing::Literal;
use txn_core::retry::pause_after_failure;
use txn_core::trace;

use super::line::{FEW, Line, Place, Rule, Standing};
use super::waiters::Entries;
use crate::live::replica::Replica;
use crate::recipes::leased_key::{LeasedKey, with_key_in_doubt};
use crate::recipes::session::Session;
use crate::txn;
use crate::txn::output::{Entry, Page};

pub(super) struct Ticket {
    pub(super) leased_key: LeasedKey,
    line: Line,
    rule: Rule,
    /// The store's replica of the line, if other waiters had one when this joined. Admission drops it.
    copy: Option<Arc<Replica<Entries>>>,
    /// Whether it was admitted when it joined. `None` if the join's reply did not show enough to tell.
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
        let joins = session.0.lines.joins(&line);
        let is_in_crowd = Arc::strong_count(&joins) > FEW;
        loop {
            let is_new_name = used_name.is_none();
            let name = used_name.take().unwrap_or_else(|| session.next_name());
            let (context, key) = (&session.0.context, line.key(&name, rule));
            let copy = session.0.lines.copy_in_use(&line);
            // etcd walks all the keys to find the first few, and holds up every write meanwhile. So a
            // line that is known to be busy is not read. Sorting would make etcd load them too.
            let is_busy = is_in_crowd || copy.is_some();
            let join = txn! {
                if key absent => put key = value lease session, revision, when !is_busy { keys prefix line.prefix limit FEW };
                else => get key
            };
            let mut leased_key = LeasedKey::new(session, context, key, None);
            let (token, page) = match leased_key.put(join, is_in_crowd).await? {
                Branch::Then(joined) => joined,
                // Only this join has used the name, so an earlier send of it ran and lost its reply.
                Branch::Else(Some(entry)) if is_new_name => (entry.create_revision, None),
                // The name was used before, so a late request or a restore may have brought back an
                // earlier ticket's key. Delete it, and join under a new name.
                Branch::Else(_) => {
                    leased_key.release().await.map_err(with_key_in_doubt)?;
                    continue;
                }
            };
            leased_key.note_created(token);
            leased_key.reusable_name = Some(name);
            let mut ticket = Ticket {
                leased_key,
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
        let token = self.leased_key.token();
        let older = page.iter().filter(|entry| entry.create_revision < token);
        let admits = self.rule.admits(self.line.count(older));
        (!admits || !page.more).then_some(admits)
    }

    fn place(&self) -> Place {
        (self.leased_key.token().get(), self.leased_key.key.clone())
    }

    /// Whether we are admitted now.
    pub(super) async fn is_admitted(&mut self) -> Result<bool, Error> {
        self.copy = None;
        if let Some(admitted) = self.was_admitted {
            return Ok(admitted);
        }
        let (call, place) = (self.leased_key.context.call(), self.place());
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
        // Declared outside the loop to keep the replica alive, or each pass would list the line again.
        let mut copy;
        let mut was_misled = false;
        loop {
            copy = self
                .leased_key
                .session
                .0
                .lines
                .copy(&self.leased_key.context, &self.line);
            self.copy = None;
            copy.keep_current();
            let answer = {
                let view = &mut *copy.view().lock();
                view.index.wait(self.place(), self.rule, view.revision)
            };
            let meanwhile = async {
                let warning = self.warn_if_behind_unleased_key(&copy);
                tokio::join!(warning, self.ask_if_unseen(&copy));
                std::future::pending().await
            };
            let answer = tokio::select! {
                biased;
                answer = answer => answer,
                never = meanwhile => never,
            };
            // The channel closes if the replica is discarded, or if a release that was to ask about us
            // failed or found its key gone.
            let Ok(standing) = answer else { continue };
            match standing? {
                Standing::Admitted => return Ok(()),
                Standing::Gone => return Err(self.removed()),
                // The replica and etcd disagree. Once is normal, as it may have been listed before we
                // joined. The second time it is taken to be wrong, and is replaced.
                Standing::Behind if !was_misled => was_misled = true,
                Standing::Behind => {
                    copy.view().lock().index.discard();
                    was_misled = false;
                    pause_after_failure().await;
                }
            }
        }
    }

    /// Has etcd asked about us if the replica still lacks our key after a timeout. It may never reach
    /// the revision of our join, since a restore from backup sets revisions back.
    async fn ask_if_unseen(&self, copy: &Replica<Entries>) {
        sleep(self.leased_key.context.sender.timeouts.timeout).await;
        let joined = self.leased_key.token().get();
        copy.view().lock().index.ask_about_due(joined, Vec::new());
    }

    async fn warn_if_behind_unleased_key(&self, copy: &Replica<Entries>) {
        if !trace::IS_ON {
            return;
        }
        let Ok(Some((created, key))) = copy.wait_for(|view| Some(view.index.unleased_head())).await
        else {
            return;
        };
        // From etcd 3.7, a read of keys alone shows no lease at all, so the server is asked.
        let unleased = txn! { if key createrev == created && key lease == None };
        if matches!(
            self.leased_key.context.call().read(unleased).await,
            Ok(Branch::Then(()))
        ) {
            trace::waits_behind_unleased_key(created);
        }
    }

    /// Removes our entry. If waiters of this store are next, the same request asks about them.
    pub(super) async fn leave(self) -> Result<(), Error> {
        let Some(copy) = self.leased_key.session.0.lines.copy_in_use(&self.line) else {
            return self.leased_key.release().await;
        };
        let place = self.place();
        let Some(next) = copy.view().lock().index.take_next_after(&place) else {
            return self.leased_key.release().await;
        };
        let cleared = copy.view().lock().index.cleared_key(&next, &place);
        if let Some(key) = cleared {
            let hand_over = move |entry: Option<Entry>| {
                copy.view().lock().index.forget(&place);
                let head = self.line.head(entry.map(|entry| entry.with_value(())));
                next.answer(Ok(&head));
            };
            return self
                .leased_key
                .release_with(txn! { get key }, hand_over)
                .await;
        }
        let whole_line = txn! { keys prefix self.line.prefix };
        let hand_over = move |page| {
            let (head, entries) = (self.line.head(page), &mut copy.view().lock().index);
            entries.forget(&place);
            entries.note_shown(&head);
            next.answer(Ok(&head));
        };
        self.leased_key.release_with(whole_line, hand_over).await
    }

    fn removed(&self) -> Error {
        let message = format!(
            "{} left the queue while it waited: its lease ended, or it was deleted",
            Literal(&self.leased_key.key)
        );
        not_executed(ErrorKind::LeaseNotFound, message)
    }
}
