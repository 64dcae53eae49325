//! Every kind of write, made again and again while something happens to the servers.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use support::redis::TestRedis;
use support::{eventually, within};
use tokio::task::JoinSet;
use txn_redis::{Error, ErrorKind, Guard, Outcome, Store, txn};

use crate::increment;

/// Every key has this one's slot, which the first primary of a cluster has. It is the busy lock's name.
pub(crate) const SLOT_KEY: &str = "b";

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy)]
enum Kind {
    Commit,
    Update,
    Stm,
    Lock,
}

const KINDS: [Kind; 4] = [Kind::Commit, Kind::Update, Kind::Stm, Kind::Lock];

/// The calls of one kind.
#[derive(Default)]
struct Tally {
    begun: u64,
    /// What each call that said `Ok` was given: its number, a counter's value, or a token.
    confirmed: Vec<u64>,
    unknown: u64,
}

impl Tally {
    /// The number of a new call.
    fn begin(&mut self) -> u64 {
        self.begun += 1;
        self.begun
    }
}

#[derive(Default)]
struct Shared {
    tallies: [Mutex<Tally>; 4],
    /// The guard of the busy lock's holder.
    holder: Mutex<Option<Guard>>,
    is_over: AtomicBool,
}

pub(crate) struct Load {
    store: Store,
    shared: Arc<Shared>,
    tasks: JoinSet<()>,
    /// It is held from start to end.
    long: Guard,
}

impl Load {
    /// Starts a task of each kind on each of two stores, and waits until they are under way.
    pub(crate) async fn start(connect: impl AsyncFn() -> Result<Store, Error>) -> Load {
        let (shared, mut tasks) = (Arc::<Shared>::default(), JoinSet::new());
        for _ in 0..2 {
            let store = connect()
                .await
                .unwrap()
                .with_timeout(Duration::from_secs(2));
            for kind in KINDS {
                tasks.spawn(work(kind, store.clone(), Arc::clone(&shared)));
            }
        }
        let store = connect().await.unwrap();
        let long = store.lock("{b}long", HOUR).await.unwrap();
        let mut load = Load {
            store,
            shared,
            tasks,
            long,
        };
        load.goes_on().await;
        load
    }

    /// Waits until calls of every kind have said `Ok` again.
    pub(crate) async fn goes_on(&mut self) {
        let count = |tally: &Mutex<Tally>| tally.lock().unwrap().confirmed.len();
        let (shared, tasks) = (&self.shared, &mut self.tasks);
        let before = shared.tallies.each_ref().map(count);
        eventually("every kind of call goes on", async || {
            tasks.try_join_next().transpose().unwrap();
            let mut counts = shared.tallies.iter().map(count).zip(before);
            counts.all(|(now, before)| now >= before + 10)
        })
        .await;
    }

    /// Stops the load, and checks it against what the primary has now.
    pub(crate) async fn check(mut self) {
        self.goes_on().await;
        self.shared.is_over.store(true, Relaxed);
        within(self.tasks.join_all()).await;
        let take = |tally: &Mutex<Tally>| std::mem::take(&mut *tally.lock().unwrap());
        let [commits, updates, stms, locks] = self.shared.tallies.each_ref().map(take);

        let marks = txn! { for n in 1..=commits.begun { get "{{b}}commit:{n}" as String } };
        let marks = marks.commit(&self.store).await.unwrap();
        assert!(
            marks.iter().flatten().all(|mark| mark == "once"),
            "a commit ran twice"
        );
        for n in commits.confirmed {
            assert!(marks[n as usize - 1].is_some(), "commit {n} was lost");
        }

        for (tally, key) in [(updates, "{b}update"), (stms, "{b}stm")] {
            let stored = txn! { get key as u64 }
                .commit(&self.store)
                .await
                .unwrap()
                .unwrap();
            let issued: BTreeSet<u64> = tally.confirmed.iter().copied().collect();
            assert_eq!(
                issued.len(),
                tally.confirmed.len(),
                "{key} gave a number twice"
            );
            assert!(issued.last() <= Some(&stored), "{key} lost a write");
            assert!(
                stored <= issued.len() as u64 + tally.unknown,
                "{key} ran a write twice"
            );
        }

        assert!(
            locks.confirmed.is_sorted_by(|a, b| a < b),
            "a token did not grow"
        );
        assert!(
            self.store
                .try_lock("{b}long", HOUR)
                .await
                .unwrap()
                .is_none()
        );
        let fenced = txn! { if self.long.held() => put "{{b}}end" = 1 };
        assert!(fenced.commit(&self.store).await.unwrap().succeeded());
    }
}

/// Lets `fault` strike while the `replicas` lack the primary's latest writes.
pub(crate) async fn while_behind(replicas: &[TestRedis], fault: impl FnOnce()) {
    for replica in replicas {
        replica
            .run::<()>("CONFIG SET masteruser nobody masterauth wrong")
            .await;
        replica.run::<()>("CLIENT KILL TYPE master").await;
    }
    tokio::time::sleep(Duration::from_millis(200)).await;
    fault();
    for replica in replicas {
        // The two spaces give `masteruser` an empty value, and the last gives `masterauth` one.
        replica
            .run::<()>("CONFIG SET masteruser  masterauth ")
            .await;
    }
}

async fn work(kind: Kind, store: Store, shared: Arc<Shared>) {
    let tally = || shared.tallies[kind as usize].lock().unwrap();
    while !shared.is_over.load(Relaxed) {
        let n = tally().begin();
        let result = match kind {
            Kind::Commit => commit(&store, n).await.map(|()| tally().confirmed.push(n)),
            Kind::Update => store
                .update("{b}update", increment)
                .await
                .map(|n| tally().confirmed.push(n.into())),
            Kind::Stm => stm(&store).await.map(|n| tally().confirmed.push(n.into())),
            Kind::Lock => hold(&store, &shared, |token| tally().confirmed.push(token)).await,
        };
        if let Err(error) = result {
            let is_expected = matches!(
                error.kind(),
                ErrorKind::Unavailable | ErrorKind::Timeout | ErrorKind::Contended
            );
            assert!(is_expected, "{error:?}");
            tally().unknown += u64::from(error.outcome() == Outcome::Unknown);
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

async fn commit(store: &Store, n: u64) -> Result<(), Error> {
    let key = format!("{{b}}commit:{n}");
    let mark = txn! { if key absent => put key = "once"; else => put key = "twice" };
    mark.commit(store).await.map(drop)
}

async fn stm(store: &Store) -> Result<u32, Error> {
    let add = store.stm(async |tx| {
        let (n, copy) = (tx.get("{b}stm").await?, tx.get("{b}copy").await?);
        assert_eq!(n, copy);
        tx.put("{b}stm", increment(n));
        tx.put("{b}copy", increment(copy));
        Ok(increment(n))
    });
    add.await
}

async fn hold(store: &Store, shared: &Shared, note: impl FnOnce(u64)) -> Result<(), Error> {
    let guard = store.lock(SLOT_KEY, Duration::from_secs(3)).await?;
    let token = guard.token();
    note(token);
    if let Some(other) = shared.holder.lock().unwrap().replace(guard) {
        assert!(
            other.lost().now_or_never().is_some(),
            "the lock has two holders"
        );
    }
    tokio::time::sleep(Duration::from_millis(10)).await;
    let ours = shared
        .holder
        .lock()
        .unwrap()
        .take_if(|guard| guard.token() == token);
    match ours {
        Some(guard) => guard.unlock().await,
        None => Ok(()),
    }
}
