//! What the macros expand to, where it differs from etcd's. The names are those of the etcd dialect.

use std::time::Duration;

use txn_core::branch::Branch;
use txn_core::codec::Decode;
use txn_core::error::Error;
use txn_core::operands::{As, Target};
use txn_core::plan::{Plan, Reply};
use txn_core::ttl::ttl_millis;

use crate::compare::Term;
use crate::cond::Cond;
use crate::op::{Action, Expiry, Op};
use crate::read::{self, Reader, Readers};
use crate::txn::Txn;

/// An op that clauses are being added to, or why it cannot be sent.
pub struct Draft(Result<Op, Error>);

#[inline]
fn draft<S>(key: Target<S>, action: Result<Action, Error>) -> Draft {
    Draft(key.into_parts().and_then(|(key, _)| {
        Ok(Op {
            key,
            action: action?,
        })
    }))
}

/// `put key = value`
#[inline]
pub fn put<S>(key: Target<S>, value: Result<Vec<u8>, Error>) -> Draft {
    draft(key, value.map(|value| Action::Put(value, Expiry::Clear)))
}

/// `get key`
#[inline]
pub fn read<S>(key: Target<S>) -> Draft {
    draft(key, Ok(Action::Get))
}

impl Draft {
    /// `ttl duration`
    pub fn ttl(self, ttl: Duration) -> Draft {
        self.expiring(|key| ttl_millis(key, ttl).map(Expiry::Millis))
    }

    /// `keep ttl`
    pub fn keep_ttl(self) -> Draft {
        self.expiring(|_| Ok(Expiry::Keep))
    }

    fn expiring(self, chosen: impl FnOnce(&[u8]) -> Result<Expiry, Error>) -> Draft {
        Draft(self.0.and_then(|mut op| {
            if let Action::Put(_, expiry) = &mut op.action {
                *expiry = chosen(&op.key)?;
            }
            Ok(op)
        }))
    }
}

/// A list being built.
pub struct List(Plan<Op>);

/// An empty list with room for `capacity` ops.
#[inline]
pub fn list(capacity: usize) -> List {
    List(Plan::list(capacity))
}

/// `()`
pub fn nothing() -> Txn<()> {
    list(0).silent()
}

/// `if cond => then; else => otherwise`
#[inline]
pub fn branch<T: 'static, E: 'static>(
    cond: Term,
    then: Txn<T>,
    otherwise: Txn<E>,
) -> Txn<Branch<T, E>> {
    Txn {
        plan: Plan::branch(cond, then.plan, otherwise.plan),
        reader: read::branch(then.reader, otherwise.reader),
    }
}

/// `cond! { term }`
pub fn cond(term: Term) -> Cond {
    Cond(term.bounded())
}

impl List {
    /// `put …`
    #[inline]
    pub fn put(&mut self, put: Draft) {
        self.0.push(put.0, Reply::Ignored);
    }

    /// `put … returning prev`
    pub fn put_prev<V: Decode + 'static>(&mut self, put: Draft, value: As<V>) -> Reader<Option<V>> {
        self.get(put, value)
    }

    /// `delete key`
    #[inline]
    pub fn delete<S>(&mut self, key: Target<S>) {
        self.0
            .push(draft(key, Ok(Action::Delete)).0, Reply::Ignored);
    }

    /// `delete key returning prev`
    pub fn delete_prev<S, V: Decode + 'static>(
        &mut self,
        key: Target<S>,
        value: As<V>,
    ) -> Reader<Option<V>> {
        self.get(draft(key, Ok(Action::Delete)), value)
    }

    /// `get key`, or any op that yields what its key held.
    #[inline]
    pub fn get<V: Decode + 'static>(&mut self, op: Draft, _: As<V>) -> Reader<Option<V>> {
        let reader = read::value(op.0.as_ref().map_or(&[], |op| &op.key));
        self.0.push(op.0, Reply::Yielded);
        reader
    }

    /// `run txn`, or `{ … }`
    pub fn run<R>(&mut self, txn: Txn<R>) -> Reader<R> {
        self.0.append(txn.plan);
        txn.reader
    }

    /// Ends a list that yields nothing.
    #[inline]
    pub fn silent(self) -> Txn<()> {
        Txn {
            plan: self.0,
            reader: Reader::constant(|| ()),
        }
    }

    /// Ends a list that yields an `R`.
    #[inline]
    pub fn yielding<R>(self, reader: Reader<R>) -> Txn<R> {
        Txn {
            plan: self.0.finish(),
            reader,
        }
    }
}

/// Several yields as one.
pub fn tuple<T: Readers>(readers: T) -> Reader<T::Tuple> {
    readers.join()
}

/// The rounds of a `for` that yields.
pub struct Each<R> {
    rounds: List,
    readers: Vec<Reader<R>>,
}

/// Starts a `for`.
pub fn each<R>() -> Each<R> {
    Each {
        rounds: list(0),
        readers: Vec::new(),
    }
}

impl<R: 'static> Each<R> {
    /// Adds a round.
    pub fn push(&mut self, round: Txn<R>) {
        self.readers.push(self.rounds.run(round));
    }

    /// Ends the `for`.
    pub fn finish(self) -> Txn<Vec<R>> {
        Txn {
            plan: self.rounds.0,
            reader: read::sequence(self.readers),
        }
    }
}

/// A `when` that applies.
pub fn applied<R: 'static>(body: Txn<R>) -> Txn<Option<R>> {
    let Txn { plan, reader } = body;
    Txn {
        plan,
        reader: Reader::new(move |parts| reader.read(parts).map(Some)),
    }
}

/// A `when` that does not.
pub fn skipped<R>() -> Txn<Option<R>> {
    unyielded(nothing())
}

/// An arm of a `when` that yields nothing, where another arm does.
pub fn unyielded<R>(body: Txn<()>) -> Txn<Option<R>> {
    Txn {
        plan: body.plan,
        reader: Reader::constant(|| None),
    }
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
