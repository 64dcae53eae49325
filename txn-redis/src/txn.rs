//! `Txn`: the value that `txn!` makes.

use std::borrow::Borrow;
use std::fmt;

use redis::Value;
use txn_core::branch::Branch;
use txn_core::error::Error;
use txn_core::plan::{Body, Merged, Plan};

use crate::command;
use crate::cond::Cond;
use crate::op::Op;
use crate::read::{self, Reader, Readers};
use crate::send::SendsOnce;

/// What a transaction is committed on: a [`Store`](crate::Store), or a connection of your own that
/// [`SendsOnce`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot run a transaction",
    label = "expected a `Store`, a `MultiplexedConnection` or a `ConnectionManager`",
    note = "a cluster connection is not accepted, because it resends writes; use `Store::cluster`"
)]
pub trait Destination {
    /// Runs a validated plan, and gives the parts of its reply.
    #[doc(hidden)]
    fn run_plan(&self, body: &Body<Op>) -> impl Future<Output = Result<Vec<Value>, Error>> + Send;
}

#[diagnostic::do_not_recommend]
impl<C: SendsOnce> Destination for C {
    fn run_plan(&self, body: &Body<Op>) -> impl Future<Output = Result<Vec<Value>, Error>> + Send {
        command::run(body, self.clone())
    }
}

/// A transaction that yields an `R`. [`txn!`](crate::txn!) makes one.
///
/// It owns its keys and values. `Display` prints it in the macro's syntax with each value's length,
/// as `Debug` does; `{:#}` prints the values.
#[must_use = "a transaction does nothing until you call `.commit(&store).await`"]
pub struct Txn<R> {
    pub(crate) plan: Plan<Op>,
    pub(crate) reader: Reader<R>,
}

impl<R> Txn<R> {
    /// Runs the transaction atomically. A write is never sent again after a lost reply.
    ///
    /// A [`Store`](crate::Store) finds the primary, and waits for its replicas. A `MultiplexedConnection`
    /// or a `ConnectionManager` does neither.
    ///
    /// ```
    /// # use txn_redis::*;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let server = support::redis::TestRedis::start().await;
    /// # let store = Store::connect(server.url()).await?;
    /// let claim = txn! { if "owner" absent => put "owner" = 7; else => get "owner" as u32 };
    /// assert_eq!(claim.clone().commit(&store).await?, Branch::Then(()));
    /// assert_eq!(claim.commit(&store).await?, Branch::Else(Some(7)));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// A condition that fails is `Ok(Else(…))`, not an error. A key that holds anything but a string,
    /// in any arm, is [`Invalid`](crate::ErrorKind::Invalid), and nothing is written.
    ///
    /// # Cancel safety
    /// If the future is dropped, the transaction may still run, as a whole.
    pub async fn commit(self, on: &impl Destination) -> Result<R, Error> {
        let mut parts = on.run_plan(&self.plan.validate()?).await?;
        self.reader.read_all(&mut parts)
    }
}

impl<T: 'static, E: 'static> Txn<Branch<T, E>> {
    /// Merges two conditionals: both `then` arms run if both first conditions hold, and otherwise
    /// both `else` arms do.
    ///
    /// The result is [`Invalid`](crate::ErrorKind::Invalid) if either has ops beside its `if`, or
    /// writes in its `else`.
    pub fn and<T2: 'static, E2: 'static>(
        self,
        other: Txn<Branch<T2, E2>>,
    ) -> Txn<Branch<(T, T2), (E, E2)>> {
        let (first, second) = (read::arms(self.reader), read::arms(other.reader));
        let reader = read::branch((first.0, second.0).join(), (first.1, second.1).join());
        Txn {
            plan: Plan::merge([self.plan, other.plan], Merged::Uncounted),
            reader,
        }
    }
}

impl<T, E> Txn<Branch<T, E>> {
    /// Adds a condition, a [`Cond`] or a reference to one. The `then` arm runs only if both hold,
    /// and otherwise the `else` arm does.
    ///
    /// The result is [`Invalid`](crate::ErrorKind::Invalid) if the transaction has ops beside its
    /// `if`, or writes in its `else`, which a failed guard would run.
    ///
    /// ```
    /// # use txn_redis::{cond, txn};
    /// let create = txn! { if "k" absent => delete "draft" };
    /// let guarded = create.guarded_by(cond! { "frozen" absent });
    /// assert_eq!(guarded.to_string(), r#"if "k" absent && "frozen" absent => delete "draft""#);
    /// ```
    pub fn guarded_by(self, cond: impl Borrow<Cond>) -> Self {
        Txn {
            plan: self.plan.guarded_by(cond.borrow().0.clone()),
            reader: self.reader,
        }
    }
}

impl<T: 'static, E: 'static> Txn<Branch<Vec<T>, Vec<E>>> {
    /// Merges any number of conditionals, all or nothing, as [`and`](Txn::and) does two.
    ///
    /// `for part in parts { run part }` is different: there, each part is decided on its own.
    pub fn all(parts: impl IntoIterator<Item = Txn<Branch<T, E>>>) -> Self {
        let (plans, (then, otherwise)): (Vec<_>, (Vec<_>, Vec<_>)) = parts
            .into_iter()
            .map(|part| (part.plan, read::arms(part.reader)))
            .unzip();
        Txn {
            plan: Plan::merge(plans, Merged::Uncounted),
            reader: read::branch(read::sequence(then), read::sequence(otherwise)),
        }
    }
}

impl<R> Clone for Txn<R> {
    fn clone(&self) -> Self {
        Txn {
            plan: self.plan.clone(),
            reader: self.reader.clone(),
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
        write!(f, "txn! {{ {} }}", self.plan)
    }
}
