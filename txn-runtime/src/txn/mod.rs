//! `Txn` and `Cond`: the values that the macros make, and the way from them to a typed output.

pub(crate) mod build;
pub(crate) mod commit;
pub(crate) mod compare;
mod cond;
pub(crate) mod ids;
pub(crate) mod lower;
mod op;
pub(crate) mod output;
pub(crate) mod route;

pub use cond::Cond;

use std::fmt;
use std::marker::PhantomData;

use crate::common::branch::Branch;
use crate::common::error::Error;
use crate::common::plan::{Merged, Plan};
use crate::kv::Route;
use crate::txn::output::Decoder;
use crate::wire::{Request, RequestOp};

/// A transaction that yields an `R`. [`txn!`](crate::txn!) makes one.
///
/// It owns its keys and values. `Display` prints it in the macro's syntax with each value's length,
/// as `Debug` does; `{:#}` prints the values.
#[must_use = "a transaction does nothing until you call `.commit(&client).await`"]
pub struct Txn<R> {
    pub(crate) plan: Plan<RequestOp>,
    pub(crate) serializable: bool,
    output: PhantomData<fn() -> R>,
}

impl<R> Txn<R> {
    /// The caller vouches that what `plan` yields is an `R`.
    #[inline]
    pub(crate) fn new(plan: Plan<RequestOp>) -> Self {
        Txn {
            plan,
            serializable: false,
            output: PhantomData,
        }
    }

    /// Lets the member answer from its own state, which is faster but may be stale.
    ///
    /// The transaction is then refused if it writes or nests. As part of another one, through `run`
    /// or merging, it is linearizable again.
    pub fn serializable(self) -> Self {
        Txn {
            serializable: true,
            ..self
        }
    }

    /// The request, and the decoder for its reply, for sending it yourself.
    ///
    /// # Errors
    /// What [`commit`](Txn::commit) would refuse before sending.
    pub fn into_request(self) -> Result<(Request, Decoder<R>), Error> {
        let lowered = self.routed(Route::PLAIN)?.lower()?.for_any_sender()?;
        Ok((lowered.request, Decoder::new(lowered.shape)))
    }
}

impl<T, E> Txn<Branch<T, E>> {
    /// Merges two conditionals: both `then` arms run if both first conditions hold, and otherwise
    /// both `else` arms do.
    ///
    /// The result is [`Invalid`](crate::ErrorKind::Invalid) if either has ops beside its `if`, or
    /// writes in its `else`.
    pub fn and<T2, E2>(self, other: Txn<Branch<T2, E2>>) -> Txn<Branch<(T, T2), (E, E2)>> {
        Txn::new(Plan::merge([self.plan, other.plan], Merged::Uncounted))
    }
}

impl<T, E> Txn<Branch<Vec<T>, Vec<E>>> {
    /// Merges any number of conditionals, all or nothing, as [`and`](Txn::and) does two. With none,
    /// it yields `Then(vec![])`.
    ///
    /// `for part in parts { run part }` is different: there, each part is decided on its own.
    pub fn all(parts: impl IntoIterator<Item = Txn<Branch<T, E>>>) -> Self {
        Txn::new(Plan::merge(
            parts.into_iter().map(|part| part.plan),
            Merged::Counted,
        ))
    }
}

impl<R> Clone for Txn<R> {
    fn clone(&self) -> Self {
        Txn {
            plan: self.plan.clone(),
            ..*self
        }
    }
}

impl<R> fmt::Display for Txn<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plan.fmt(f)
    }
}

impl<R> fmt::Debug for Txn<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "txn! {{ {} }}{}",
            self.plan,
            if self.serializable {
                ".serializable()"
            } else {
                ""
            }
        )
    }
}
