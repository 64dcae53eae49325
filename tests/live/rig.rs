//! A server with a store to test, and short ways to write to it and to read what it reports.

use std::time::Duration;

use support::proxy::Proxy;
use support::server::{Server, metric};
use support::{eventually, within};
use txn_runtime::etcd_client::{Client, CompactionOptions};
use txn_runtime::live::{Backend, Changes, Event, Snapshot, Watch};
use txn_runtime::{Entry, Error, ErrorKind, Kv, Revision, Store, txn};

pub(crate) const STREAMS: &str = "etcd_debugging_mvcc_watch_stream_total";
pub(crate) const WATCHES: &str = "etcd_debugging_mvcc_watcher_total";

/// Every message of every call and stream.
pub(crate) const MESSAGES: &str = "grpc_server_msg_received_total";

/// For a session that should outlast its test.
pub(crate) const TTL: Duration = Duration::from_secs(600);

/// Where a test's keys are stored.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    Root,
    Namespace,
}

impl Scope {
    pub(crate) fn prefix(self) -> &'static str {
        match self {
            Scope::Root => "",
            Scope::Namespace => "/tenant",
        }
    }

    pub(crate) fn store(self, backend: impl Backend + 'static) -> Store {
        let store = Store::new(backend);
        match self {
            Scope::Root => store,
            Scope::Namespace => store.namespace(self.prefix()),
        }
    }
}

pub(crate) struct Rig {
    pub(crate) server: Server,
    pub(crate) proxy: Proxy,
    /// The store under test. It reaches the server through `proxy`.
    pub(crate) store: Store,
    /// Another store of the same keys, with no proxy between.
    pub(crate) writer: Store,
    client: Client,
}

impl Rig {
    pub(crate) async fn start(scope: Scope) -> Rig {
        let server = Server::with_flags(&[]).await;
        let proxy = Proxy::before(&server.endpoint).await;
        let client = server.client().await;
        if scope == Scope::Namespace {
            // A test that strays from its namespace finds these.
            let foreign = txn! { put "/k" = 404, put "/k/foreign" = 404, put "/tenanu" = 404 };
            foreign.commit(&client).await.unwrap();
        }
        let proxied = Client::connect([proxy.endpoint()], None).await.unwrap();
        Rig {
            store: scope.store(proxied),
            writer: scope.store(client.clone()),
            server,
            proxy,
            client,
        }
    }

    pub(crate) async fn put(&self, key: &str, value: u32) -> Revision {
        put(&self.writer, key, value).await
    }

    pub(crate) async fn delete(&self, key: &str) -> Revision {
        let delete = txn! { delete key, revision };
        delete.commit(&self.writer).await.unwrap()
    }

    /// Drops the history before `revision`, and waits until it is gone from the disk.
    pub(crate) async fn compact(&self, revision: Revision) {
        let options = Some(CompactionOptions::new().with_physical());
        let mut client = self.client.kv_client();
        client.compact(revision.get(), options).await.unwrap();
    }

    pub(crate) async fn metric(&self, name: &str) -> i64 {
        metric(&self.server.endpoint, name).await
    }

    /// Waits until the server has just this many watches.
    pub(crate) async fn until_watches(&self, count: i64) {
        eventually(&format!("etcd has {count} watches"), async || {
            self.metric(WATCHES).await == count
        })
        .await;
    }

    /// Keeps the store under test away from the server, until [`reconnect`](Self::reconnect).
    pub(crate) async fn disconnect(&self) {
        self.proxy.refuse(true);
        self.until_watches(0).await;
    }

    pub(crate) fn reconnect(&self) {
        self.proxy.refuse(false);
    }

    /// Restores the backup, and waits until `writer` reaches the server again.
    pub(crate) async fn restore(&mut self) {
        self.server.restore().await;
        support::count(&self.writer, "/").await;
    }
}

pub(crate) async fn put(kv: impl Kv, key: &str, value: u32) -> Revision {
    let put = txn! { put key = value, revision };
    put.commit(kv).await.unwrap()
}

pub(crate) fn is_outage(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Timeout)
}

/// Awaits a call again and again, and gives its first answer that is not an outage.
macro_rules! despite_outages {
    ($call:expr) => {
        support::within(async {
            loop {
                match $call.await {
                    Ok(answer) => break answer,
                    Err(error) => assert!($crate::rig::is_outage(&error), "{error}"),
                }
            }
        })
        .await
    };
}

pub(crate) use despite_outages;

pub(crate) fn text(key: &[u8]) -> String {
    String::from_utf8_lossy(key).into_owned()
}

pub(crate) fn pair(entry: &Entry<u32>) -> String {
    format!("{}={}", text(&entry.key), entry.value)
}

/// As in `reset /a=1 /b=?` or `/a=2 -/b`, where `?` does not decode and `-` is a delete.
pub(crate) fn summary(changes: &Changes<u32>) -> String {
    let events = changes.events.iter().map(|event| match event {
        Event::Put(entry) => pair(entry),
        Event::Delete(key) => format!("-{}", text(key)),
        Event::Undecodable(entry, _) => format!("{}=?", text(&entry.key)),
        _ => panic!("an unknown event: {event:?}"),
    });
    let reset = changes.reset.then(|| "reset".to_owned());
    let words: Vec<_> = reset.into_iter().chain(events).collect();
    words.join(" ")
}

/// The [`summary`] of a watch's next changes.
pub(crate) async fn next(watch: &mut Watch<u32>) -> String {
    summary(&within(watch.recv()).await.unwrap())
}

/// As in `/a=1 /b=2`.
pub(crate) fn contents(snapshot: &Snapshot<u32>) -> String {
    let pairs = snapshot.iter().map(|entry| pair(entry.unwrap()));
    pairs.collect::<Vec<_>>().join(" ")
}
