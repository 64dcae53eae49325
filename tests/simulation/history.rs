//! What the workers did, and what they were told.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, timeout};
use txn_runtime::testing::MemoryKv;
use txn_runtime::wire::Request;
use txn_runtime::{Error, ErrorKind, Kv, Outcome};

use crate::network::millis;
use crate::work::Kind;

/// A number that only one call, or one run of a closure, has. It is what gets written.
pub(crate) type Id = u64;

#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub(crate) kind: Kind,
    pub(crate) began: Instant,
    /// When it returned, unless it was dropped.
    pub(crate) ended: Option<Instant>,
    /// The store's revisions when it began and when it ended. A call in doubt never ends.
    pub(crate) during: RangeInclusive<i64>,
    /// Whether it has written.
    pub(crate) outcome: Outcome,
    pub(crate) error: Option<Error>,
    pub(crate) is_answered: bool,
}

/// Something that a call was told, or that it promised.
#[derive(Clone, Debug)]
pub(crate) enum Fact {
    /// The call writes its id to some key, if it runs.
    Writes,
    /// The call adds a job, whose acknowledgement writes the call's id.
    Pushes,
    /// The call wrote `key` at `revision`.
    Wrote { key: String, revision: i64 },
    /// `key` had this value at some moment of the call.
    Read { key: String, value: Option<Id> },
    /// The call wrote at `revision`, because `key` had this value.
    Required {
        key: String,
        value: Option<Id>,
        revision: i64,
    },
    /// The call's key is to live this long.
    Lives { key: String, ttl: Duration },
    /// An update of `key` returned this value.
    Updated { key: String, value: Id },
    /// An update's closure refused this value of `key`.
    Refused { key: String, value: Option<Id> },
    /// An add returned this count.
    Counted(i64),
}

/// One run of an update's closure, which made a new value from `from`.
pub(crate) struct Step {
    pub(crate) call: Id,
    pub(crate) from: Option<Id>,
}

/// The revisions of the first and the last write that a guard's fence let through.
#[derive(Debug)]
pub(crate) struct Tenure {
    pub(crate) name: &'static str,
    /// How many may hold the name together with this one, itself included.
    pub(crate) limit: usize,
    pub(crate) token: i64,
    pub(crate) writes: RangeInclusive<i64>,
}

/// What a cache or a watch took the cells to be.
#[derive(Debug)]
pub(crate) struct View {
    pub(crate) revision: i64,
    pub(crate) cells: BTreeMap<String, Id>,
    /// The revision of the view before it, if no change between them may be left out.
    pub(crate) follows: Option<i64>,
}

#[derive(Default)]
pub(crate) struct History {
    /// A connection that has no faults.
    pub(crate) kv: MemoryKv,
    last_id: Cell<Id>,
    /// Whether some calls are dropped halfway.
    pub(crate) drops_calls: Cell<bool>,
    pub(crate) calls: RefCell<BTreeMap<Id, Call>>,
    pub(crate) facts: RefCell<Vec<(Id, Fact)>>,
    /// By the value that each made.
    pub(crate) steps: RefCell<HashMap<Id, Step>>,
    pub(crate) tenures: RefCell<BTreeMap<Id, Tenure>>,
    /// How often a registration has said that it lapsed.
    pub(crate) lapses: Cell<usize>,
    pub(crate) views: RefCell<Vec<View>>,
}

impl History {
    pub(crate) fn of(kv: &MemoryKv) -> History {
        History {
            kv: kv.clone(),
            ..History::default()
        }
    }

    pub(crate) fn new_id(&self) -> Id {
        self.last_id.set(self.last_id.get() + 1);
        self.last_id.get()
    }

    fn revision(&self) -> i64 {
        let reply = self.kv.execute(Request::default()).now_or_never();
        reply.unwrap().unwrap().header.revision
    }

    pub(crate) fn note(&self, call: Id, fact: Fact) {
        self.facts.borrow_mut().push((call, fact));
    }

    /// The new value that a closure of `call` makes from the value `from`.
    pub(crate) fn step(&self, call: Id, from: Option<Id>) -> Id {
        let value = self.new_id();
        self.steps.borrow_mut().insert(value, Step { call, from });
        value
    }

    /// Makes one call, and records how it ends. `call` says whether it has written.
    pub(crate) async fn call(&self, kind: Kind, call: impl AsyncFnOnce(Id) -> Result<bool, Error>) {
        let (id, before) = (self.new_id(), self.revision());
        let mut record = Call {
            kind,
            began: Instant::now(),
            ended: None,
            during: before..=i64::MAX,
            outcome: Outcome::Unknown,
            error: None,
            is_answered: false,
        };
        self.calls.borrow_mut().insert(id, record.clone());
        let result = if self.drops_calls.get() && fastrand::u8(..12) == 0 {
            match timeout(millis(0..=20), call(id)).await {
                Ok(result) => result,
                Err(_) => return,
            }
        } else {
            call(id).await
        };
        record.ended = Some(Instant::now());
        record.is_answered = result.is_ok();
        record.outcome = match &result {
            Ok(true) => Outcome::Executed,
            Ok(false) => Outcome::NotExecuted,
            Err(error) => error.outcome(),
        };
        if record.outcome != Outcome::Unknown {
            record.during = before..=self.revision();
        }
        record.error = result.err().inspect(assert_is_due_to_a_fault);
        self.calls.borrow_mut().insert(id, record);
    }
}

pub(crate) fn assert_is_due_to_a_fault(error: &Error) {
    use ErrorKind::{Contended, Fenced, LeaseNotFound, Timeout, Unavailable};
    let expected = [Contended, Fenced, LeaseNotFound, Timeout, Unavailable];
    assert!(expected.contains(&error.kind()), "{error:?}");
}
