//! An `stm` call that queues starts again from what the call ahead of it wrote.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use support::spy::Spy;
use support::{TestResult, entry, etcd, lease, race, value, within};
use tokio::sync::Notify;
use txn_runtime::etcd_client::Client;
use txn_runtime::wire::{Request, Response};
use txn_runtime::{Error, Kv, Store, Txn, txn};

use crate::{increment, is_idle, stores};

/// Holds back the reply to the first request that has a compare.
#[derive(Clone)]
struct Gated(Client, Arc<Gate>);

#[derive(Default)]
struct Gate {
    used: AtomicBool,
    reached: Notify,
    opened: Notify,
}

impl Kv for Gated {
    async fn execute(&self, request: Request) -> Result<Response, Error> {
        let holds = !request.compare.is_empty() && !self.1.used.swap(true, Relaxed);
        let response = self.0.execute(request).await;
        if holds {
            self.1.reached.notify_one();
            self.1.opened.notified().await;
        }
        response
    }
}

/// One call sets the leased `/n` to 1, and a second increments it while the first awaits its reply.
/// Someone else commits `before` the second begins, and `during` its first attempt. Returns what
/// each of the second's attempts read, and how many requests it sent.
async fn queue_behind(
    before: Txn<()>,
    during: Txn<()>,
) -> TestResult<(Vec<(u32, Option<u32>)>, usize)> {
    let (_etcd, client) = etcd().await;
    let id = lease(&client).await;
    txn! { put "/n" = 0 lease id, put "/other" = 5 }
        .commit(&client)
        .await?;
    let gate = Arc::new(Gate::default());
    let spy = Spy::on(Gated(client.clone(), Arc::clone(&gate)));
    let (store, seen) = (Store::from_kv(spy.clone()), Mutex::new(Vec::new()));
    let first = store.stm(async |tx| tx.get("/n").await.map(|old| tx.put("/n", increment(old))));
    let second = async {
        gate.reached.notified().await;
        before.commit(&client).await?;
        spy.take();
        let call = store.stm(async |tx| {
            let read = (tx.get::<u32>("/n").await?.unwrap(), tx.get("/other").await?);
            if seen.lock().unwrap().is_empty() {
                during.clone().commit(&client).await?;
            }
            seen.lock().unwrap().push(read);
            tx.put("/n", read.0 + 1);
            gate.opened.notify_one();
            Ok::<_, Error>(read.0 + 1)
        });
        call.await
    };
    let ((), written) = tokio::try_join!(first, second)?;
    let stored = entry(&client, "/n").await.unwrap();
    assert_eq!(
        (stored.value, stored.lease),
        (written.to_string(), Some(id.into()))
    );
    Ok((seen.into_inner()?, spy.take().len()))
}

#[tokio::test]
async fn what_the_call_ahead_wrote_is_not_read_back() -> TestResult {
    // Two reads, then one read and the commit.
    assert_eq!(
        queue_behind(txn! { () }, txn! { () }).await?,
        (vec![(1, Some(5)); 2], 4)
    );
    Ok(())
}

#[tokio::test]
async fn a_call_never_sees_what_was_overwritten_before_it_began() -> TestResult {
    let (seen, _) = queue_behind(txn! { put "/n" = 10 keep lease }, txn! { () }).await?;
    assert_eq!(seen, [(10, Some(5)); 2]);
    Ok(())
}

#[tokio::test]
async fn other_keys_are_read_at_the_same_revision_and_a_later_write_conflicts() -> TestResult {
    let (seen, _) = queue_behind(
        txn! { () },
        txn! { put "/n" = 10 keep lease, delete "/other" },
    )
    .await?;
    assert_eq!(seen, [(1, Some(5)), (1, Some(5)), (10, None)]);
    Ok(())
}

/// The rival reads twice before it commits, so it can win only while the queue pauses.
#[tokio::test(flavor = "multi_thread")]
async fn a_busy_queue_gives_way_to_another_store() -> TestResult {
    let (_etcd, client) = etcd().await;
    let (stores, fed) = (stores(&client, 2), Arc::new(AtomicBool::new(false)));
    let calls = race(9, |task| {
        let (store, fed) = (stores[task.min(1)].clone(), Arc::clone(&fed));
        async move {
            let mut calls = 0;
            while calls < if task == 0 { 50 } else { 500 } && !fed.load(Relaxed) {
                let step = store.stm(async |tx| {
                    tx.put("/n", increment(tx.get("/n").await?));
                    if task == 0 {
                        tx.get::<u32>("/other").await?;
                    }
                    Ok::<_, Error>(())
                });
                step.await.unwrap();
                calls += 1;
            }
            fed.store(true, Relaxed);
            calls
        }
    });
    let calls: Vec<u32> = calls.await;
    assert_eq!(calls[0], 50, "the queue finished first: {calls:?}");
    assert_eq!(
        value(&client, "/n").await,
        Some(calls.iter().sum::<u32>().to_string())
    );
    Ok(())
}

#[tokio::test]
async fn a_call_that_is_dropped_or_panics_at_the_head_of_its_queue_gives_up_its_turn() -> TestResult
{
    let (_etcd, client) = etcd().await;
    let gate = Arc::new(Gate::default());
    let store = Store::from_kv(Gated(client.clone(), Arc::clone(&gate)));
    let spawn = |panics_when_rerun: bool| {
        let (store, gate) = (store.clone(), Arc::clone(&gate));
        tokio::spawn(async move {
            let ran = AtomicBool::new(false);
            let call = store.stm(async |tx| {
                if ran.swap(true, Relaxed) && panics_when_rerun {
                    std::panic::resume_unwind(Box::new(()));
                }
                let old = tx.get("/n").await?;
                tx.put("/n", increment(old));
                if old.is_some() {
                    gate.reached.notify_one();
                }
                Ok::<_, Error>(())
            });
            call.await
        })
    };
    // The first has written and awaits its reply. The other two have read that, and queue behind it.
    let mut calls = Vec::new();
    for panics_when_rerun in [false, true, false] {
        calls.push(spawn(panics_when_rerun));
        within(gate.reached.notified()).await;
    }
    let [dropped, panicking, last] = calls.try_into().unwrap();
    dropped.abort();
    assert!(within(panicking).await.unwrap_err().is_panic());
    within(last).await??;
    assert_eq!(
        (value(&client, "/n").await.as_deref(), is_idle(&store)),
        (Some("2"), true)
    );
    Ok(())
}
