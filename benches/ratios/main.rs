//! Our speed as a ratio to hand-written code, as rows of a table. An argument picks one group.

mod batching;
mod client;
mod keys;
mod live;
mod locks;
mod merge;
mod on_redis;
mod queue;
mod spans;
mod store;
mod subjects;

use std::time::{Duration, Instant};

/// How long each side of a round runs, where a rate is measured.
const SPELL: Duration = Duration::from_secs(1);

#[tokio::main]
async fn main() {
    let picked = std::env::args()
        .skip(1)
        .find(|argument| !argument.starts_with('-'));
    let wants = |group: &str| picked.as_ref().is_none_or(|picked| picked == group);
    if wants("client") {
        client::run().await;
    }
    if wants("keys") {
        keys::run().await;
    }
    if wants("merge") {
        merge::run().await;
    }
    if wants("store") {
        store::run().await;
    }
    if wants("batching") {
        batching::run().await;
    }
    if wants("locks") {
        locks::run().await;
    }
    if wants("live") {
        live::run().await;
    }
    if wants("queue") {
        queue::run().await;
    }
    if wants("redis") {
        on_redis::run().await;
    }
}

/// The median of `figures`.
fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// Measures both sides in each of `rounds`, taking turns to go first. `measure` is told whether it
/// is our side. Returns the median of the rounds' ratios, and each side's median.
async fn interleave(rounds: usize, mut measure: impl AsyncFnMut(bool) -> f64) -> [f64; 3] {
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for turn in 0..2 * rounds {
        let is_ours = matches!(turn % 4, 0 | 3);
        let figure = measure(is_ours).await;
        if is_ours { &mut ours } else { &mut theirs }.push(figure);
    }
    [
        median(
            ours.iter()
                .zip(&theirs)
                .map(|(ours, theirs)| ours / theirs)
                .collect(),
        ),
        median(ours),
        median(theirs),
    ]
}

/// What some tasks got done in a spell.
struct Spell {
    counts: Vec<u32>,
    seconds: f64,
}

impl Spell {
    /// Has each of `tasks` repeat its `step` for a spell. A step is given its task and its round.
    async fn of<F>(tasks: usize, step: impl Fn(usize, u32) -> F + Clone + Send + 'static) -> Spell
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let start = Instant::now();
        let counts = support::race(tasks, |task| {
            let step = step.clone();
            async move {
                let mut count = 0;
                while start.elapsed() < SPELL {
                    step(task, count).await;
                    count += 1;
                }
                count
            }
        });
        Spell {
            counts: counts.await,
            seconds: start.elapsed().as_secs_f64(),
        }
    }

    fn total(&self) -> u32 {
        self.counts.iter().sum()
    }

    fn rate(&self) -> f64 {
        f64::from(self.total()) / self.seconds
    }
}

/// The seconds that one of `count` calls takes.
fn seconds_each<T>(count: u32, mut call: impl FnMut() -> T) -> f64 {
    let start = Instant::now();
    (0..count).for_each(|_| drop(std::hint::black_box(call())));
    start.elapsed().as_secs_f64() / f64::from(count)
}

fn row(what: &str, [ratio, ours, theirs]: [f64; 3], unit: &str) {
    let digits = if ratio < 1.0 { 3 } else { 2 };
    println!("| {what} | {ratio:.digits$} | {ours:.0} against {theirs:.0} {unit} |");
}
