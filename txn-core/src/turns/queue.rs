//! One key's queue: who holds the turn, who is next, and when a holder has had long enough.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::Notify;
use tokio::time::Instant;

use crate::error::Error;
use crate::retry::activity::{Activity, PATIENCE, Patience, Report};

/// A call's number. Lower numbers go first.
pub(crate) type Ticket = u64;

/// What a queue knows of a call.
#[derive(Clone)]
pub(crate) struct Caller {
    pub ticket: Ticket,
    pub wake: Arc<Notify>,
    pub activity: Option<Arc<Activity>>,
}

struct Holder {
    caller: Caller,
    since: Instant,
    /// Whether it has run since it was given the turn.
    awake: bool,
}

/// The calls for one key.
pub(crate) struct Queue<T> {
    holder: Option<Holder>,
    /// Each with the moment at which it was last polled.
    waiting: BTreeMap<Ticket, (Caller, Instant)>,
    /// What the last holder left for the next.
    left: Option<T>,
    /// How long a holder may spend in its closure.
    patience: Patience,
    /// How the server has treated the holders.
    server: Report,
}

/// What a waiting call does next.
pub(crate) enum Next<T> {
    /// It has the turn, and what the call before it left.
    Go(Option<T>),
    /// It sleeps until it is woken, or until this moment.
    Wait(Instant),
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Queue {
            holder: None,
            waiting: BTreeMap::new(),
            left: None,
            patience: Patience::default(),
            server: Report::default(),
        }
    }
}

impl Holder {
    fn report(&self) -> Report {
        self.caller
            .activity
            .as_deref()
            .map(Activity::report)
            .unwrap_or_default()
    }
}

impl<T> Queue<T> {
    /// Whether no call is in the queue. Calls wait only while another holds the turn.
    pub(crate) fn is_empty(&self) -> bool {
        self.holder.is_none()
    }

    pub(crate) fn is_held_by(&self, ticket: Ticket) -> bool {
        self.holder
            .as_ref()
            .is_some_and(|holder| holder.caller.ticket == ticket)
    }

    /// Joins the queue, or looks at it again.
    pub(crate) fn poll(&mut self, caller: &Caller) -> Next<T> {
        let now = Instant::now();
        if self.holder.is_none() {
            self.holder = Some(Holder {
                caller: caller.clone(),
                since: now,
                awake: false,
            });
        } else if !self.is_held_by(caller.ticket) {
            self.waiting.insert(caller.ticket, (caller.clone(), now));
            self.replace_stalled_holder(now);
        }
        let is_next = self.waiting.keys().next() == Some(&caller.ticket);
        match &mut self.holder {
            Some(holder) if holder.caller.ticket == caller.ticket => {
                holder.awake = true;
                if let (Some(activity), Some(outage)) = (&caller.activity, &self.server.outage) {
                    activity.note_outage(outage);
                }
                Next::Go(self.left.take())
            }
            // Only the next call looks often, or a long queue would spend its time on timers.
            Some(holder) if is_next => {
                Next::Wait((holder.since + PATIENCE).min(now + self.patience.limit()))
            }
            Some(holder) => Next::Wait(holder.since + PATIENCE),
            None => Next::Wait(now),
        }
    }

    /// Removes a call. If it holds the turn, the next call gets that, and `left` with it.
    pub(crate) fn leave(&mut self, ticket: Ticket, left: T) {
        self.waiting.remove(&ticket);
        if let Some(holder) = self
            .holder
            .as_ref()
            .filter(|holder| holder.caller.ticket == ticket)
        {
            if holder.awake {
                self.left = Some(left);
                self.patience.note_finish();
            }
            self.pass_on();
        }
    }

    fn replace_stalled_holder(&mut self, now: Instant) {
        let Some(holder) = &self.holder else { return };
        let in_closure = holder.awake && !holder.report().is_waiting();
        let patience = if in_closure {
            self.patience.limit()
        } else {
            PATIENCE
        };
        if now < holder.since + patience {
            return;
        }
        if in_closure {
            self.patience.note_hang();
        } else if !holder.awake {
            // Nobody polls the holder, as on an idle runtime. Waiters that have not been polled lately
            // are dropped too, and join again when they wake.
            self.waiting
                .retain(|_, (_, polled)| now < *polled + 2 * PATIENCE);
        }
        self.pass_on();
    }

    fn pass_on(&mut self) {
        self.learn_from_holder();
        self.holder = self.waiting.pop_first().map(|(_, (caller, _))| {
            caller.wake.notify_one();
            Holder {
                caller,
                since: Instant::now(),
                awake: false,
            }
        });
        if self.patience.limit() < PATIENCE
            && let Some((next, _)) = self.waiting.values().next()
        {
            next.wake.notify_one();
        }
    }

    /// Notes how the server has treated the holder.
    fn learn_from_holder(&mut self) {
        let report = self.holder.as_ref().map(Holder::report).unwrap_or_default();
        self.server = report.after(&self.server);
    }

    /// Why a call that has waited since `joined` did not get its turn by its deadline.
    pub(crate) fn why_late(&mut self, joined: Instant) -> Error {
        self.learn_from_holder();
        self.server.why_late(joined, "other calls on the same key")
    }
}
