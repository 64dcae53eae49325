//! Serializable transactions that span several round trips, on `WATCH`, `MULTI` and `EXEC`.
//!
//! 1. A call waits for a connection of its own (`pool.rs`, `tier.rs`).
//! 2. Its closure runs (`tx.rs`). Each key that it reads is watched (`watch.rs`).
//! 3. It waits for the store's other calls that write the same keys, so that they take turns.
//! 4. It commits (`commit.rs`). If a watched key has changed, it keeps its turn and goes back to 2.
//! 5. It gives up its connection and its turns, and waits for the replicas.

mod commit;
mod pool;
mod tier;
mod tx;
mod watch;

pub(crate) use pool::Pool;
pub use tx::Tx;

use txn_core::error::{Error, ErrorKind, Outcome, is_past_deadline};
use txn_core::retry::{Attempts, Backoff, after};
use txn_core::turns::HeldTurns;

use crate::connect::{Client, Receipt};

/// Runs `body` until an attempt commits.
pub(crate) async fn run<T, E: From<Error>>(
    pool: &Pool,
    client: &Client,
    body: impl AsyncFnOnce(&mut Tx) -> Result<T, E> + Clone,
) -> Result<T, E> {
    let budget = client.timeouts.start().for_queue();
    let mut attempts = Attempts::default();
    let mut checkout = pool.checkout(client, budget.clone()).await?;
    let mut permits = HeldTurns::new(&pool.queues);
    let (mut outage, mut backoff) = (None, Backoff::RESEND);
    loop {
        attempts
            .begin(&budget)
            .await
            .map_err(|contended| outage.take().unwrap_or(contended))?;
        let depth = checkout.depth();
        let mut tx = Tx::new(checkout);
        let answer = pool::inside(depth, async { body.clone()(&mut tx).await }).await;
        let mut attempt = tx.finish();
        let keys = attempt.keys();
        let ended = match attempt.failure.take() {
            Some(error) => Err(error),
            // What was read held at one moment of this call, so an error or a read needs no commit.
            None if answer.is_err() || attempt.only_reads() => Ok(Receipt::default()),
            None => {
                let written = attempt.writes.keys().cloned().collect();
                permits.acquire_all(&written, &budget).await?;
                attempt.commit().await
            }
        };
        checkout = attempt.watch.end().await;
        match ended {
            // The deadline stopped this attempt halfway.
            Err(error) if is_past_deadline(&error) => {
                return Err(outage.unwrap_or(attempts.explain(error)).into());
            }
            Err(error) if error.kind() == ErrorKind::Contended => {
                outage = None;
                // Calls that only share reads run side by side until one of them loses.
                permits.acquire_all(&keys, &budget).await?;
            }
            Err(error) if error.is_transient() && error.outcome() == Outcome::NotExecuted => {
                outage = Some(error);
                budget.pause_until(after(backoff.next_pause())).await;
            }
            ended => {
                drop((checkout, permits));
                let answer = answer?;
                ended?.confirmed(Client::wait_limit(&budget)).await?;
                return Ok(answer);
            }
        }
    }
}
