//! What the actors were told, and what really happened.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::rc::Rc;

use tokio::time::{Instant, timeout};
use txn_runtime::live::Event;
use txn_runtime::{Error, Outcome, Store, txn};

use crate::history::assert_is_due_to_a_fault;
use crate::network::millis;

pub(super) type JobNumber = u64;

/// Whether the job ends the session of whoever runs it.
pub(super) fn is_poison(job: JobNumber) -> bool {
    job.is_multiple_of(97)
}

/// One call that adds a job.
pub(super) struct Push {
    pub(super) outcome: Outcome,
    pub(super) not_before: Instant,
    pub(super) id: Option<String>,
}

/// One time that a job was handed out.
pub(super) struct Delivery {
    pub(super) job: JobNumber,
    pub(super) time: Instant,
    pub(super) attempt: u64,
    /// The revisions of the first and the last write that its fence let through.
    pub(super) held: Option<RangeInclusive<i64>>,
    /// Whether it was acknowledged with its effect. `NotExecuted` if that was never tried.
    pub(super) ack: Outcome,
    /// Whether it may have been acknowledged with no effect.
    pub(super) may_be_dropped: bool,
    /// When the job may run again, if it was given back for certain.
    pub(super) not_before: Option<Instant>,
}

/// One call of `cancel`. It has no end if it is in doubt.
pub(super) struct Cancel {
    pub(super) id: String,
    pub(super) began: Instant,
    pub(super) ended: Option<Instant>,
}

/// What happened to one job, as a watch with no faults saw it.
#[derive(Debug, Default)]
pub(super) struct Life {
    /// How many names it was stored under.
    pub(super) names: usize,
    /// The deliveries whose effects were written.
    pub(super) effects: Vec<usize>,
    /// When it left the queue, if it has.
    pub(super) gone: Option<Instant>,
    /// Whether a new job took its id while it was dead.
    pub(super) was_replaced: bool,
}

#[derive(Default)]
pub(super) struct Ledger {
    pub(super) calls: Cell<u64>,
    /// Whether some calls are dropped halfway.
    pub(super) drops_calls: Cell<bool>,
    /// By job number, from 1.
    pub(super) pushes: RefCell<BTreeMap<JobNumber, Push>>,
    /// From 1, as 0 stands for the final drain.
    pub(super) deliveries: RefCell<BTreeMap<usize, Delivery>>,
    pub(super) cancels: RefCell<Vec<Cancel>>,
    pub(super) lives: RefCell<BTreeMap<JobNumber, Life>>,
    /// The kinds of call that have succeeded.
    pub(super) answered: RefCell<BTreeSet<&'static str>>,
}

impl Ledger {
    /// Makes one call. If it fails or is dropped, this gives its outcome.
    pub(super) async fn call<T>(
        &self,
        name: &'static str,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Outcome> {
        self.calls.set(self.calls.get() + 1);
        let result = if self.drops_calls.get() && fastrand::u8(..12) == 0 {
            let result = timeout(millis(0..=20), call).await;
            result.map_err(|_| Outcome::Unknown)?
        } else {
            call.await
        };
        self.note_answer(name, result.is_ok());
        result
            .inspect_err(assert_is_due_to_a_fault)
            .map_err(|error| error.outcome())
    }

    pub(super) fn note_answer(&self, call: &'static str, is_ok: bool) {
        self.answered.borrow_mut().extend(is_ok.then_some(call));
    }

    pub(super) fn note(&self, delivery: usize, note: impl FnOnce(&mut Delivery)) {
        note(self.deliveries.borrow_mut().get_mut(&delivery).unwrap());
    }

    /// Follows the stored keys, by their documented format.
    pub(super) async fn record(self: Rc<Self>, auditor: Store) {
        let mut watch = auditor.watch(txn! { get prefix "/" });
        let mut job_at: BTreeMap<String, JobNumber> = BTreeMap::new();
        watch.recv().await.unwrap();
        loop {
            let changes = watch.recv().await.unwrap();
            assert!(!changes.reset, "the auditor has missed changes");
            let mut lives = self.lives.borrow_mut();
            let (mut put, mut deleted) = (Vec::new(), Vec::new());
            for event in changes.events {
                let text = |bytes| String::from_utf8(bytes).unwrap();
                match event {
                    Event::Put(entry) => put.push((text(entry.key), text(entry.value))),
                    Event::Delete(key) => deleted.push(text(key)),
                    other => panic!("{other:?}"),
                }
            }
            for key in &deleted {
                if let Some(name) = name_in(key, "job").or(name_in(key, "buried")) {
                    let life = lives.get_mut(&job_at[name]).unwrap();
                    life.gone = Some(Instant::now());
                    life.was_replaced = name_in(key, "buried").is_some()
                        && put.iter().any(|(new, _)| {
                            name_in(new, "job").is_some_and(|new| id_of(new) == id_of(name))
                        });
                }
            }
            for (key, value) in &put {
                if let Some(job) = key.strip_prefix("/done/") {
                    let life = lives.get_mut(&job.parse().unwrap()).unwrap();
                    assert_eq!(
                        life.gone,
                        Some(Instant::now()),
                        "job {job} outlived its effect"
                    );
                    life.effects.push(value.parse().unwrap());
                } else if let Some(name) = name_in(key, "job") {
                    let job = value.parse().unwrap();
                    let life = lives.entry(job).or_default();
                    life.names += usize::from(job_at.insert(name.to_owned(), job).is_none());
                    (life.gone, life.was_replaced) = (None, false);
                } else if let Some(name) = name_in(key, "buried") {
                    lives.get_mut(&job_at[name]).unwrap().gone = None;
                }
            }
            for name in put.iter().filter_map(|(key, _)| name_in(key, "job")) {
                let id = id_of(name);
                let same_id = job_at.range(id.to_owned()..format!("{id}$"));
                let present = same_id.filter(|(_, job)| lives[job].gone.is_none());
                assert_eq!(present.count(), 1, "two jobs have the id {id}");
            }
        }
    }
}

fn name_in<'k>(key: &'k str, kind: &str) -> Option<&'k str> {
    let rest = key.strip_prefix("/tasks/.queue/")?;
    rest.strip_prefix(kind)?.strip_prefix('/')
}

fn id_of(name: &str) -> &str {
    name.split('#').next().unwrap()
}
