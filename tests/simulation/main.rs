//! Many stores on one `MemoryKv`, through seeded faults, with paused time.
//!
//! Workers call everything that a store offers, and write down what they were told. An auditor with
//! a perfect connection writes down what really happened. At the end the two must agree.
//!
//! `TXN_SEED` is the first seed. Each test takes further seeds until it has made `TXN_CALLS` calls.

mod check;
mod faults;
mod history;
mod network;
mod process;
mod queue;
mod restores;
mod run;
mod stall;
mod truth;
mod work;

use run::{Options, run};
use support::setting;

/// Runs `simulation` on one thread with paused time, so that `seed` decides all that happens.
fn seeded<T>(seed: u64, simulation: impl Future<Output = T>) -> T {
    let _hint = Hint(seed);
    fastrand::seed(seed);
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    tokio::task::LocalSet::new().block_on(&runtime, simulation)
}

/// Prints the seed if it is dropped by a failure.
struct Hint(u64);

impl Drop for Hint {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("Repeat this failure with TXN_SEED={}", self.0);
        }
    }
}

fn simulate(batching: bool, exactly_once: bool) {
    let options = Options {
        batching,
        exactly_once,
    };
    let (first, wanted) = (setting("TXN_SEED", 1), setting("TXN_CALLS", 1));
    let (mut seeds, mut calls, mut in_doubt) = (0, 0, 0);
    while calls < wanted {
        let summary = seeded(first + seeds, run(options));
        seeds += 1;
        calls += summary.calls;
        in_doubt += summary.in_doubt;
    }
    println!("{options:?}: {seeds} seeds from {first}, {calls} calls, {in_doubt} in doubt");
}

#[test]
fn every_promise_holds_by_default() {
    simulate(false, false);
}

#[test]
fn every_promise_holds_with_exactly_once() {
    simulate(false, true);
}

#[test]
fn every_promise_holds_with_batching() {
    simulate(true, false);
}

#[test]
fn every_promise_holds_with_batching_and_exactly_once() {
    simulate(true, true);
}

#[test]
fn a_seed_repeats_its_run() {
    let options = Options {
        batching: true,
        exactly_once: true,
    };
    let seed = setting("TXN_SEED", 1) + 1000;
    assert_eq!(seeded(seed, run(options)), seeded(seed, run(options)));
}
