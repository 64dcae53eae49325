//! A worker against the same requests by hand, and claims beside many other jobs.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use txn_runtime::etcd_client::{self, Client, Compare, CompareOp, KvClient, PutOptions, TxnOp};
use txn_runtime::recipes::Queue;
use txn_runtime::{Entry, Error, Store, Txn, txn};

use crate::{SPELL, Spell, interleave, row};

const CONCURRENCY: usize = 64;

/// More jobs than a worker does in a spell.
const BACKLOG: u64 = 50_000;

/// More jobs than one consumer does in a spell.
const SHORT_BACKLOG: u64 = 3_000;

const OTHERS: u64 = 100_000;
const DAY: Duration = Duration::from_secs(86_400);

pub(crate) async fn run() {
    worker_against_by_hand().await;
    for state in ["ready", "delayed", "dead"] {
        claims_beside_others(state).await;
    }
}

async fn worker_against_by_hand() {
    let (_etcd, client) = support::etcd().await;
    let store = Store::new(client.clone());
    let figures = interleave(5, async |is_ours| {
        let queue = store.queue::<u32>(if is_ours { "/ours" } else { "/hand" });
        top_up(&store, &queue, BACKLOG).await;
        let rate = match is_ours {
            true => worker(&store, &queue).await,
            false => by_hand(&client).await,
        };
        assert!(queue.len().await.unwrap() > 0, "the backlog was too short");
        rate
    });
    let what = "Jobs through a worker of concurrency 64, against 64 loops that claim and acknowledge by hand";
    row(what, figures.await, "a second");
}

async fn worker(store: &Store, queue: &Queue<u32>) -> f64 {
    // The first claim lists the backlog, once for the life of the queue.
    let session = store.session(DAY).await.unwrap();
    queue.claim(&session).await.unwrap().ack().await.unwrap();
    let (before, began) = (queue.len().await.unwrap(), Instant::now());
    let worker = queue.worker().concurrency(CONCURRENCY);
    let run = worker.until(tokio::time::sleep(SPELL));
    run.run(async |job| job.value().map(drop)).await.unwrap();
    let seconds = began.elapsed().as_secs_f64();
    (before - queue.len().await.unwrap()) as f64 / seconds
}

/// The loops share a list of the jobs that was made beforehand, so they never collide.
async fn by_hand(client: &Client) -> f64 {
    let jobs = txn! { keys prefix "/hand/.queue/job/" }
        .commit(client)
        .await;
    let jobs = Arc::new(Mutex::new(jobs.unwrap().entries));
    let (kv, lease) = (client.kv_client(), support::lease(client).await);
    let step = move |_, _| claim_and_ack(kv.clone(), jobs.lock().unwrap().pop().unwrap(), lease);
    Spell::of(CONCURRENCY, step).await.rate()
}

async fn claim_and_ack(mut kv: KvClient, job: Entry<()>, lease: i64) {
    let claim = [b"/hand/claims", &job.key[..]].concat();
    let same_value = PutOptions::new().with_ignore_value().with_prev_key();
    let take = etcd_client::Txn::new()
        .when([
            Compare::mod_revision(job.key.clone(), CompareOp::Equal, job.mod_revision.get()),
            Compare::version(claim.clone(), CompareOp::Equal, 0),
        ])
        .and_then([
            TxnOp::put(job.key.clone(), "", Some(same_value)),
            TxnOp::put(
                claim.clone(),
                "me",
                Some(PutOptions::new().with_lease(lease)),
            ),
        ]);
    assert!(kv.txn(take).await.unwrap().succeeded());
    let ack = etcd_client::Txn::new()
        .when([Compare::value(claim.clone(), CompareOp::Equal, "me")])
        .and_then([TxnOp::delete(job.key, None), TxnOp::delete(claim, None)]);
    assert!(kv.txn(ack).await.unwrap().succeeded());
}

/// One consumer, on a queue that also holds many jobs in `state` and on one that does not.
async fn claims_beside_others(state: &str) {
    let (_etcd, client) = support::etcd().await;
    let store = Store::new(client);
    let [long, short] = ["/long", "/short"].map(|name| store.queue::<u32>(name));
    add(&store, OTHERS, |number| match state {
        "ready" => long.job(&7).priority(-1).enqueue(),
        "delayed" => long.job(&7).delay(DAY).enqueue(),
        _ => txn! { put "/long/.queue/buried/{number}" = "1 4 oops7" },
    })
    .await;
    let living = long.len().await.unwrap();
    let session = store.session(DAY).await.unwrap();
    for call in ["claim", "try_claim"] {
        let figures = interleave(3, async |is_long| {
            let (queue, others) = if is_long {
                (&long, living)
            } else {
                (&short, 0)
            };
            top_up(&store, queue, others + SHORT_BACKLOG).await;
            let step = async || {
                let job = match call {
                    "claim" => Some(queue.claim(&session).await?),
                    _ => queue.try_claim(&session).await?,
                };
                job.expect("the backlog was too short").ack().await
            };
            rate_of(step).await.unwrap()
        });
        let what = format!("`{call}` and `ack` beside 100,000 {state} jobs, against beside none");
        row(&what, figures.await, "a second");
    }
}

/// How often `step` runs in a second. Its first run, which may list the backlog, is left out.
async fn rate_of(step: impl AsyncFn() -> Result<(), Error>) -> Result<f64, Error> {
    step().await?;
    let (began, mut count) = (Instant::now(), 0);
    while began.elapsed() < SPELL && count < SHORT_BACKLOG - 1 {
        step().await?;
        count += 1;
    }
    Ok(count as f64 / began.elapsed().as_secs_f64())
}

async fn top_up(store: &Store, queue: &Queue<u32>, length: u64) {
    let missing = length - queue.len().await.unwrap();
    add(store, missing, |_| queue.enqueue(&7)).await;
}

async fn add(store: &Store, count: u64, job: impl Fn(u64) -> Txn<()>) {
    for first in (0..count).step_by(1000) {
        let some = txn! { for number in first..count.min(first + 1000) { run job(number) } };
        some.packed().commit(store).await.unwrap();
    }
}
