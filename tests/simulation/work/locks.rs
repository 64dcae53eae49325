//! Locks, permits and elections. A holder proves that it holds by writing under its fence.

use tokio::time::sleep;
use txn_runtime::{Branch, Error, Guard, txn};

use super::Kind;
use crate::history::{Id, Tenure};
use crate::network::millis;
use crate::process::{Process, TTL};

pub(crate) const ELECTION: &str = "/lines/election";
const LOCK: &str = "/lines/lock";
const SEMAPHORE: &str = "/lines/semaphore";
const PERMITS: usize = 2;

pub(super) async fn hold(process: &Process, id: Id, kind: Kind) -> Result<bool, Error> {
    let session = process.live_session().await?;
    let (name, limit) = match kind {
        Kind::Permit => (SEMAPHORE, PERMITS),
        Kind::Campaign => (ELECTION, 1),
        _ if fastrand::bool() => (LOCK, usize::MAX),
        _ => (LOCK, 1),
    };
    let waits = fastrand::u8(..5) > 0;
    let guard = match (kind, limit, waits) {
        (Kind::Campaign, ..) => Some(session.campaign(name, id).await?),
        (Kind::Permit, _, true) => Some(session.permit(name, limit).await?),
        (Kind::Permit, _, false) => session.try_permit(name, limit).await?,
        (_, 1, true) => Some(session.lock(name).await?),
        (_, 1, false) => session.try_lock(name).await?,
        (_, _, true) => Some(session.lock_shared(name).await?),
        (_, _, false) => session.try_lock_shared(name).await?,
    };
    let Some(guard) = guard else { return Ok(false) };

    let body = async |guard: &Guard| {
        write_fenced(process, guard, name, limit).await?;
        match kind {
            Kind::Campaign => guard.proclaim("leaving").await,
            _ => Ok(()),
        }
    };
    match fastrand::u8(..3) {
        0 => guard.scope(body).await?,
        1 => body(&guard).await.and(guard.unlock().await)?,
        _ => body(&guard).await?,
    }
    Ok(true)
}

/// Leads until one term has lasted to its end. No fault may make that fail.
pub(super) async fn lead(process: &Process, id: Id) -> Result<bool, Error> {
    let led = process.store.lead(ELECTION, id, TTL, async |guard| {
        if write_fenced(process, guard, ELECTION, 1).await.is_err() {
            // An outage that lasts ends this term, and `lead` starts another.
            sleep(TTL).await;
        }
        Ok::<_, Error>(true)
    });
    Ok(led.await.unwrap())
}

/// Writes twice under the fence of `guard`, and records its tenure.
async fn write_fenced(
    process: &Process,
    guard: &Guard,
    name: &'static str,
    limit: usize,
) -> Result<(), Error> {
    let id = process.history.new_id();
    for _ in 0..2 {
        let write = txn! { if guard.held() => put "/fenced/{process.number}" = id, revision };
        if let Branch::Then(revision) = write.commit(&process.store).await? {
            let (revision, mut tenures) = (revision.get(), process.history.tenures.borrow_mut());
            let tenure = tenures.entry(id).or_insert(Tenure {
                name,
                limit,
                token: guard.token().get(),
                writes: revision..=revision,
            });
            tenure.writes = *tenure.writes.start()..=revision;
        }
        sleep(millis(0..=8)).await;
    }
    Ok(())
}
