//! The control plane of a multi-tenant database, to start from.
//!
//! Anyone may create a tenant, whose name is unique. A background job then makes its shards. Each
//! node registers itself, runs such jobs, and stands for election. The leader keeps every shard on a
//! node that is alive.
//!
//! The demo kills the leader, and checks the result. It runs on the cluster in `ETCD_ENDPOINTS`, or
//! else on a throw-away etcd. `cargo test --example control_plane` runs it on a `MemoryKv`.

mod common;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use txn_runtime::recipes::Job;
use txn_runtime::{BoxError, Error, Guard, Json, Page, Store, keys, txn};

const TTL: Duration = Duration::from_secs(5);

/// How many shards the leader moves in one transaction.
const MOVES_AT_ONCE: usize = 50;

keys! {
    enum Meta {
        Tenant { id: u64 } = "/tenants/{id}" => Json<TenantInfo>;
        /// The unique index of names. It holds the tenant's id.
        TenantName { name: String } = "/names/{name:%}" => u64;
        LastTenantId = "/last-tenant-id" => i64;
        /// It holds the name of the shard's node, which is empty until it has one.
        Shard { tenant: u64, number: u32 } = "/shards/{tenant}/{number}" => String;
        /// It holds the node's address.
        Node { name: String } = "/nodes/{name:%}" => String;
        Election = "/election";
        /// The queue of tenants that have no shards yet.
        NewTenants = "/new-tenants";
    }
}

#[derive(Serialize, Deserialize)]
struct TenantInfo {
    name: String,
    shards: u32,
    is_ready: bool,
}

/// The new tenant's id, or `None` if its name is taken.
async fn create_tenant(store: &Store, name: &str, shards: u32) -> Result<Option<u64>, Error> {
    let id = store.counter(LastTenantId).add(1).await?.unsigned_abs();
    let (index, jobs) = (TenantName::new(name), store.queue::<u64>(NewTenants));
    let info = TenantInfo {
        name: name.to_owned(),
        shards,
        is_ready: false,
    };
    let create = txn! {
        if index absent => put index = id, put Tenant::new(id) = Json(&info), run jobs.enqueue(&id)
    };
    Ok(store.commit_once(create).await?.succeeded().then_some(id))
}

/// Makes a tenant's shards. The job goes in the same commit, so this takes effect exactly once.
async fn make_shards(store: &Store, job: &Job<u64>) -> Result<(), Error> {
    let tenant = Tenant::new(job.value()?);
    let make = store.stm(async |tx| {
        if let Some(Json(mut info)) = tx.get(&tenant).await? {
            for number in 0..info.shards {
                tx.put(Shard::new(tenant.id, number), String::new());
            }
            info.is_ready = true;
            tx.put(&tenant, Json(info));
        }
        tx.ack(job);
        Ok(())
    });
    make.await
}

/// Keeps each shard on a live node, for as long as `leader` leads.
async fn place_shards(store: &Store, leader: &Guard) -> Result<(), Error> {
    let mut state = store.follow(txn! { get prefix Node::all(), get prefix Shard::all() });
    loop {
        let (nodes, shards) = state.recv().await?;
        let moves = plan(&nodes, &shards);
        // The fence stops a leader that has been deposed, and does not know it yet.
        let place = txn! { if leader.held() => for (shard, node) in &moves { put shard = node } };
        if !moves.is_empty() && store.commit_once(place).await?.succeeded() {
            println!("placed {} shards on {} nodes", moves.len(), nodes.len());
        }
    }
}

/// Gives each shard that has no live node to the node that has the fewest.
fn plan(nodes: &Page<String, Node>, shards: &Page<String, Shard>) -> Vec<(Shard, String)> {
    let mut loads: BTreeMap<_, _> = nodes.iter().map(|node| (&node.key.name, 0)).collect();
    let mut homeless = Vec::new();
    for shard in shards.iter() {
        match loads.get_mut(&shard.value) {
            Some(load) => *load += 1,
            None => homeless.push(shard.key.clone()),
        }
    }
    let place = |shard| {
        let (node, load) = loads.iter_mut().min_by_key(|(_, load)| **load)?;
        *load += 1;
        Some((shard, node.to_string()))
    };
    homeless
        .into_iter()
        .take(MOVES_AT_ONCE)
        .filter_map(place)
        .collect()
}

/// The whole life of one process. Lost sessions and outages are dealt with inside these three calls.
async fn run_node(store: Store, name: &'static str) -> Result<(), Error> {
    let _listed = store
        .register(Node::new(name), format!("{name}:5432"), TTL)
        .await?;
    let lead = store.lead(Election, name, TTL, async |leader| {
        println!("{name} leads");
        place_shards(&store, leader).await
    });
    let worker = store.queue::<u64>(NewTenants).worker().concurrency(4);
    let work = worker.run(async |job| make_shards(&store, job).await);
    tokio::try_join!(lead, work).map(drop)
}

// The rest is the demo.

const NODES: [&str; 3] = ["node-1", "node-2", "node-3"];

/// Waits until `tenant` has its shards, and every shard is on a node other than `dead`.
async fn until_placed(store: &Store, tenant: u64, dead: &str) -> Result<(), Error> {
    let placed = txn! {
        if Shard::new(tenant, 0) exists && prefix Shard::all() value != "" && prefix Shard::all() value != dead
    };
    store.wait(placed).await
}

/// `connect` gives each process its store. `crash` may cut one off before it is stopped.
async fn demo(connect: impl Fn(&str) -> Store, crash: impl Fn(&str)) -> Result<(), BoxError> {
    // With markers, a commit whose reply is lost finds out by itself whether it ran.
    let open = |name| connect(name).with_exactly_once("/markers/");
    let store = open("client");
    let nodes = BTreeMap::from(NODES.map(|name| (name, tokio::spawn(run_node(open(name), name)))));
    store
        .wait(txn! { if for name in NODES { Node::new(name) exists } })
        .await?;

    for name in ["acme", "acme/eu", "Müller & Söhne: 100%"] {
        let id = create_tenant(&store, name, 3).await?.ok_or("it is taken")?;
        until_placed(&store, id, "").await?;
    }
    assert_eq!(create_tenant(&store, "acme", 3).await?, None);

    let dead: String = store
        .leader(Election)
        .await?
        .ok_or("nobody leads")?
        .decode()?;
    println!("-- killing {dead}");
    crash(&dead);
    nodes[&*dead].abort();
    let id = create_tenant(&store, "latecomer", 3)
        .await?
        .ok_or("it is taken")?;
    until_placed(&store, id, &dead).await?;

    let (tenants, shards) = txn! { get prefix Tenant::all(), get prefix Shard::all() }
        .commit(&store)
        .await?;
    assert!(tenants.iter().all(|tenant| tenant.value.is_ready));
    assert_eq!((tenants.len(), shards.len()), (4, 12));
    println!("all 12 shards of the 4 tenants are on nodes that are alive");
    nodes.values().for_each(|node| node.abort());
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // A node that is stopped here gives its keys up at once, as its sessions are dropped.
    common::run(async |store| {
        timeout(Duration::from_secs(120), demo(|_| store.clone(), |_| {})).await?
    })
    .await
}

/// A node that is cut off can give nothing up, so the others wait for its leases to expire.
#[tokio::test(start_paused = true)]
async fn every_shard_is_placed_although_the_leader_crashes() -> Result<(), BoxError> {
    let kv = txn_runtime::testing::MemoryKv::new();
    let lines = BTreeMap::from(NODES.map(|name| (name, kv.connect())));
    let connect = |name: &str| Store::new(lines.get(name).unwrap_or(&kv).clone());
    let demo = demo(connect, |name| lines[name].disconnect());
    timeout(Duration::from_secs(120), demo).await?
}
