//! Writers at work through a seeded series of faults. `TXN_SEED` and `TXN_ROUNDS` vary it.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use support::cluster::Cluster;
use support::proxy::Fault;
use support::{count, eventually, setting};
use tokio::time::sleep;
use txn_runtime::{Error, Outcome, Store, txn};

use crate::claims;

const TIMEOUT: Duration = Duration::from_millis(400);
const WORKERS: usize = 8;

/// One call, and how it ended. Worker `n` always uses the recipe `n % 4`.
struct Call {
    worker: usize,
    id: String,
    result: Result<i64, Error>,
}

/// An add counts in `/data/sum`. Each other recipe leaves its id, once for each time that it ran.
async fn call(store: &Store, worker: usize, id: &str) -> Result<i64, Error> {
    let append = |log: Option<String>| log.unwrap_or_default() + id + " ";
    match worker % 4 {
        0 | 1 => return store.counter("/data/sum").add(1).await,
        2 => store
            .update(format!("/data/log/{}", id.len() % 2), append)
            .await
            .map(drop)?,
        _ => {
            store
                .stm(async |tx| {
                    tx.get("/data/log/stm")
                        .await
                        .map(|log| tx.put("/data/log/stm", append(log)))
                })
                .await?
        }
    }
    Ok(0)
}

async fn break_things(cluster: &mut Cluster) {
    let mut rng = fastrand::Rng::with_seed(setting("TXN_SEED", 1));
    for round in 0..setting("TXN_ROUNDS", 1) {
        let mut faults = ["drop", "hold", "pause", "cut"];
        rng.shuffle(&mut faults);
        for fault in faults {
            println!("round {round}: {fault}");
            match fault {
                "drop" | "hold" => {
                    for front in cluster.fronts() {
                        for key in [
                            "/data/sum",
                            "/data/sum",
                            "/data/log/",
                            "/data/log/",
                            "/data/log/stm",
                        ]
                        .into_iter()
                        .chain(claims::KEYS)
                        {
                            front.inject(
                                if fault == "drop" {
                                    Fault::DropReply
                                } else {
                                    Fault::Hold
                                },
                                key,
                            );
                        }
                    }
                    sleep(3 * TIMEOUT).await;
                    cluster.fronts().for_each(|front| front.deliver_held());
                }
                "pause" => {
                    let leader = &cluster.members[cluster.leader().await];
                    leader.pause();
                    sleep(Duration::from_millis(rng.u64(600..1500))).await;
                    leader.resume();
                }
                _ => cluster.fronts().for_each(|front| front.cut()),
            }
            sleep(Duration::from_millis(rng.u64(100..400))).await;
        }
    }
    // The leader dies, and one more member goes on serving its peers but no client.
    let leader = cluster.leader().await;
    cluster.members[leader].kill();
    sleep(2 * TIMEOUT).await;
    cluster.members[(leader + 1) % 3].front = None;
    cluster.leader().await;
    sleep(2 * TIMEOUT).await;
}

/// Runs the storm, and checks what holds with or without markers.
async fn storm(mut configure: impl FnMut(Store) -> Store) -> (Cluster, Store, Vec<Call>) {
    let mut cluster = Cluster::start().await;
    let client = cluster.client().await;
    let stores = [(); 2].map(|()| configure(Store::new(client.clone()).with_timeout(TIMEOUT)));
    let over = Arc::new(AtomicBool::new(false));
    let work = |worker: usize| {
        let (store, over) = (stores[worker / 4].clone(), Arc::clone(&over));
        async move {
            let mut calls = Vec::new();
            for nth in (0..1_000_000).take_while(|_| !over.load(Relaxed)) {
                let id = format!("{worker}.{nth}");
                calls.push(Call {
                    worker,
                    result: call(&store, worker, &id).await,
                    id,
                });
                sleep(Duration::from_millis(20)).await;
            }
            calls
        }
    };
    let workers: Vec<_> = (0..WORKERS)
        .map(|worker| tokio::spawn(work(worker)))
        .collect();
    let claimants = claims::Workers::start(&stores, &over).await;
    break_things(&mut cluster).await;
    over.store(true, Relaxed);
    let mut calls = Vec::new();
    for worker in workers {
        calls.extend(support::within(worker).await.unwrap());
    }
    cluster.fronts().for_each(|front| {
        front.disarm();
        front.deliver_held();
    });
    sleep(TIMEOUT).await;

    let reader = Store::new(client);
    claimants.check(&reader).await;
    let (sum, logs) = txn! { get "/data/sum" as usize, get prefix "/data/log/" as String }
        .commit(&reader)
        .await
        .unwrap();
    let logged: Vec<&str> = logs
        .iter()
        .flat_map(|log| log.value.split_whitespace())
        .collect();
    let ran: HashSet<&str> = logged.iter().copied().collect();
    assert_eq!(ran.len(), logged.len(), "a write ran twice");
    let (adds, appends): (Vec<&Call>, Vec<&Call>) =
        calls.iter().partition(|call| call.worker % 4 < 2);
    for Call { id, result, .. } in appends {
        match result {
            Ok(_) => assert!(ran.contains(id.as_str()), "{id} was lost"),
            Err(error) => assert!(
                error.outcome() == Outcome::Unknown || !ran.contains(id.as_str()),
                "{id} ran: {error}"
            ),
        }
    }
    let counts: Vec<i64> = adds
        .iter()
        .filter_map(|add| add.result.clone().ok())
        .collect();
    let doubtful = adds.iter().filter(|add| is_doubtful(add)).count();
    assert_eq!(
        counts.iter().collect::<HashSet<_>>().len(),
        counts.len(),
        "two adds returned one count"
    );
    assert!((counts.len()..=counts.len() + doubtful).contains(&sum.unwrap().value));
    println!(
        "{} calls, {} in doubt",
        calls.len(),
        calls.iter().filter(|call| is_doubtful(call)).count()
    );
    (cluster, reader, calls)
}

fn failed_as(call: &Call, outcome: Outcome) -> bool {
    call.result
        .as_ref()
        .is_err_and(|error| error.outcome() == outcome)
}

fn is_doubtful(call: &Call) -> bool {
    failed_as(call, Outcome::Unknown)
}

#[tokio::test(flavor = "multi_thread")]
async fn without_markers_nothing_runs_twice_and_each_doubt_is_reported() {
    let (_cluster, _, calls) = storm(|store| store).await;
    assert!(calls.iter().any(is_doubtful), "the faults hit no write");
}

/// One store has markers, and one has none.
#[tokio::test(flavor = "multi_thread")]
async fn with_batching_nothing_runs_twice_and_each_doubt_is_reported() {
    let mut markers = Some("/once/");
    let (_cluster, _, calls) = storm(|store| match markers.take() {
        Some(prefix) => store.with_batching().with_exactly_once(prefix),
        None => store.with_batching(),
    })
    .await;
    assert!(calls.iter().any(is_doubtful), "the faults hit no write");
}

/// With a short deadline, calls give up in the middle of a fault. One store has markers, and one has none.
#[tokio::test(flavor = "multi_thread")]
async fn a_call_that_gives_up_as_not_executed_never_runs() {
    let mut markers = Some("/once/");
    let (_cluster, _, calls) = storm(|store| {
        let hasty = store.with_deadline(TIMEOUT / 4);
        match markers.take() {
            Some(prefix) => hasty.with_exactly_once(prefix),
            None => hasty,
        }
    })
    .await;
    let stores: HashSet<usize> = calls
        .iter()
        .filter(|call| call.worker % 4 >= 2 && failed_as(call, Outcome::NotExecuted))
        .map(|call| call.worker / 4)
        .collect();
    assert_eq!(
        stores.len(),
        2,
        "the faults made too few logged calls give up"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn with_markers_the_counter_is_exact_and_the_markers_expire() {
    let (_cluster, store, calls) = storm(|store| {
        store
            .with_deadline(Duration::from_secs(12))
            .with_exactly_once("/once/")
    })
    .await;
    assert_eq!(
        calls.iter().find(|call| is_doubtful(call)).map(|call| call
            .result
            .clone()
            .unwrap_err()
            .to_string()),
        None
    );
    let added = calls
        .iter()
        .filter(|call| call.worker % 4 < 2 && call.result.is_ok())
        .count();
    assert_eq!(
        store.counter("/data/sum").get().await.unwrap(),
        added as i64
    );
    assert!(count(&store, "/once/").await > 0);
    eventually("the markers expire", async || {
        count(&store, "/once/").await == 0
    })
    .await;
}
