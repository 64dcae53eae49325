//! Locks, read-write locks and semaphores. Each is a ticket in a line, and a [`Rule`].

pub(crate) mod guard;
pub(crate) mod line;
pub(crate) mod ticket;
pub(crate) mod waiters;

use txn_core::error::{Error, invalid};
use txn_core::key::AsKey;
use txn_core::printing::Literal;
use txn_core::trace::Span;

use super::leased_key::with_key_in_doubt;
use super::session::Session;
use crate::txn;
use guard::Guard;
use line::{FEW, Line, Rule};
use ticket::Ticket;

impl Session {
    /// Waits for the lock `name`, first come, first served, with `etcdctl lock` too. The store's
    /// deadline does not apply while it is queued.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// # let session = store.session(Duration::from_secs(10)).await?;
    /// let guard = session.lock("/locks/report").await?;
    /// txn! { if guard.held() => put "/report" = "done" }.commit(&store).await?;
    /// guard.unlock().await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// [`LeaseNotFound`](crate::ErrorKind::LeaseNotFound) if the session ends first. After an
    /// [`Unknown`](crate::Outcome::Unknown) you do not hold the lock, but others may see your entry
    /// until it has been removed in the background.
    ///
    /// # Cancel safety
    /// Dropping the future gives up its place in the line.
    pub async fn lock(&self, name: impl AsKey) -> Result<Guard, Error> {
        self.acquire(self.line(&name)?, Rule::Exclusive, Vec::new())
            .await
    }

    /// Takes the lock `name` if nobody holds it or waits for it.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// # let session = store.session(Duration::from_secs(10)).await?;
    /// let guard = session.try_lock("/locks/report").await?;
    /// assert!(guard.is_some());
    /// assert!(session.try_lock("/locks/report").await?.is_none());
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    /// If the future is dropped, its entry is removed in the background.
    pub async fn try_lock(&self, name: impl AsKey) -> Result<Option<Guard>, Error> {
        self.try_acquire(self.line(&name)?, Rule::Exclusive).await
    }

    /// Waits for the read side of the lock `name`. Readers hold it together, and exclude
    /// [`lock`](Self::lock). A reader waits behind any writer that came first, so none is starved.
    ///
    /// It fails, and can be dropped, as [`lock`](Self::lock) can.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// # let session = store.session(Duration::from_secs(10)).await?;
    /// let _first = session.lock_shared("/locks/schema").await?;
    /// let _second = session.lock_shared("/locks/schema").await?;
    /// assert!(session.try_lock("/locks/schema").await?.is_none());
    /// # Ok(()) }
    /// ```
    pub async fn lock_shared(&self, name: impl AsKey) -> Result<Guard, Error> {
        self.acquire(self.line(&name)?, Rule::Shared, Vec::new())
            .await
    }

    /// Takes the read side of the lock `name` if no writer holds it or waits for it.
    ///
    /// # Cancel safety
    /// If the future is dropped, its entry is removed in the background.
    pub async fn try_lock_shared(&self, name: impl AsKey) -> Result<Option<Guard>, Error> {
        self.try_acquire(self.line(&name)?, Rule::Shared).await
    }

    /// Waits for one of the `permits` of the semaphore `name`: until fewer than that many entries
    /// are ahead of ours. Use a name either for permits or for a lock, never for both.
    ///
    /// It fails, and can be dropped, as [`lock`](Self::lock) can. Zero permits are
    /// [`Invalid`](crate::ErrorKind::Invalid).
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// # let session = store.session(Duration::from_secs(10)).await?;
    /// let _first = session.permit("/limits/uploads", 2).await?;
    /// let _second = session.permit("/limits/uploads", 2).await?;
    /// assert!(session.try_permit("/limits/uploads", 2).await?.is_none());
    /// # Ok(()) }
    /// ```
    pub async fn permit(&self, name: impl AsKey, permits: usize) -> Result<Guard, Error> {
        self.acquire(self.line(&name)?, permits_rule(permits)?, Vec::new())
            .await
    }

    /// Takes one of the `permits` of the semaphore `name`, if one is free.
    ///
    /// # Cancel safety
    /// If the future is dropped, its entry is removed in the background.
    pub async fn try_permit(
        &self,
        name: impl AsKey,
        permits: usize,
    ) -> Result<Option<Guard>, Error> {
        self.try_acquire(self.line(&name)?, permits_rule(permits)?)
            .await
    }

    pub(super) fn line(&self, name: &impl AsKey) -> Result<Line, Error> {
        Line::named(&self.0.context.namespace, name)
    }

    pub(super) async fn acquire(
        &self,
        line: Line,
        rule: Rule,
        value: Vec<u8>,
    ) -> Result<Guard, Error> {
        self.in_line(&line, async {
            let mut ticket = Ticket::join(self, line.clone(), rule, value).await?;
            ticket.admission().await?;
            Ok(Guard::new(ticket))
        })
        .await
    }

    async fn try_acquire(&self, line: Line, rule: Rule) -> Result<Option<Guard>, Error> {
        self.in_line(&line, async {
            // Look before joining. A key that joins only to leave again makes other tries fail meanwhile.
            if self.is_full(&line, rule).await? {
                return Ok(None);
            }
            let mut ticket = Ticket::join(self, line.clone(), rule, Vec::new()).await?;
            if ticket.is_admitted().await? {
                return Ok(Some(Guard::new(ticket)));
            }
            ticket
                .leave()
                .await
                .map(|()| None)
                .map_err(with_key_in_doubt)
        })
        .await
    }

    /// Whether the first few keys of `line` would keep a new entry waiting. False proves nothing.
    async fn is_full(&self, line: &Line, rule: Rule) -> Result<bool, Error> {
        let limit = match rule {
            Rule::Permits(permits) => permits.saturating_add(FEW),
            Rule::Exclusive | Rule::Shared => FEW,
        };
        let look = txn! { keys prefix line.prefix limit limit };
        let page = self.0.context.call().read(look).await?;
        Ok(!rule.admits(line.count(page.iter())))
    }

    /// Runs `steps`, unless the session ends first.
    async fn in_line<T>(
        &self,
        line: &Line,
        steps: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let span = Span::lock();
        let purpose = || format!("hold a key under {}", Literal(&line.prefix));
        let result = self
            .while_alive(purpose, span.around(Box::pin(steps)))
            .await;
        let acquired = result.inspect_err(|error| span.fail(error))?;
        span.count("attempts", 1);
        Ok(acquired)
    }
}

fn permits_rule(permits: usize) -> Result<Rule, Error> {
    match permits {
        0 => Err(invalid(
            "a semaphore with 0 permits would never admit anyone; give it at least 1",
        )),
        _ => Ok(Rule::Permits(permits)),
    }
}
