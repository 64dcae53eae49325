//! `Store` and its settings. The files beside this one add its methods, each of which only hands
//! its part of the store to the code that does the work.

#[cfg(feature = "etcd-client-0_21")]
mod connect;
mod live;
mod loops;
mod recipes;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use txn_core::error::{Error, invalid};
use txn_core::key::{AsKey, Seal};
use txn_core::printing::Literal;

use crate::backend::Backend;
use crate::backend::driver::Driver;
use crate::backend::kv_only::KvOnly;
use crate::context::Context;
use crate::kv::{Kv, Outgoing, Route};
use crate::loops::combined::CombinedCalls;
use crate::loops::stm::StmTurns;
use crate::recipes::lock::waiters::Lines;
use crate::send::exactly_once::names::Markers;
use crate::send::sender::Settings;
use crate::txn::Txn;
use crate::txn::output::Output;
use crate::wire::{Request, Response};

/// A [`Kv`] with timeouts and safe resends, and the loops, counters and locks that stand on one.
///
/// It resends only what is read-only or provably did not run. A loop backs off on conflict, ends at
/// its deadline with [`Contended`](crate::ErrorKind::Contended), keeps the lease of each key that it
/// puts, and stops at a write whose outcome is [`Unknown`](crate::Outcome::Unknown).
///
/// Clones are cheap, and share the queues in which calls for one key wait instead of colliding.
/// Every call needs a Tokio runtime with its timer on, and may be dropped at any point.
///
/// ```
/// use txn_runtime::{Error, Store};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Error> {
/// # let client = txn_runtime::testing::MemoryKv::new();
/// let store = Store::new(client);
/// assert_eq!(store.update("/stock", |old: Option<u32>| old.unwrap_or(0) + 5).await?, 5);
/// assert_eq!(store.counter("/orders").add(1).await?, 1);
///
/// store.stm(async |tx| {
///     let stock: u32 = tx.get("/stock").await?.unwrap_or(0);
///     tx.put("/shipped", stock);
///     tx.delete("/stock");
///     Ok::<_, Error>(())
/// }).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Store(Arc<Parts>);

/// They are behind one pointer, because services clone a store for each request.
#[derive(Clone)]
struct Parts {
    context: Context,
    combined: Arc<CombinedCalls>,
    stm_turns: Arc<StmTurns>,
    lines: Arc<Lines>,
}

impl Store {
    /// A store with a timeout of 5 seconds and a deadline of 30.
    ///
    /// ```
    /// # use txn_runtime::{Error, Store, testing::MemoryKv, txn};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let client = MemoryKv::new();
    /// let store = Store::new(client);
    /// txn! { put "/k" = "v" }.commit(&store).await?;
    /// # Ok(()) }
    /// ```
    pub fn new(backend: impl Backend) -> Self {
        Store::on(backend.txn_driver(Seal))
    }

    /// A store of a `KvClient`, or of a [`Kv`] of your own. It has timeouts, resends, loops and `scan`.
    ///
    /// A `Kv` only runs transactions. So whatever needs leases or watches is
    /// [`Invalid`](crate::ErrorKind::Invalid) here: sessions, `ttl`, exactly-once, queues, waiting and views.
    ///
    /// ```
    /// # use txn_runtime::{Error, ErrorKind, Store, testing::MemoryKv};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let my_kv = MemoryKv::new();
    /// let store = Store::from_kv(my_kv);
    /// assert_eq!(store.counter("/hits").add(1).await?, 1);
    ///
    /// let refused = store.session(std::time::Duration::from_secs(10)).await.unwrap_err();
    /// assert_eq!(refused.kind(), ErrorKind::Invalid);
    /// # Ok(()) }
    /// ```
    pub fn from_kv(kv: impl Kv + 'static) -> Self {
        Store::on(Arc::new(KvOnly(kv)))
    }

    fn on(driver: Arc<dyn Driver>) -> Self {
        Store(Arc::new(Parts {
            context: Context::new(driver),
            combined: Arc::default(),
            stm_turns: Arc::default(),
            lines: Arc::default(),
        }))
    }

    /// Sets how long each request may wait for its reply.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        self.with_settings(|settings| settings.timeouts.timeout = timeout)
    }

    /// Sets how long each call may go on trying. No request starts after that, except to find out
    /// whether a write ran, and one that is under way gets half a second more. Zero means one attempt.
    ///
    /// ```
    /// # use txn_runtime::{Error, Store, testing::MemoryKv, txn};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// use std::time::Duration;
    ///
    /// let impatient = store.clone().with_timeout(Duration::from_secs(1)).with_deadline(Duration::from_secs(3));
    /// assert_eq!(impatient.counter("/hits").add(1).await?, 1);
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn with_deadline(self, deadline: Duration) -> Self {
        self.with_settings(|settings| settings.timeouts.deadline = deadline)
    }

    /// Lets concurrent calls on this store and its clones share requests.
    ///
    /// Commits that touch different keys travel together, and so share a revision. So do
    /// reads of single keys, which stay linearizable. Waiting
    /// [`update`](Store::update)s of one key are applied in order, and only the last value is
    /// written. Each call still gets the answer that it would have got alone.
    ///
    /// ```
    /// # use txn_runtime::{Error, Store, testing::MemoryKv, txn};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// let store = store.with_batching();
    /// let (a, b) = tokio::try_join!(
    ///     txn! { put "/a" = 1, revision }.commit(&store),
    ///     txn! { put "/b" = 2, revision }.commit(&store),
    /// )?;
    /// assert_eq!(a, b);
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn with_batching(self) -> Self {
        self.with_settings(|settings| settings.batching = true)
    }

    fn with_settings(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        let parts = Arc::make_mut(&mut self.0);
        parts.context.sender = Arc::new(parts.context.sender.with_settings(change));
        parts.combined = Arc::new(parts.combined.with_same_turns());
        self
    }

    /// A store that puts `prefix` before every key that it sends, and strips it from every key that
    /// it returns. Nothing done through it reaches a key outside the prefix.
    ///
    /// If `prefix` is text that ends in a letter, a digit or a segment, the namespace holds only the
    /// keys that start with `/`. So `/tenants/7` shares none with `/tenants/70`.
    ///
    /// It has this store's settings, queues and watch stream, so it is cheap to make. Namespaces
    /// nest. If `prefix` is empty, every call is [`Invalid`](crate::ErrorKind::Invalid).
    ///
    /// ```
    /// # use txn_runtime::{Error, Store, testing::MemoryKv, txn};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// let tenant = store.namespace("/tenants/7");
    /// txn! { put "/plan" = "gold" }.commit(&tenant).await?;
    /// assert_eq!(txn! { count "/tenants/7/plan" }.commit(&store).await?, 1);
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn namespace(&self, prefix: impl AsKey) -> Self {
        let mut parts = Parts::clone(&self.0);
        parts.context.namespace = parts.context.namespace.nested(&prefix);
        Store(Arc::new(parts))
    }

    /// Commits `txn` exactly once. After a lost reply it finds out whether `txn` ran, and sends it
    /// again if not.
    ///
    /// ```
    /// # use txn_runtime::{Error, Store, testing::MemoryKv, txn};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let kv = MemoryKv::new();
    /// let store = Store::new(kv.clone()).with_exactly_once("/markers/");
    /// kv.lose_next_reply();
    /// let created = store.commit_once(txn! { if "/row" absent => put "/row" = "mine" }).await?;
    /// assert!(created.succeeded());
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// [`Invalid`](crate::ErrorKind::Invalid) without [`with_exactly_once`](Store::with_exactly_once).
    /// If `txn` ran but its reply was lost, the arm that ran and its `revision` are still known. An
    /// output that needs more, such as that of a `get` or of several `if`s, is an error whose outcome is
    /// [`Executed`](crate::Outcome::Executed).
    ///
    /// # Cancel safety
    /// If the future is dropped, `txn` may still run, and nobody finds out.
    pub async fn commit_once<R: Output>(&self, txn: Txn<R>) -> Result<R, Error> {
        if self.0.context.sender.markers.is_none() {
            return Err(invalid(
                "`commit_once` needs a place for its markers; make the store with `with_exactly_once(prefix)`",
            ));
        }
        self.0.context.commit_once_if_on(txn).await
    }

    /// Makes `update`, `try_update`, `Counter::add`, `stm`, `wait`, `push` and `ack` find out for
    /// themselves whether a write ran when its reply is lost, and go on if it did not. It also
    /// allows [`commit_once`](Store::commit_once).
    ///
    /// Each commit then also puts a small marker key under `prefix`, which expires after about
    /// twice the deadline. A call still ends as [`Unknown`](crate::Outcome::Unknown) if etcd stays
    /// out of reach until the deadline, or if the marker's lease is gone.
    ///
    /// ```
    /// # use txn_runtime::{Error, Store, testing::MemoryKv, txn};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let kv = MemoryKv::new();
    /// let store = Store::new(kv.clone()).with_exactly_once("/markers/");
    /// kv.lose_next_reply();
    /// assert_eq!(store.counter("/orders").add(1).await?, 1);
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn with_exactly_once(self, prefix: impl AsKey) -> Self {
        let markers = Markers::new(&self.0.context.namespace, &prefix);
        self.with_settings(|settings| settings.markers = Some(Arc::new(markers)))
    }
}

impl Kv for Store {
    fn execute(&self, request: Request) -> impl Future<Output = Result<Response, Error>> + Send {
        self.0.context.execute(request)
    }

    fn txn_route(&self, _: Seal) -> Route<'_> {
        self.0.context.route()
    }

    fn txn_send(
        &self,
        outgoing: Outgoing,
        seal: Seal,
    ) -> impl Future<Output = Result<Response, Error>> + Send {
        self.0.context.txn_send(outgoing, seal)
    }
}

impl Store {
    /// How many keys have an `update`, an `stm` or a counter under way.
    #[doc(hidden)]
    pub fn keys_in_use(&self) -> usize {
        self.0.combined.in_use() + self.0.stm_turns.in_use()
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Context {
            sender, namespace, ..
        } = &self.0.context;
        let mut store = f.debug_struct("Store");
        if !namespace.is_root() {
            store.field(
                "namespace",
                &format_args!("{}", Literal(namespace.prefix())),
            );
        }
        store
            .field("timeout", &sender.timeouts.timeout)
            .field("deadline", &sender.timeouts.deadline)
            .field("queues", &self.keys_in_use())
            .finish_non_exhaustive()
    }
}
