//! What the rest of the crate expects of leases and watches. Each case runs on a real etcd and on
//! `MemoryKv`, with the same expectations.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use txn_core::error::ErrorKind;
use txn_core::keep_alive::Renewal;
use txn_core::key::Seal;
use txn_core::key::range::{Keys, ZERO};

use super::memory::MemoryKv;
use crate::backend::Backend;
use crate::backend::driver::{Action, Change, Command, Driver, Reply, WatchMessage, WatchStream};
use crate::txn;
use crate::txn::Txn;
use crate::wire::KeyValue;

/// Only a failing case waits this long.
const PATIENCE: Duration = Duration::from_secs(90);

/// A new, empty server, which is at revision 1.
trait Server: Backend {
    /// Drops the history before `revision`, which is the current one.
    async fn compact_at(&self, revision: i64);

    fn driver(&self) -> Arc<dyn Driver> {
        self.txn_driver(Seal)
    }

    async fn stream(&self) -> Stream {
        Stream(self.driver().open_watches().await.unwrap())
    }

    async fn grant(&self, seconds: u64) -> i64 {
        self.driver().grant(seconds).await.unwrap()
    }

    async fn write(&self, writes: Txn<()>) {
        writes.commit(self).await.unwrap();
    }
}

impl Server for MemoryKv {
    async fn compact_at(&self, _: i64) {
        self.compact();
    }
}

#[cfg(feature = "etcd-client-0_21")]
impl Server for etcd_client::Client {
    async fn compact_at(&self, revision: i64) {
        let options = Some(etcd_client::CompactionOptions::new().with_physical());
        self.kv_client().compact(revision, options).await.unwrap();
    }
}

struct Stream(Box<dyn WatchStream>);

impl Stream {
    async fn next(&mut self) -> Reply {
        timeout(PATIENCE, self.0.next()).await.unwrap().unwrap()
    }

    async fn send(&mut self, action: Action) {
        self.0.send(Command(action)).await.unwrap();
    }

    /// Creates a watch, and gives its id.
    async fn watch(&mut self, keys: Keys, start: i64) -> i64 {
        self.send(Action::Create {
            keys,
            start,
            in_fragments: false,
        })
        .await;
        match self.next().await.news {
            WatchMessage::Created(id) => id,
            other => panic!("the watch was not created: {other:?}"),
        }
    }

    /// Checks that the next replies are these events of the watch `id`, each written as
    /// `revision:key=value` or `revision:-key`. They may be grouped in any way that splits no revision.
    async fn expect(&mut self, id: i64, expected: &[&str]) {
        let mut found: Vec<Change> = Vec::new();
        while found.len() < expected.len() {
            match self.next().await.news {
                WatchMessage::Events(of, changes) if of == id => {
                    assert!(
                        changes.first().map(Change::revision) > found.last().map(Change::revision)
                    );
                    found.extend(changes);
                }
                other => panic!("expected events of watch {id}, not {other:?}"),
            }
        }
        assert_eq!(found.iter().map(written).collect::<Vec<_>>(), expected);
    }
}

fn written(change: &Change) -> String {
    let [key, value] =
        [&change.entry.key, &change.entry.value].map(|bytes| String::from_utf8_lossy(bytes));
    match change.is_delete {
        true => format!("{}:-{key}", change.revision()),
        false => format!("{}:{key}={value}", change.revision()),
    }
}

fn everything() -> Keys {
    Keys::new(ZERO, ZERO)
}

async fn events_come_in_the_order_of_their_ops_and_in_whole_revisions(server: impl Server) {
    server.write(txn! { put "before" = 0 }).await;
    let mut stream = server.stream().await;
    let id = stream.watch(everything(), 0).await;
    server
        .write(txn! { put "c" = 1, put "a" = 2, put "b" = 3 })
        .await;
    server.write(txn! { delete "missing" }).await;
    server
        .write(txn! { put "z" = 4, delete range "a".."d" })
        .await;
    let expected = [
        "3:c=1",
        "3:a=2",
        "3:b=3",
        "4:z=4",
        "4:-a",
        "4:-b",
        "4:-before",
        "4:-c",
    ];
    stream.expect(id, &expected).await;
}

async fn a_watch_gets_only_its_own_keys(server: impl Server) {
    let (mut of_key, mut of_span) = (server.stream().await, server.stream().await);
    let key = of_key.watch(Keys::one(b"b"), 0).await;
    let span = of_span.watch(Keys::new(b"b", b"c"), 0).await;
    server.write(txn! { put "a" = 1, put "c" = 1 }).await;
    server
        .write(txn! { put "a" = 2, put "b" = 2, put "bb" = 2, put "c" = 2 })
        .await;
    of_key.expect(key, &["3:b=2"]).await;
    of_span.expect(span, &["3:b=2", "3:bb=2"]).await;
}

async fn a_put_has_the_whole_entry_and_a_delete_only_its_key(server: impl Server) {
    let lease = server.grant(600).await;
    server.write(txn! { put "k" = 1 }).await;
    let mut stream = server.stream().await;
    let id = stream.watch(Keys::one(b"k"), 0).await;
    let deleted = KeyValue {
        key: b"k".to_vec(),
        mod_revision: 4,
        ..KeyValue::default()
    };
    let put = KeyValue {
        value: b"2".to_vec(),
        create_revision: 2,
        mod_revision: 3,
        version: 2,
        lease,
        ..deleted.clone()
    };
    for (write, entry, is_delete) in [
        (txn! { put "k" = 2 lease lease }, put, false),
        (txn! { delete "k" }, deleted, true),
    ] {
        server.write(write).await;
        let revision = entry.mod_revision;
        let news = WatchMessage::Events(id, vec![Change { entry, is_delete }]);
        assert_eq!(stream.next().await, Reply { revision, news });
    }
}

async fn a_start_in_the_past_is_inclusive_and_runs_on_into_the_present(server: impl Server) {
    server.write(txn! { put "a" = 1 }).await;
    server.write(txn! { put "b" = 2, delete "a" }).await;
    server.write(txn! { put "b" = 3 }).await;
    let mut stream = server.stream().await;
    let id = stream.watch(everything(), 3).await;
    server.write(txn! { put "c" = 4 }).await;
    stream
        .expect(id, &["3:b=2", "3:-a", "4:b=3", "5:c=4"])
        .await;
}

async fn a_start_in_the_future_is_accepted_and_waited_for(server: impl Server) {
    let mut stream = server.stream().await;
    let id = stream.watch(everything(), 4).await;
    for n in 2..=5 {
        server.write(txn! { put "k" = n }).await;
    }
    stream.expect(id, &["4:k=4", "5:k=5"]).await;
}

async fn a_compacted_start_ends_that_watch_alone(server: impl Server) {
    server.write(txn! { put "k" = 2 }).await;
    server.write(txn! { put "k" = 3 }).await;
    server.compact_at(3).await;
    let mut stream = server.stream().await;
    let too_early = stream.watch(everything(), 2).await;
    assert_eq!(stream.next().await.news, WatchMessage::Compacted(too_early));
    stream.send(Action::Cancel(too_early)).await;
    assert_eq!(stream.next().await.news, WatchMessage::Cancelled(too_early));

    let just_in_time = stream.watch(everything(), 3).await;
    stream.expect(just_in_time, &["3:k=3"]).await;
}

async fn a_compaction_leaves_a_watch_that_is_current_alone(server: impl Server) {
    let mut stream = server.stream().await;
    let id = stream.watch(Keys::one(b"k"), 0).await;
    server.write(txn! { put "other" = 2 }).await;
    server.write(txn! { put "other" = 3 }).await;
    server.compact_at(3).await;
    server.write(txn! { put "k" = 4 }).await;
    stream.expect(id, &["4:k=4"]).await;
}

async fn a_cancelled_watch_gets_nothing_more(server: impl Server) {
    let mut stream = server.stream().await;
    let cancelled = stream.watch(Keys::one(b"a"), 0).await;
    let kept = stream.watch(Keys::one(b"b"), 0).await;
    stream.send(Action::Cancel(cancelled)).await;
    assert_eq!(stream.next().await.news, WatchMessage::Cancelled(cancelled));
    server.write(txn! { put "a" = 1 }).await;
    server.write(txn! { put "b" = 2 }).await;
    stream.expect(kept, &["3:b=2"]).await;
}

async fn commands_are_answered_in_order_and_a_probe_tells_the_revision(server: impl Server) {
    server.write(txn! { put "k" = 1 }).await;
    let mut stream = server.stream().await;
    let create = || Action::Create {
        in_fragments: false,
        keys: everything(),
        start: 0,
    };
    for action in [create(), Command::probe().0, Action::Cancel(0), create()] {
        stream.send(action).await;
    }
    assert_eq!(stream.next().await.news, WatchMessage::Created(0));
    let probed = stream.next().await;
    assert!(
        matches!(
            probed,
            Reply {
                revision: 2,
                news: WatchMessage::Refused(_)
            }
        ),
        "{probed:?}"
    );
    assert_eq!(stream.next().await.news, WatchMessage::Cancelled(0));
    assert_eq!(stream.next().await.news, WatchMessage::Created(1));
}

async fn a_revoked_lease_takes_its_keys_in_one_revision_and_stays_gone(server: impl Server) {
    let (lease, raw) = (server.grant(600).await, server.driver());
    server
        .write(txn! { for key in ["c", "a", "b"] { put key = 1 lease lease } })
        .await;
    server.write(txn! { put "b" = "detached" }).await;
    let mut stream = server.stream().await;
    let id = stream.watch(everything(), 0).await;
    assert!(matches!(raw.renew(lease).await, Ok(Renewal::Confirmed)));

    raw.revoke(lease).await.unwrap();
    stream.expect(id, &["4:-a", "4:-c"]).await;
    raw.revoke(lease).await.unwrap();
    assert!(matches!(raw.renew(lease).await, Ok(Renewal::Gone)));
    let late = txn! { put "a" = 1 lease lease }.commit(&server).await;
    assert_eq!(late.unwrap_err().kind(), ErrorKind::LeaseNotFound);
}

async fn a_lease_with_no_keys_makes_no_revision(server: impl Server) {
    server
        .driver()
        .revoke(server.grant(600).await)
        .await
        .unwrap();
    let (_, revision) = txn! { count "k", revision }.commit(&server).await.unwrap();
    assert_eq!(revision.get(), 1);
}

async fn an_expiry_is_one_revision(server: impl Server) {
    let mut stream = server.stream().await;
    let id = stream.watch(everything(), 0).await;
    // On a busy machine, a short lease may end before its keys are put.
    for seconds in [1, 2, 4, 8, 16] {
        let lease = server.grant(seconds).await;
        let put = txn! { put "b" = 1 lease lease, put "a" = 1 lease lease };
        if put.commit(&server).await.is_ok() {
            stream.expect(id, &["2:b=1", "2:a=1", "3:-a", "3:-b"]).await;
            assert!(matches!(
                server.driver().renew(lease).await,
                Ok(Renewal::Gone)
            ));
            return;
        }
    }
    panic!("no lease lasted until its keys were put");
}

macro_rules! on_each_server {
    ($($case:ident),* $(,)?) => {
        mod in_memory {$(
            #[tokio::test(start_paused = true)]
            async fn $case() {
                super::$case(super::MemoryKv::new()).await;
            }
        )*}

        #[cfg(feature = "etcd-client-0_21")]
        mod on_etcd {$(
            #[tokio::test]
            async fn $case() {
                let etcd = crate::testing::TestEtcd::start().await.unwrap();
                super::$case(etcd.client().await.unwrap()).await;
            }
        )*}
    };
}

on_each_server!(
    events_come_in_the_order_of_their_ops_and_in_whole_revisions,
    a_watch_gets_only_its_own_keys,
    a_put_has_the_whole_entry_and_a_delete_only_its_key,
    a_start_in_the_past_is_inclusive_and_runs_on_into_the_present,
    a_start_in_the_future_is_accepted_and_waited_for,
    a_compacted_start_ends_that_watch_alone,
    a_compaction_leaves_a_watch_that_is_current_alone,
    a_cancelled_watch_gets_nothing_more,
    commands_are_answered_in_order_and_a_probe_tells_the_revision,
    a_revoked_lease_takes_its_keys_in_one_revision_and_stays_gone,
    a_lease_with_no_keys_makes_no_revision,
    an_expiry_is_one_revision,
);
