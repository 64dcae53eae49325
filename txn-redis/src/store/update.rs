//! The compare-and-swap loop behind `update`.

use txn_core::branch::Branch;
use txn_core::codec::{Decode, decode};
use txn_core::error::{Error, SetOutcome};
use txn_core::retry::{Attempts, Repeat};
use txn_core::turns::KeyTurns;

use super::commit;
use crate::connect::Client;
use crate::txn;

/// What a key holds, if it exists.
type Stored = Option<Vec<u8>>;

/// Where a store's calls take turns at each key, and leave what they wrote to the next.
pub(super) type Turns = KeyTurns<Option<Stored>>;

/// Writes what `change` makes of `key`, and gives the answer that came with it.
pub(super) async fn swap<V: Decode, T, E: From<Error>>(
    client: &Client,
    turns: &Turns,
    key: &[u8],
    mut change: impl FnMut(Option<&[u8]>, Option<V>) -> Result<(Option<Vec<u8>>, T), E>,
) -> Result<T, E> {
    let (budget, mut attempts) = (client.timeouts.start().for_queue(), Attempts::default());
    let mut permit = turns.acquire(key, &budget).await?;
    let mut fresh = None;
    attempts.begin(&budget).await?;
    loop {
        // What the call ahead wrote saves a read. It may be out of date, so it is no ground for an error.
        let remembered = permit.state.take();
        let is_remembered = remembered.is_some();
        let seen = match remembered.or(fresh.take()) {
            Some(seen) => seen,
            None => {
                let read =
                    commit::unconfirmed(client, &budget, Repeat::Idempotent, txn! { get key });
                let (seen, _) = read
                    .await
                    .map_err(|error| attempts.explain(error.into_not_executed()))?;
                seen
            }
        };
        let old = seen.clone().map(|bytes| decode(key, bytes, "")).transpose();
        let (new, answer) = match old
            .map_err(|error| error.into_not_executed().into())
            .and_then(|old| change(seen.as_deref(), old))
        {
            Err(_) if is_remembered => continue,
            decided => decided?,
        };
        let swap = txn! {
            if match &seen { Some(seen) => { key value == seen }, None => { key absent } }
                => match &new { Some(new) => { put key = new keep ttl }, None => { delete key } };
            else => get key
        };
        let swapped = commit::unconfirmed(client, &budget, Repeat::AtMostOnce, swap).await;
        let (branch, receipt) =
            swapped.map_err(|error| attempts.explain(error.into_unknown_if_executed()))?;
        match branch {
            Branch::Then(()) => {
                permit.state = Some(new);
                // The next call need not wait: the replicas cannot have its write without ours.
                drop(permit);
                receipt.confirmed(Client::wait_limit(&budget)).await?;
                return Ok(answer);
            }
            Branch::Else(current) => fresh = Some(current),
        }
        attempts.begin(&budget).await?;
        permit.regain(&budget).await?;
    }
}
