//! One call's tries for a lock.
//!
//! A request that got no reply may have taken the lock, or may still take it. So:
//!
//! 1. Every request names a new random owner, and a guard trusts only the owner of the request that
//!    was answered. That request has run and cannot run again, so a lost guard stays lost.
//! 2. A request lists the owners of the call's unanswered requests, and takes over from them. So
//!    the call does not wait for a lock that it has itself.
//! 3. A late request lists only owners older than its own, so it cannot take over from the guard.
//! 4. A request says when its sender gives up, by the server's clock. After that it takes nothing,
//!    since nobody might be left to release it.
//! 5. A guard is handed out only once the replicas have the lock. A request that they do not confirm
//!    counts as one with no reply.

use std::sync::Mutex;

use tokio::runtime::Handle;
use tokio::time::Instant;
use txn_core::error::{Error, ErrorKind, Outcome, with_source};
use txn_core::keep_alive::KeepAlive;
use txn_core::retry::{Backoff, Budget, Repeat, after};
use txn_core::task::sync::locked;

use super::guard::Guard;
use super::requests::Lock;
use crate::command::effects::Writes;
use crate::connect::{Client, Conn};

/// Dropping it releases, in the background, whatever its requests took and no guard got.
pub(crate) struct Claim {
    lock: Lock,
    /// The owners of the requests that have taken the lock, or may have.
    owners: Mutex<Vec<String>>,
    runtime: Handle,
}

/// A request that took the lock.
struct Taken {
    owner: String,
    token: u64,
    sent: Instant,
}

impl Claim {
    pub(crate) fn new(lock: Lock) -> Claim {
        Claim {
            lock,
            owners: Mutex::default(),
            runtime: Handle::current(),
        }
    }

    /// Tries until it has the lock.
    pub(crate) async fn wait(self) -> Result<Guard, Error> {
        let mut backoff = Backoff::POLL;
        loop {
            if let Some(guard) = self.acquire().await? {
                return Ok(guard);
            }
            backoff.pause().await;
        }
    }

    /// Takes the lock, unless another holds it.
    pub(crate) async fn acquire(&self) -> Result<Option<Guard>, Error> {
        let budget = self.lock.client.timeouts.start().for_ttl(self.lock.ttl);
        let taken = Client::retry(&budget, Repeat::Idempotent, || self.attempt(&budget)).await?;
        Ok(taken.map(|taken| self.guard(taken)))
    }

    /// Sends one request, and waits for the replicas if it took the lock.
    async fn attempt(&self, budget: &Budget) -> Result<Option<Taken>, Error> {
        let Lock {
            client, slot, ttl, ..
        } = &self.lock;
        let (request, give_up) = (client.request(*slot, Writes::Maybe), after(budget.timeout));
        let take = |conn| self.take(give_up, conn);
        let (Some(taken), receipt) = client.send(budget, request, take, Option::is_some).await?
        else {
            return Ok(None);
        };
        receipt
            .confirmed(Client::wait_limit(budget).min(taken.sent + *ttl))
            .await?;
        self.unexpired(taken).map(Some)
    }

    async fn take(&self, give_up: Instant, conn: Conn) -> Result<Option<Taken>, Error> {
        let (owner, earlier) = (new_owner()?, locked(&self.owners).clone());
        locked(&self.owners).push(owner.clone());
        let sent = Instant::now();
        let answer = self.lock.take(&owner, &earlier, give_up, conn).await;
        let took_nothing = match &answer {
            Ok(token) => token.is_none(),
            Err(error) => error.outcome() == Outcome::NotExecuted,
        };
        if took_nothing {
            locked(&self.owners).pop();
        }
        Ok(answer?.map(|token| Taken { owner, token, sent }))
    }

    /// After a pause of the process, a reply can be read long after it came. That counts as a
    /// timeout, so that the lock is taken again.
    fn unexpired(&self, taken: Taken) -> Result<Taken, Error> {
        if taken.sent.elapsed() < self.lock.ttl {
            return Ok(taken);
        }
        let message = format!(
            "the lock's ttl of {:?} had passed when the reply was read",
            self.lock.ttl
        );
        Err(with_source(
            ErrorKind::Timeout,
            Outcome::Unknown,
            message,
            None,
        ))
    }

    fn guard(&self, Taken { owner, token, sent }: Taken) -> Guard {
        let owners = std::mem::take(&mut *locked(&self.owners));
        let (lock, renewed, released) = (self.lock.clone(), owner.clone(), self.lock.clone());
        let keep_alive = KeepAlive::start(
            self.lock.ttl,
            sent,
            move || lock.clone().renew(renewed.clone()),
            move || released.clone().release(owners.clone()),
        );
        Guard {
            name: self.lock.name.clone(),
            owner,
            token,
            keep_alive,
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let owners = std::mem::take(&mut *locked(&self.owners));
        if !owners.is_empty() {
            self.runtime.spawn(self.lock.clone().release(owners));
        }
    }
}

fn new_owner() -> Result<String, Error> {
    let mut random = [0; 16];
    getrandom::fill(&mut random)
        .map_err(|source| Error::new(ErrorKind::Other, Outcome::NotExecuted, source))?;
    Ok(format!("{:032x}", u128::from_be_bytes(random)))
}
