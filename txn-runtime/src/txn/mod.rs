//! `Txn` and `Cond`: the values that the macros make, and the way from them to a typed output.

pub(crate) mod build;
pub(crate) mod commit;
pub(crate) mod compare;
mod cond;
mod from_wire;
pub(crate) mod ids;
pub(crate) mod lower;
pub(crate) mod op;
pub(crate) mod output;
pub(crate) mod route;

pub use cond::Cond;

use std::borrow::Borrow;
use std::fmt;
use std::marker::PhantomData;

use txn_core::branch::Branch;
use txn_core::plan::{Merged, Plan};

use crate::wire::RequestOp;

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

    /// Nests long lists of ops, so that the request fits etcd's default limit of 128 ops. It is
    /// still one atomic request, with the same meaning and output.
    ///
    /// A transaction that already fits, with its marker if it gets one, is sent unchanged. Compares
    /// cannot be packed, and the limit on a request's bytes still holds. Whatever is built from a
    /// packed transaction, by `run`, merging or [`guarded_by`](Txn::guarded_by), is packed whole.
    ///
    /// **Before 3.4.42, 3.5.28 and 3.6.9, etcd does not check permissions on nested ops.** Old
    /// servers also check their storage quota only for a put that is not nested, so the largest put
    /// of a packed arm stays where it is, unless `||`, `!` or an inner `if` has nested it already.
    ///
    /// ```
    /// # use txn_runtime::txn;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), txn_runtime::Error> {
    /// # let client = txn_runtime::testing::MemoryKv::new();
    /// let assign = txn! { if "/frozen" absent => for n in 0..1000 { put "/shard/{n}" = "me" } };
    /// assert!(assign.packed().commit(&client).await?.succeeded());
    /// # Ok(()) }
    /// ```
    pub fn packed(mut self) -> Self {
        self.plan.is_packed = true;
        self
    }
}

impl<T, E> Txn<Branch<T, E>> {
    /// Merges two conditionals: both `then` arms run if both first conditions hold, and otherwise
    /// both `else` arms do.
    ///
    /// The result is [`Invalid`](crate::ErrorKind::Invalid) if either has ops beside its `if`, or
    /// writes in its `else`.
    ///
    /// ```
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let client = MemoryKv::new();
    /// let name = txn! { if "/names/ann" absent => put "/names/ann" = 7 };
    /// let user = txn! { if "/users/7" absent => put "/users/7" = "ann" };
    /// assert!(name.and(user).commit(&client).await?.succeeded());
    /// # Ok(()) }
    /// ```
    pub fn and<T2, E2>(self, other: Txn<Branch<T2, E2>>) -> Txn<Branch<(T, T2), (E, E2)>> {
        Txn::new(Plan::merge([self.plan, other.plan], Merged::Uncounted))
    }

    /// Adds a condition, a [`Cond`] or a reference to one. The `then` arm runs only if both hold,
    /// and otherwise the `else` arm does.
    ///
    /// The result is [`Invalid`](crate::ErrorKind::Invalid) if the transaction has ops beside its
    /// `if`, or writes in its `else`, which a failed guard would run.
    ///
    /// ```
    /// # use txn_runtime::{cond, txn};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), txn_runtime::Error> {
    /// # let client = txn_runtime::testing::MemoryKv::new();
    /// let create = txn! { if "/k" absent => put "/k" = 1 };
    /// let leading = cond! { "/leader" value == "me" };
    /// assert!(!create.guarded_by(&leading).commit(&client).await?.succeeded());
    /// # Ok(()) }
    /// ```
    pub fn guarded_by(self, cond: impl Borrow<Cond>) -> Self {
        Txn::new(self.plan.guarded_by(cond.borrow().0.clone()))
    }
}

impl<T, E> Txn<Branch<Vec<T>, Vec<E>>> {
    /// Merges any number of conditionals, all or nothing, as [`and`](Txn::and) does two. With none,
    /// it yields `Then(vec![])`.
    ///
    /// `for part in parts { run part }` is different: there, each part is decided on its own.
    ///
    /// ```
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let client = MemoryKv::new();
    /// let book = |seat: u32| txn! { if "/seats/{seat}" absent => put "/seats/{seat}" = "ann" };
    /// assert!(Txn::all([1, 2].map(book)).commit(&client).await?.succeeded());
    /// assert!(!Txn::all([2, 3].map(book)).commit(&client).await?.succeeded()); // Seat 3 stays free.
    /// # Ok(()) }
    /// ```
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
        write!(f, "txn! {{ {} }}", self.plan)?;
        if self.plan.is_packed {
            f.write_str(".packed()")?;
        }
        if self.serializable {
            f.write_str(".serializable()")?;
        }
        Ok(())
    }
}
