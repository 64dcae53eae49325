//! Readers through a seeded series of faults on three members. `TXN_SEED` and `TXN_ROUNDS` vary it.
//!
//! The only writes are numbered *steps*, each guarded so that it runs once and in order. So each
//! step is one revision, and [`History`] knows the keys at any revision, even a compacted one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use support::cluster::Cluster;
use support::{TestResult, eventually, setting, within};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use txn_runtime::etcd_client::Client;
use txn_runtime::live::Event;
use txn_runtime::{Entry, Error, Page, Revision, Store, Txn, txn};

use crate::rig::{despite_outages, is_outage, text};

const TIMEOUT: Duration = Duration::from_millis(700);

/// A new cluster's revision. Step `n` makes the `n`th after it.
const START: i64 = 1;

const NAMESPACE: &str = "/tenant";

/// The step that last put each key, by the key's name under `/d/`.
type State = BTreeMap<String, i64>;

#[derive(Clone, Copy)]
struct History {
    seed: u64,
}

impl History {
    /// The names that a step writes, in order, and whether it puts or deletes each.
    fn step(self, n: i64) -> Vec<(String, bool)> {
        let mut rng = fastrand::Rng::with_seed(self.seed.wrapping_mul(1 << 20) ^ n.cast_unsigned());
        let mut names: Vec<_> = ('a'..='h').map(String::from).collect();
        rng.shuffle(&mut names);
        names.truncate(rng.usize(1..5));
        let writes = names.into_iter().map(|name| (name, rng.u8(..3) > 0));
        writes.chain([("step".to_owned(), true)]).collect()
    }

    fn at(self, revision: i64) -> State {
        let mut last_writes = BTreeMap::new();
        for n in (1..=revision - START).rev() {
            for (name, puts) in self.step(n) {
                last_writes.entry(name).or_insert(puts.then_some(n));
            }
            if last_writes.len() == 9 {
                break;
            }
        }
        let present = |(name, n): (String, Option<i64>)| Some((name, n?));
        last_writes.into_iter().filter_map(present).collect()
    }
}

/// One way to the keys: from the root, or through their namespace.
#[derive(Clone)]
struct Reader {
    store: Store,
    dir: String,
    history: History,
    progress: Arc<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The last step that the reader has seen.
    step: AtomicI64,
    resets: AtomicUsize,
}

impl Reader {
    fn listing(&self) -> Txn<Page<i64>> {
        txn! { get prefix self.dir as i64 }
    }

    fn name(&self, key: &[u8]) -> String {
        text(key).strip_prefix(&self.dir).unwrap().to_owned()
    }

    /// Checks that `entries` are the keys at `revision`.
    fn check<'a>(&self, revision: Revision, entries: impl IntoIterator<Item = &'a Entry<i64>>) {
        let named = |entry: &Entry<i64>| {
            assert_eq!(entry.mod_revision.get(), START + entry.value);
            (self.name(&entry.key), entry.value)
        };
        let found: State = entries.into_iter().map(named).collect();
        assert_eq!(found, self.history.at(revision.get()), "at {revision}");
        let step = revision.get() - START;
        assert!(
            self.progress.step.swap(step, SeqCst) <= step,
            "it went back"
        );
    }

    async fn watch(self) {
        let mut watch = self.store.watch(self.listing());
        let (mut entries, mut last) = (BTreeMap::new(), 0);
        loop {
            let changes = answer(watch.recv().await);
            let Some(changes) = changes else { continue };
            let revision = changes.revision.get();
            if changes.reset {
                entries.clear();
                self.progress.resets.fetch_add(1, SeqCst);
                assert!(revision > last);
            } else {
                assert_eq!(revision, last + 1);
            }
            for event in changes.events {
                match event {
                    Event::Put(entry) => drop(entries.insert(entry.key.clone(), entry)),
                    Event::Delete(key) => assert!(entries.remove(&key).is_some()),
                    other => panic!("{other:?}"),
                }
            }
            self.check(changes.revision, entries.values());
            last = revision;
        }
    }

    async fn cache(self) {
        let mut cache = despite_outages!(self.store.cache(self.listing()));
        loop {
            if let Some(snapshot) = answer(cache.changed().await) {
                self.check(snapshot.revision(), snapshot.iter().map(Result::unwrap));
            }
        }
    }

    async fn synced_cache(self) {
        let cache = despite_outages!(self.store.cache(self.listing()));
        loop {
            let Some(before) = answer(txn! { count self.dir, revision }.commit(&self.store).await)
            else {
                continue;
            };
            if let Some(snapshot) = answer(cache.sync().await) {
                assert!(snapshot.revision() >= before.1);
                self.check(snapshot.revision(), snapshot.iter().map(Result::unwrap));
            }
            sleep(Duration::from_millis(100)).await;
        }
    }

    async fn follow(self) {
        let mut follow = self.store.follow(txn! { run self.listing(), revision });
        loop {
            if let Some((page, revision)) = answer(follow.recv().await) {
                self.check(revision, &page.entries);
            }
        }
    }

    /// Waits for each next step. No error may reach a wait.
    async fn wait(self) {
        loop {
            let (key, seen) = (format!("{}step", self.dir), self.progress.step.load(SeqCst));
            let next = txn! { if key version > seen => run self.listing(), revision };
            let (page, revision) = self.store.wait(next).await.unwrap();
            assert!(revision.get() > START + seen);
            self.check(revision, &page.entries);
        }
    }
}

/// `None` for an outage, which is the only error that a reader may get.
fn answer<T>(result: Result<T, Error>) -> Option<T> {
    result
        .inspect_err(|error| assert!(is_outage(error), "{error}"))
        .ok()
}

/// Commits steps until it is told to stop, and gives the number of the last.
async fn write(store: Store, history: History, done: Arc<Progress>, stop: Arc<AtomicBool>) -> i64 {
    let mut last = 0;
    while !stop.load(SeqCst) {
        let (n, writes) = (last + 1, history.step(last + 1));
        let step = txn! {
            if "/d/step" version == last => for (name, puts) in &writes {
                match puts { true => { put "/d/{name}" = n }, false => { delete "/d/{name}" } }
            }
        };
        let _ = despite_outages!(step.clone().commit(&store));
        last = n;
        done.step.store(n, SeqCst);
        sleep(Duration::from_millis(15)).await;
    }
    last
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    Restart,
    Pause,
    Isolate,
    Cut,
    /// Under readers that may be in the middle of anything.
    Compact,
    /// While the readers are kept away, so that they miss history.
    CompactUnseen,
}

struct Storm {
    cluster: Cluster,
    /// Of all members, with no proxy between.
    direct: Client,
    written: Arc<Progress>,
}

impl Storm {
    async fn until_more_steps(&self, steps: i64) {
        let goal = self.written.step.load(SeqCst) + steps;
        eventually("the writer goes on", async || {
            self.written.step.load(SeqCst) >= goal
        })
        .await;
    }

    async fn compact(&self) {
        eventually("history is compacted", async || {
            let (mut client, revision) = (
                self.direct.kv_client(),
                START + self.written.step.load(SeqCst),
            );
            matches!(
                timeout(TIMEOUT, client.compact(revision, None)).await,
                Ok(Ok(_))
            )
        })
        .await;
    }

    async fn strike(&mut self, fault: Fault, member: usize, lasts: Duration) {
        match fault {
            Fault::Restart => self.cluster.members[member].restart().await,
            Fault::Pause => {
                self.cluster.members[member].pause();
                tokio::join!(sleep(lasts), self.until_more_steps(2));
                self.cluster.members[member].resume();
            }
            Fault::Isolate => {
                self.cluster.isolate(member);
                tokio::join!(sleep(lasts), self.until_more_steps(2));
                self.cluster.heal();
            }
            Fault::Cut => self.cluster.fronts().for_each(|front| front.cut()),
            Fault::Compact => self.compact().await,
            Fault::CompactUnseen => {
                self.cluster.fronts().for_each(|front| front.refuse(true));
                self.until_more_steps(4).await;
                self.compact().await;
                self.cluster.fronts().for_each(|front| front.refuse(false));
            }
        }
        self.until_more_steps(10).await;
    }
}

/// Waits until every reader has seen `step`, and passes on the panic of one that has failed.
async fn until_all_have_seen(step: i64, readers: &[Reader], tasks: &mut JoinSet<()>) {
    eventually("every reader has caught up", async || {
        if let Some(ended) = tasks.try_join_next() {
            panic!("a reader has ended: {ended:?}");
        }
        readers
            .iter()
            .all(|reader| reader.progress.step.load(SeqCst) >= step)
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_reader_agrees_with_the_store_through_any_fault() -> TestResult {
    let history = History {
        seed: setting("TXN_SEED", 1),
    };
    println!("TXN_SEED={}", history.seed);
    let cluster = Cluster::start().await;
    let urls: Vec<_> = cluster
        .members
        .iter()
        .map(|member| &member.direct)
        .collect();
    let direct = Client::connect(urls, None).await?;
    let store_of = |client| {
        Store::new(client)
            .with_timeout(TIMEOUT)
            .with_deadline(3 * TIMEOUT)
    };

    // Each way has a store of its own, so that their streams may go to different members.
    let (mut readers, mut tasks) = (Vec::new(), JoinSet::new());
    for (store, dir) in [
        (store_of(cluster.client().await), format!("{NAMESPACE}/d/")),
        (
            store_of(cluster.client().await).namespace(NAMESPACE),
            "/d/".to_owned(),
        ),
    ] {
        let mut reader = || {
            let (store, dir, progress) = (store.clone(), dir.clone(), Arc::default());
            let reader = Reader {
                store,
                dir,
                history,
                progress,
            };
            readers.push(reader.clone());
            reader
        };
        tasks.spawn(reader().watch());
        tasks.spawn(reader().cache());
        tasks.spawn(reader().synced_cache());
        tasks.spawn(reader().follow());
        tasks.spawn(reader().wait());
    }

    let (written, stop) = (Arc::<Progress>::default(), Arc::<AtomicBool>::default());
    let writer = store_of(direct.clone()).namespace(NAMESPACE);
    let writing = tokio::spawn(write(
        writer.clone(),
        history,
        written.clone(),
        stop.clone(),
    ));
    until_all_have_seen(1, &readers, &mut tasks).await;

    let mut storm = Storm {
        cluster,
        direct,
        written,
    };
    let mut rng = fastrand::Rng::with_seed(history.seed);
    for round in 0..setting("TXN_ROUNDS", 2) {
        use Fault::*;
        let mut faults = [Restart, Pause, Isolate, Cut, Compact, CompactUnseen];
        rng.shuffle(&mut faults);
        for fault in faults {
            let (member, lasts) = (rng.usize(..3), Duration::from_millis(rng.u64(300..2000)));
            println!("round {round}: {fault:?}, member {member}");
            storm.strike(fault, member, lasts).await;
        }
        until_all_have_seen(storm.written.step.load(SeqCst), &readers, &mut tasks).await;
    }

    // The last steps come while a member is cut off, and no later event or fault wakes a reader.
    storm.cluster.isolate(rng.usize(..3));
    storm.until_more_steps(2).await;
    stop.store(true, SeqCst);
    let last = within(writing).await?;
    until_all_have_seen(last, &readers, &mut tasks).await;
    storm.cluster.heal();
    let resets: usize = readers
        .iter()
        .map(|reader| reader.progress.resets.load(SeqCst))
        .sum();
    println!("{last} steps, {resets} resets");
    assert!(resets >= 4, "no watch has missed any history");

    // The readers were held to `History`. This holds `History` to etcd.
    let judge = Reader {
        store: writer,
        dir: "/d/".to_owned(),
        history,
        progress: Arc::default(),
    };
    for past in START + last - 10..=START + last {
        let read = txn! { get prefix "/d/" as i64 at past, revision };
        let (page, now) = despite_outages!(read.clone().commit(&judge.store));
        assert_eq!(now.get(), START + last);
        judge.check(past.into(), &page.entries);
    }
    Ok(())
}
