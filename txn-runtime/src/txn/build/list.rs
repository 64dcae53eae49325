//! Lists and conditionals, with the type of what they yield.

use std::marker::PhantomData;

use txn_core::branch::Branch;
use txn_core::codec::{self, Encode};
use txn_core::error::Error;
use txn_core::operands::{As, Filter, StringKey, Target};
use txn_core::plan::{Note, Plan, Reply};

use super::ops::Draft;
use crate::txn::Txn;
use crate::txn::compare::Term;
use crate::txn::cond::Cond;
use crate::txn::ids::Revision;
use crate::txn::output::{Entry, Page};
use crate::wire::{DeleteRangeRequest, PutRequest, RangeRequest, RequestOp};

/// Says that an op added an `R` to its list's output.
pub struct Yield<R>(PhantomData<fn() -> R>);

/// A list being built.
pub struct List(pub(super) Plan<RequestOp>);

/// An empty list with room for `capacity` ops.
#[inline]
pub fn list(capacity: usize) -> List {
    List(Plan::list(capacity))
}

/// `()`
#[inline]
pub fn nothing() -> Txn<()> {
    list(0).silent()
}

/// `if cond => then; else => otherwise`
#[inline]
pub fn branch<T, E>(cond: Term, then: Txn<T>, otherwise: Txn<E>) -> Txn<Branch<T, E>> {
    Txn::new(Plan::branch(cond, then.plan, otherwise.plan))
}

/// `cond! { term }`
pub fn cond(term: Term) -> Cond {
    Cond(term.bounded())
}

/// A delete, with what becomes of the entries that it removes.
#[inline]
fn delete<S>(target: Target<S>, previous: Reply) -> Result<RequestOp, Error> {
    let prev_kv = previous == Reply::Yielded;
    target.into_parts().map(|(key, range_end)| {
        RequestOp::DeleteRange(DeleteRangeRequest {
            key,
            range_end,
            prev_kv,
        })
    })
}

impl List {
    #[inline]
    fn replied<R>(&mut self, op: Result<RequestOp, Error>) -> Yield<R> {
        self.0.push(op, Reply::Yielded);
        Yield(PhantomData)
    }

    #[inline]
    fn listed<R, K>(&mut self, op: Result<RequestOp, Error>, filter: Filter<K>) -> Yield<R> {
        if !filter.0.is_empty() {
            self.0.note(Note::Listing(filter.0));
        }
        self.replied(op)
    }

    /// `put …`
    #[inline]
    pub fn put(&mut self, put: Draft<PutRequest>) {
        self.0.push(put.0.map(RequestOp::Put), Reply::Ignored);
    }

    /// `put … returning prev`
    pub fn put_prev<V>(&mut self, put: Draft<PutRequest>, _: As<V>) -> Yield<Option<Entry<V>>> {
        self.replied(put.with(|put| put.prev_kv = true).0.map(RequestOp::Put))
    }

    /// `delete …`
    #[inline]
    pub fn delete<S>(&mut self, target: Target<S>) {
        self.0.push(delete(target, Reply::Ignored), Reply::Ignored);
    }

    /// `delete … returning count`
    pub fn delete_count<S>(&mut self, target: Target<S>) -> Yield<u64> {
        self.replied(delete(target, Reply::Ignored))
    }

    /// `delete key returning prev`
    pub fn delete_prev<S, V>(&mut self, key: Target<S>, _: As<V>) -> Yield<Option<Entry<V>>> {
        self.replied(delete(key, Reply::Yielded))
    }

    /// `delete span returning prev`
    pub fn delete_span_prev<S, V, K>(
        &mut self,
        span: Target<S>,
        _: As<V>,
        filter: Filter<K>,
    ) -> Yield<Vec<Entry<V, K>>> {
        self.listed(delete(span, Reply::Yielded), filter)
    }

    /// `get key`
    #[inline]
    pub fn get<V>(&mut self, read: Draft<RangeRequest>, _: As<V>) -> Yield<Option<Entry<V>>> {
        self.replied(read.0.map(RequestOp::Range))
    }

    /// `get span`
    pub fn get_span<V, K>(
        &mut self,
        read: Draft<RangeRequest>,
        _: As<V>,
        filter: Filter<K>,
    ) -> Yield<Page<V, K>> {
        self.listed(read.0.map(RequestOp::Range), filter)
    }

    /// `keys span`
    pub fn keys<K>(&mut self, read: Draft<RangeRequest>, filter: Filter<K>) -> Yield<Page<(), K>> {
        let read = read.with(|range| range.keys_only = true);
        self.listed(read.0.map(RequestOp::Range), filter)
    }

    /// `count …`
    pub fn count(&mut self, read: Draft<RangeRequest>) -> Yield<u64> {
        self.replied(
            read.with(|range| range.count_only = true)
                .0
                .map(RequestOp::Range),
        )
    }

    /// `put "key" = value`
    #[inline]
    pub fn put_string<T: Encode + ?Sized>(&mut self, key: impl StringKey, operand: &T) {
        let encoded = key
            .into_key()
            .and_then(|key| Ok((codec::encode(&key, operand)?, key)));
        match encoded {
            Ok((value, key)) => {
                let put = || {
                    RequestOp::Put(PutRequest {
                        key,
                        value,
                        ..PutRequest::default()
                    })
                };
                self.0.push_with(put, Reply::Ignored);
            }
            Err(error) => self.0.push(Err(error), Reply::Ignored),
        }
    }

    /// `delete "key"`
    #[inline]
    pub fn delete_string(&mut self, key: impl StringKey) {
        let delete = |key| {
            RequestOp::DeleteRange(DeleteRangeRequest {
                key,
                ..DeleteRangeRequest::default()
            })
        };
        self.on_one_key(key, delete, Reply::Ignored);
    }

    /// `get "key"`
    #[inline]
    pub fn get_string(&mut self, key: impl StringKey) -> Yield<Option<Entry>> {
        let read = |key| {
            RequestOp::Range(RangeRequest {
                key,
                ..RangeRequest::default()
            })
        };
        self.on_one_key(key, read, Reply::Yielded);
        Yield(PhantomData)
    }

    #[inline]
    fn on_one_key(
        &mut self,
        key: impl StringKey,
        op: impl FnOnce(Vec<u8>) -> RequestOp,
        reply: Reply,
    ) {
        match key.into_key() {
            Ok(key) => self.0.push_with(|| op(key), reply),
            Err(error) => self.0.push(Err(error), reply),
        }
    }

    /// `revision`
    pub fn revision(&mut self) -> Yield<Revision> {
        self.0.note(Note::Revision);
        Yield(PhantomData)
    }

    /// `run txn`, or `{ … }`
    pub fn run<R>(&mut self, txn: Txn<R>) -> Yield<R> {
        self.0.append(txn.plan);
        Yield(PhantomData)
    }

    /// Ends a list that yields nothing.
    #[inline]
    pub fn silent(self) -> Txn<()> {
        Txn::new(self.0)
    }

    /// Ends a list that yields an `R`.
    #[inline]
    pub fn yielding<R>(self, _: Yield<R>) -> Txn<R> {
        Txn::new(self.0.finish())
    }
}

/// The [`Yield`]s of a list: `()`, one, or a tuple.
pub trait Yields {
    /// What the list yields.
    type Tuple;
}

impl Yields for () {
    type Tuple = ();
}

impl<R> Yields for Yield<R> {
    type Tuple = R;
}

macro_rules! yields {
    ($($name:ident)+) => {
        impl<$($name),+> Yields for ($(Yield<$name>,)+) {
            type Tuple = ($($name,)+);
        }
    };
}

txn_core::__for_each_tuple!(yields);

/// Several yields as one.
pub fn tuple<T: Yields>(_: T) -> Yield<T::Tuple> {
    Yield(PhantomData)
}

/// The rounds of a `for` that yields.
pub struct Each<R> {
    rounds: Plan<RequestOp>,
    count: usize,
    output: PhantomData<fn() -> R>,
}

/// Starts a `for`.
pub fn each<R>() -> Each<R> {
    Each {
        rounds: Plan::list(0),
        count: 0,
        output: PhantomData,
    }
}

impl<R> Each<R> {
    /// Adds a round.
    pub fn push(&mut self, round: Txn<R>) {
        self.rounds.append(round.plan);
        self.count += 1;
    }

    /// Ends the `for`.
    pub fn finish(self) -> Txn<Vec<R>> {
        counted(self.count, self.rounds)
    }
}

/// A `when` that applies.
pub fn applied<R>(body: Txn<R>) -> Txn<Option<R>> {
    counted(1, body.plan)
}

/// A `when` that does not.
pub fn skipped<R>() -> Txn<Option<R>> {
    counted(0, Plan::list(0))
}

/// An arm of a `when` that yields nothing, where another arm does.
pub fn unyielded<R>(body: Txn<()>) -> Txn<Option<R>> {
    counted(0, body.plan)
}

fn counted<R>(count: usize, items: Plan<RequestOp>) -> Txn<R> {
    let mut plan = Plan::list(0);
    plan.note(Note::Len(count));
    plan.append(items);
    Txn::new(plan)
}

txn_core::__dialect_operands!();

/// Converts a `bool` or a `Cond`.
pub fn term<T: AsTerm + ?Sized>(term: &T) -> Term {
    term.to_term()
}

/// Converts the operand of `run`.
pub fn fragment<T: Fragment<Output = R>, R>(txn: T) -> Txn<R> {
    txn.into_txn()
}

/// Checks an arm of a `match` of which another arm yields nothing.
pub fn silent_arm<T: SilentArm>(arm: T) -> Txn<()> {
    arm.into_txn()
}
