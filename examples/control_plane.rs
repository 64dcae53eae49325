//! A small control plane to start from.
//!
//! Workers register themselves, and take jobs under a limit that they share. An elected controller
//! follows the workers, and keeps each shard assigned to one that is alive. The demo kills a worker
//! and then the leader, and checks the result. `cargo test --example control_plane` runs the same
//! on a `MemoryKv`.

mod common;

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use txn_runtime::live::Backend;
use txn_runtime::{BoxError, Entry, Error, Guard, KeyText, Page, Store, key, txn};

const TTL: Duration = Duration::from_secs(5);
const SHARDS: usize = 6;
const JOBS: u32 = 12;

/// How many jobs may run at once, among all the workers.
const LIMIT: usize = 2;

/// Is listed under `/workers/`, and does jobs, until its session ends.
async fn worker(store: &Store, me: &str) -> Result<(), Error> {
    let _listed = store.register(key!("/workers/{me}"), me, TTL).await?;
    let (session, queue) = (store.session(TTL).await?, store.queue::<u32>("/jobs"));
    loop {
        let job = queue.claim(&session).await?;
        let Ok(number) = job.value() else {
            // It would come back first to every worker, and stop them all.
            println!("{me} drops {job:?}, which is not a number");
            job.ack().await?;
            continue;
        };
        let permit = session.permit("/limit", LIMIT).await?;
        let work = permit.scope(async |_| {
            sleep(Duration::from_millis(100)).await;
            Ok::<_, Error>(number * number)
        });
        let square = work.await?;
        // The result and the job's removal are one step, so each job has its effect exactly once.
        job.ack_with(txn! { put "/results/{number}" = square })
            .await?;
        println!("{me} did job {number}, on attempt {}", job.attempt());
    }
}

/// Waits to be elected, and then leads until its term is lost.
async fn controller(store: &Store, me: &str) -> Result<(), Error> {
    let term = store.session(TTL).await?.campaign("/leader", me).await?;
    println!("{me} leads");
    term.scope(async |term| assign_shards(store, term).await)
        .await
}

async fn assign_shards(store: &Store, term: &Guard) -> Result<(), Error> {
    let mut state =
        store.follow(txn! { get prefix "/workers/" as String, get prefix "/shards/" as String });
    loop {
        let (workers, shards) = state.recv().await?;
        let moves = plan(&workers, &shards);
        if moves.is_empty() {
            continue;
        }
        // The fence stops a leader that has been deposed, and does not know it yet.
        let assign = txn! { if term.held() => for (shard, owner) in &moves { put shard = owner } };
        if assign.commit(store).await?.succeeded() {
            println!("assigned {moves:?}");
        }
    }
}

/// Gives each shard that has no live owner to the worker that has the fewest.
fn plan(workers: &Page<String>, shards: &Page<String>) -> Vec<(KeyText, String)> {
    let owned = |name: &str| shards.iter().filter(|shard| shard.value == name).count();
    let mut loads: BTreeMap<&String, usize> = workers
        .iter()
        .map(|worker| (&worker.value, owned(&worker.value)))
        .collect();
    let mut moves = Vec::new();
    for key in (0..SHARDS).map(|shard| key!("/shards/{shard}")) {
        let shard = shards.iter().find(|shard| shard.key == key.as_bytes());
        if shard.is_some_and(|shard| loads.contains_key(&shard.value)) {
            continue;
        }
        if let Some((owner, load)) = loads.iter_mut().min_by_key(|(_, load)| **load) {
            *load += 1;
            moves.push((key, owner.to_string()));
        }
    }
    moves
}

/// What stands for a process here. Dropping it stops it.
struct Node<K> {
    connection: K,
    task: JoinHandle<()>,
}

impl<K: Backend + Clone + 'static> Node<K> {
    fn start(connection: K, namespace: &str, me: &'static str) -> Self {
        let store = Store::new(connection.clone()).namespace(namespace);
        let task = tokio::spawn(async move {
            // After an error a node starts afresh. All that it knows is in etcd.
            loop {
                let ended = if me.starts_with("worker") {
                    worker(&store, me).await
                } else {
                    controller(&store, me).await
                };
                println!("{me} starts again after {ended:?}");
                sleep(Duration::from_secs(1)).await;
            }
        });
        Node { connection, task }
    }
}

impl<K> Drop for Node<K> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Waits until every shard has an owner, and none of those is `dead`.
async fn until_assigned(store: &Store, dead: &[&str]) -> Result<(), Error> {
    let all_assigned = txn! {
        if for shard in 0..SHARDS { "/shards/{shard}" exists }
            && for name in dead { prefix "/shards/" value != name }
    };
    store.wait(all_assigned).await
}

/// `connect` gives each node its connection. `unplug` may cut that off before the node is killed.
async fn demo<K: Backend + Clone + 'static>(
    namespace: &str,
    connect: impl Fn() -> K,
    unplug: impl Fn(&K),
) -> Result<(), BoxError> {
    let store = Store::new(connect()).namespace(namespace);
    let start = |name| (name, Node::start(connect(), namespace, name));
    let mut nodes = BTreeMap::from(["worker-1", "worker-2", "worker-3"].map(start));
    store
        .wait(txn! { if for name in nodes.keys() { "/workers/{name}" exists } })
        .await?;
    nodes.extend(["controller-1", "controller-2"].map(start));
    until_assigned(&store, &[]).await?;

    let mut kill = |name: &str| {
        println!("-- killing {name}");
        if let Some(node) = nodes.remove(name) {
            unplug(&node.connection);
        }
    };
    store.queue("/jobs").push(&"not a number").await?;
    let queue = store.queue("/jobs");
    for number in 0..JOBS {
        queue.push(&number).await?;
    }
    store.wait(txn! { if "/results/0" exists }).await?;
    kill("worker-1");
    until_assigned(&store, &["worker-1"]).await?;

    let leader = store.leader("/leader").await?.ok_or("nobody leads")?;
    kill(&leader.decode::<String>()?);
    // Only the next leader can mend this.
    kill("worker-2");
    until_assigned(&store, &["worker-1", "worker-2"]).await?;

    store
        .wait(txn! { if for number in 0..JOBS { "/results/{number}" exists } })
        .await?;
    let (results, shards) = txn! { keys prefix "/results/", get prefix "/shards/" as String }
        .commit(&store)
        .await?;
    let was_written_once = |result: &Entry<()>| result.version.get() == 1;
    assert!(results.iter().all(was_written_once) && queue.len().await? == 0);
    assert!(shards.iter().all(|shard| shard.value == "worker-3"));
    println!("each of the {JOBS} jobs was done once, and worker-3 has all {SHARDS} shards");
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    common::run(async |client, root| {
        // A node that is killed here gives its keys up at once, as its sessions are dropped.
        let demo = demo(root, || client.clone(), |_| {});
        timeout(Duration::from_secs(120), demo).await?
    })
    .await
}

/// A node that is unplugged can give nothing up, so the others wait for its leases to expire.
#[tokio::test(start_paused = true)]
async fn the_work_is_done_although_workers_and_the_leader_crash() -> Result<(), BoxError> {
    use txn_runtime::testing::MemoryKv;

    let kv = MemoryKv::new();
    let demo = demo("/test", || kv.connect(), MemoryKv::disconnect);
    timeout(Duration::from_secs(120), demo).await?
}
