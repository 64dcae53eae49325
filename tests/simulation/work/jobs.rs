//! The queue. A job is the id of the call that pushed it, and its effect is to write that id.

use tokio::time::sleep;
use txn_runtime::recipes::Job;
use txn_runtime::{Error, txn};

use super::Kind;
use crate::history::{Fact, Id};
use crate::network::millis;
use crate::process::Process;

pub(super) async fn push(process: &Process, id: Id) -> Result<bool, Error> {
    process.history.note(id, Fact::Pushes);
    process.queue.push(&id).await.map(|()| true)
}

pub(super) async fn claim(process: &Process, job: &mut Option<Job<Id>>) -> Result<bool, Error> {
    let session = process.live_session().await?;
    *job = match fastrand::u8(..4) {
        0 => process.queue.try_claim(&session).await?,
        _ => Some(process.queue.claim(&session).await?),
    };
    Ok(job.is_some())
}

/// Mostly acknowledges `job`, and sometimes twice, as a caller would after a failure.
pub(super) async fn finish(process: &Process, job: Job<Id>) {
    sleep(millis(0..=20)).await;
    let acks = match fastrand::u8(..10) {
        0 => return drop(job.release().await),
        1 => 0,
        2 => 2,
        _ => 1,
    };
    let (pushed, slot) = (job.value().unwrap(), fastrand::u8(..4));
    for _ in 0..acks {
        let ack = async |id| {
            process.history.note(id, Fact::Writes);
            let effect = txn! { put "/data/done/{slot}" = pushed, put "/data/ack/{slot}" = id };
            job.ack_with(effect).await.map(|()| true)
        };
        process.history.call(Kind::Ack, ack).await;
    }
}
