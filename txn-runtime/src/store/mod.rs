//! `Store`: settings, resends, loops and batching. `live/` and `recipes/` add their methods to it.

mod batch;
pub(crate) mod call;
mod combiner;
pub(crate) mod core;
mod counter;
mod leases;
mod markers;
mod runs;
pub(crate) mod seen;
pub(crate) mod stm;
mod streak;
mod swap;
mod update;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use counter::{Counter, CounterKey};
pub use stm::{AsLeaseId, Tx};

use self::core::{Core, Settings};
use crate::backend::hub::Hub;
use crate::backend::raw::Raw;
use crate::backend::{Backend, Erased};
use crate::common::error::{Error, invalid};
use crate::common::key::{AsKey, Seal};
use crate::common::printing::Literal;
use crate::kv::{Kv, Namespace, Outgoing, Route};
use crate::txn::Txn;
use crate::txn::output::Output;
use crate::wire::{Request, Response};
use call::Call;
use markers::Markers;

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
pub struct Store<K = Erased> {
    pub(crate) kv: Arc<K>,
    pub(crate) core: Arc<Core>,
    pub(crate) namespace: Namespace,
}

impl<K: Kv + 'static> Store<K> {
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
    pub fn new(kv: K) -> Self {
        let kv = Arc::new(kv);
        let namespace = kv.txn_route(Seal).namespace.clone();
        Store {
            core: Core::new(Arc::clone(&kv)),
            kv,
            namespace,
        }
    }
}

impl<K> Store<K> {
    /// Sets how long each request may wait for its reply.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        self.with_settings(|settings| settings.limits.timeout = timeout)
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
        self.with_settings(|settings| settings.limits.deadline = deadline)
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

    fn with_settings(self, change: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = self.core.settings.clone();
        change(&mut settings);
        Store {
            core: Core::of(Arc::clone(&self.core.shared), settings),
            ..self
        }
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
        Store {
            namespace: self.namespace.nested(&prefix),
            ..self.clone()
        }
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
        let Some(markers) = &self.core.settings.markers else {
            return Err(invalid(
                "`commit_once` needs a place for its markers; make the store with `with_exactly_once(prefix)`",
            ));
        };
        Box::pin(markers.commit(&self.call(), &self.namespace, txn)).await
    }

    /// A call that starts now. It takes full keys.
    pub(crate) fn call(&self) -> Call {
        Call::start(&self.core)
    }

    pub(crate) fn route(&self) -> Route<'_> {
        Route {
            namespace: &self.namespace,
            ..self.core.shared.transport.route
        }
    }
}

impl<K: Backend> Store<K> {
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
        let markers = Markers::new(&self.namespace, &prefix);
        self.with_settings(|settings| settings.markers = Some(Arc::new(markers)))
    }

    /// This store as a plain `Store`, with the same settings, namespace and queues.
    ///
    /// A struct that holds one need not be generic, and its tests can put a `MemoryKv` behind it.
    ///
    /// ```
    /// # use txn_runtime::{Error, Store, testing::MemoryKv, txn};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// let store: Store = Store::new(MemoryKv::new()).erased();
    /// txn! { put "/k" = "v" }.commit(&store).await?;
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn erased(&self) -> Store {
        let shared = &self.core.shared;
        let erased = shared.erased.get_or_init(|| {
            Arc::new(Erased::new(
                Arc::clone(&shared.transport),
                self.kv.txn_raw(Seal),
            ))
        });
        Store {
            kv: Arc::clone(erased),
            core: Arc::clone(&self.core),
            namespace: self.namespace.clone(),
        }
    }
}

impl Store {
    /// [`commit_once`](Self::commit_once) if exactly-once is on, and a plain commit if not.
    pub(crate) async fn commit_once_if_on<R: Output>(&self, txn: Txn<R>) -> Result<R, Error> {
        match self.core.settings.markers {
            Some(_) => self.commit_once(txn).await,
            None => txn.commit(self).await,
        }
    }

    pub(crate) fn hub(&self) -> &Hub {
        &self.kv.hub
    }
}

impl<K: Kv> Kv for Store<K> {
    async fn execute(&self, request: Request) -> Result<Response, Error> {
        self.namespace.check()?;
        // A request does not say which of its keys are full keys already, as those of a fence are.
        if !self.namespace.is_root() {
            return Err(invalid(
                "a namespaced `Store` cannot `execute` a request, since a fence in it would get the prefix twice; \
                 wrap the store that has no namespace, and put the namespace outside: \
                 `Store::new(your_kv).namespace(…)`",
            ));
        }
        self.call().send(request.into()).await
    }

    fn txn_route(&self, _: Seal) -> Route<'_> {
        self.route()
    }

    async fn txn_send(&self, outgoing: Outgoing, _: Seal) -> Result<Response, Error> {
        self.call().send(outgoing).await
    }

    fn txn_grant(
        &self,
        seconds: u64,
        seal: Seal,
    ) -> impl Future<Output = Result<i64, Error>> + Send {
        self.kv.txn_grant(seconds, seal)
    }

    fn txn_lease_keys(
        &self,
        lease: i64,
        seal: Seal,
    ) -> impl Future<Output = Result<Option<Vec<Vec<u8>>>, Error>> + Send {
        self.kv.txn_lease_keys(lease, seal)
    }

    fn txn_log_in(&self, seal: Seal) -> impl Future<Output = Result<bool, Error>> + Send {
        self.kv.txn_log_in(seal)
    }
}

#[diagnostic::do_not_recommend]
impl<K: Backend> Backend for Store<K> {
    fn txn_raw(&self, seal: Seal) -> Arc<dyn Raw> {
        self.kv.txn_raw(seal)
    }
}

impl<K> Clone for Store<K> {
    fn clone(&self) -> Self {
        Store {
            kv: Arc::clone(&self.kv),
            core: Arc::clone(&self.core),
            namespace: self.namespace.clone(),
        }
    }
}

impl<K> fmt::Debug for Store<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Core {
            shared,
            settings,
            runs,
            ..
        } = &*self.core;
        let mut store = f.debug_struct("Store");
        if !self.namespace.is_root() {
            store.field(
                "namespace",
                &format_args!("{}", Literal(self.namespace.prefix())),
            );
        }
        store
            .field("timeout", &settings.limits.timeout)
            .field("deadline", &settings.limits.deadline)
            .field(
                "queues",
                &(runs.waiting.in_use() + shared.updates.in_use() + shared.stms.in_use()),
            )
            .finish_non_exhaustive()
    }
}
