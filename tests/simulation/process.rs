//! One simulated process: a store, and what its workers share.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use txn_runtime::live::Cache;
use txn_runtime::recipes::{Queue, Registration};
use txn_runtime::testing::MemoryKv;
use txn_runtime::{Error, Session, Store, txn};

use crate::history::{History, Id};
use crate::network::Network;
use crate::run::Options;

pub(crate) const TTL: Duration = Duration::from_secs(2);

/// The namespace of all that the processes do.
pub(crate) const NAMESPACE: &str = "/app";

pub(crate) struct Process {
    pub(crate) number: usize,
    pub(crate) options: Options,
    pub(crate) network: Network,
    pub(crate) connection: MemoryKv,
    pub(crate) store: Store,
    pub(crate) history: Rc<History>,
    pub(crate) queue: Queue<Id>,
    pub(crate) cache: Cache<Id>,
    pub(crate) registration: Registration,
    pub(crate) session: RefCell<Session>,
    /// The value of the leader that it last observed.
    pub(crate) leader: RefCell<Option<Vec<u8>>>,
}

impl Process {
    pub(crate) async fn start(
        number: usize,
        options: Options,
        kv: &MemoryKv,
        history: &Rc<History>,
    ) -> Result<Process, Error> {
        let network = Network::default();
        let connection = network.connect(kv);
        // With the short deadline, calls give up in the middle of a fault.
        let deadline = Duration::from_millis([600, 2000, 4000][number % 3]);
        let mut store = Store::new(connection.clone())
            .with_timeout(Duration::from_millis(400))
            .with_deadline(deadline);
        if options.batching {
            store = store.with_batching();
        }
        if options.exactly_once {
            store = store.with_exactly_once("/markers/");
        }
        let store = store.namespace(NAMESPACE);
        Ok(Process {
            number,
            options,
            network,
            connection,
            history: Rc::clone(history),
            queue: store
                .queue("/jobs")
                .with_backoff(Duration::from_millis(10), TTL),
            cache: store.cache(txn! { get prefix "/data/cell/" as Id }).await?,
            registration: store.register(format!("/up/{number}"), "", TTL).await?,
            session: RefCell::new(store.session(TTL).await?),
            leader: RefCell::default(),
            store,
        })
    }

    /// The process's session. One that is lost is replaced.
    pub(crate) async fn live_session(&self) -> Result<Session, Error> {
        if self.session.borrow().is_lost() {
            let new = self.store.session(TTL).await?;
            if self.session.borrow().is_lost() {
                self.session.replace(new);
            }
        }
        Ok(self.session.borrow().clone())
    }
}
