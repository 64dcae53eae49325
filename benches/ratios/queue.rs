//! Sixteen consumers take jobs from a long queue.

use std::sync::Arc;
use std::time::Duration;

use txn_runtime::etcd_client::{
    self, Client, Compare, CompareOp, GetOptions, KvClient, PutOptions, SortOrder, SortTarget,
    TxnOp,
};
use txn_runtime::{Store, txn};

use crate::{Spell, interleave, row};

const CONSUMERS: usize = 16;

pub(crate) async fn run() {
    let (_etcd, client) = support::etcd().await;
    let figures = interleave(7, async |is_ours| {
        if is_ours {
            ours(&client, 10_000).await
        } else {
            by_hand(&client, 10_000).await
        }
    });
    row(
        "Jobs from a backlog of 10,000, 16 consumers, against a loop that reads the oldest key and claims it",
        figures.await,
        "a second",
    );
    let figures = interleave(5, async |is_large| {
        ours(&client, if is_large { 100_000 } else { 10_000 }).await
    });
    row(
        "Jobs from a backlog of 100,000, against 10,000",
        figures.await,
        "a second",
    );
}

/// Tops the queue up to `backlog`, and claims and acknowledges jobs for a spell.
async fn ours(client: &Client, backlog: u64) -> f64 {
    let store = Store::new(client.clone());
    let queue = store.queue::<u32>(format!("/queue/{backlog}"));
    while let missing @ 1.. = backlog - queue.len().await.unwrap() {
        txn! { for _ in 0..missing.min(100) { run queue.enqueue(&7) } }
            .commit(&store)
            .await
            .unwrap();
    }
    let session = store.session(Duration::from_secs(600)).await.unwrap();
    // The first claim lists the backlog, once for the life of the queue.
    queue
        .claim(&session)
        .await
        .unwrap()
        .release()
        .await
        .unwrap();
    let consumer = Arc::new((queue.clone(), session));
    let step = move |_, _| {
        let consumer = Arc::clone(&consumer);
        async move {
            consumer
                .0
                .claim(&consumer.1)
                .await
                .unwrap()
                .ack()
                .await
                .unwrap()
        }
    };
    let spell = Spell::of(CONSUMERS, step).await;
    assert_eq!(
        queue.len().await.unwrap(),
        backlog - u64::from(spell.total())
    );
    spell.rate()
}

async fn by_hand(client: &Client, backlog: u64) -> f64 {
    while let missing @ 1.. = backlog - support::count(client, "/hand/jobs/").await {
        let names = (0..missing.min(100)).map(|_| fastrand::u128(..));
        txn! { for name in names { put "/hand/jobs/{name:032x}" = 7 } }
            .commit(client)
            .await
            .unwrap();
    }
    let (kv, lease) = (client.kv_client(), support::lease(client).await);
    let began = std::time::Instant::now();
    // A consumer that keeps losing gives up when the spell ends, so the jobs are counted afterwards.
    Spell::of(CONSUMERS, move |_, _| try_by_hand(kv.clone(), lease)).await;
    let seconds = began.elapsed().as_secs_f64();
    (backlog - support::count(client, "/hand/jobs/").await) as f64 / seconds
}

/// Reads the oldest job, moves it to a claim with our lease, and acknowledges it.
async fn try_by_hand(mut kv: KvClient, lease: i64) {
    let oldest = GetOptions::new()
        .with_prefix()
        .with_sort(SortTarget::Create, SortOrder::Ascend)
        .with_limit(1);
    let read = kv.get("/hand/jobs/", Some(oldest)).await.unwrap();
    let job = &read.kvs()[0];
    let claim = [b"/hand/claims", job.key()].concat();
    let take = etcd_client::Txn::new()
        .when([Compare::mod_revision(
            job.key(),
            CompareOp::Equal,
            job.mod_revision(),
        )])
        .and_then([
            TxnOp::delete(job.key(), None),
            TxnOp::put(
                claim.clone(),
                job.value(),
                Some(PutOptions::new().with_lease(lease)),
            ),
        ]);
    if kv.txn(take).await.unwrap().succeeded() {
        kv.delete(claim, None).await.unwrap();
    }
}
