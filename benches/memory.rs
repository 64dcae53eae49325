//! Allocations and peak memory. Counting slows the allocator, so this is apart from the timings.

#[path = "ratios/spans.rs"]
mod spans;
#[path = "ratios/subjects.rs"]
#[expect(dead_code, reason = "the timings use the rest")]
mod subjects;

use std::hint::black_box;
use std::time::Instant;

use allocation_counter::measure;
use txn_runtime::{Error, Store, cond, txn};

use subjects::{decode, thousand_keys};

fn allocations<T>(call: impl FnOnce() -> T) -> u64 {
    measure(|| drop(black_box(call()))).count_total
}

fn row(what: &str, ours: u64, theirs: u64) {
    println!(
        "| {what} | {:.3} | {ours} against {theirs} |",
        ours as f64 / theirs as f64
    );
}

fn main() {
    // Allocations are counted for one thread, so all tasks have to run on it.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    runtime.block_on(reading_and_refusing());

    let (_etcd, client) = runtime.block_on(support::etcd());
    let store = Store::new(client.clone());
    let [small, large] = spans::SIZES.map(|size| {
        runtime.block_on(spans::fill(&client, size));
        measure(|| runtime.block_on(spans::scan(&store, size))).bytes_max / 1000
    });
    row(
        "Peak kB of a `scan` of 500,000 keys, against 50,000",
        large,
        small,
    );
}

async fn reading_and_refusing() {
    let (_etcd, mut client) = support::etcd().await;
    let (reply, decoder) = thousand_keys(&client).await;
    let theirs = allocations(|| reply.op_responses());
    row(
        "Allocations to read a 1,000-key reply",
        allocations(|| decode(&decoder, reply)),
        theirs,
    );
    let nested = txn! { if "/a" absent => { if "/b" absent => { if "/c" absent => { if "/d" absent => get prefix "/many/" } } } };
    let (request, decoder) = nested.into_request().unwrap();
    let reply = client.txn(request.into()).await.unwrap();
    let theirs = allocations(|| reply.op_responses());
    row(
        "The same, three levels down, against one `op_responses()`",
        allocations(|| decode(&decoder, reply)),
        theirs,
    );

    let big = vec![0_u8; 1 << 20];
    let either = |n: u32| cond! { "a{n}" value == "x" || "b{n}" value == "x" };
    let refusals: [&dyn Fn() -> Option<Error>; 6] = [
        &|| {
            txn! { if for n in 0..24 { either(n) } => put "k" = 1 }
                .into_request()
                .err()
        },
        &|| {
            txn! { if for n in 0..24 { either(n) } => put "k" = big }
                .into_request()
                .err()
        },
        &|| {
            txn! { if for n in 0..30_000 { either(n) } => put "k" = 1 }
                .into_request()
                .err()
        },
        &|| {
            txn! { if !(for n in 0..60_000 { !("{n}" value == "x") }) }
                .into_request()
                .err()
        },
        &|| {
            txn! { for n in 0..1_000_000 { put "/k/{n}" = n } }
                .into_request()
                .err()
        },
        &|| {
            txn! { if for n in 0..1_000_000 { "/k/{n}" absent } }
                .into_request()
                .err()
        },
    ];
    let (mut slowest, mut largest) = (0, 0);
    for refusal in refusals {
        let start = Instant::now();
        largest = largest.max(measure(|| assert!(refusal().is_some())).bytes_max);
        slowest = slowest.max(start.elapsed().as_millis());
    }
    println!(
        "| The dearest of six refusals of oversized input | | {slowest} ms, {} MB |",
        largest / 1_000_000
    );
}
