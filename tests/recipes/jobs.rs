//! What the tests of the queue share.

use std::time::Duration;

use futures_util::TryStreamExt;
use support::TestResult;
use txn_runtime::recipes::{JobInfo, Queue};
use txn_runtime::{Decode, Session};

/// Longer than any test takes.
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

/// How many jobs are ready, delayed, claimed and dead.
pub(crate) async fn stats<V>(queue: &Queue<V>) -> [u64; 4] {
    let stats = queue.stats().await.unwrap();
    [stats.ready, stats.delayed, stats.claimed, stats.dead]
}

pub(crate) async fn listed<V>(queue: &Queue<V>) -> Vec<JobInfo> {
    queue.jobs().try_collect().await.unwrap()
}

/// Acknowledges the jobs that are ready, and gives their values in order.
pub(crate) async fn drain<V: Decode>(queue: &Queue<V>, session: &Session) -> TestResult<Vec<V>> {
    let mut values = Vec::new();
    while let Some(job) = queue.try_claim(session).await? {
        values.push(job.value()?);
        job.ack().await?;
    }
    Ok(values)
}
