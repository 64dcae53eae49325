//! Joining the queue of a lock or an election, and waiting in it.

use tokio::time::timeout;

use super::line::{FEW, Queue};
use super::{Guard, Session};
use crate::common::background::in_background;
use crate::common::branch::Branch;
use crate::common::codec::{self, Encode};
use crate::common::error::{Error, ErrorKind, Outcome, SetOutcome, is_transient, refused};
use crate::common::keep_alive::Loss;
use crate::common::key::{AsKey, bytes_of};
use crate::common::printing::Literal;
use crate::common::trace::{self, Span};
use crate::store::call::Call;
use crate::txn;
use crate::txn::output::{Entry, Page};

/// The keys of a queue up to our own, newest first, or `None` if they are yet to be read.
type Ahead = Option<Page<()>>;

impl Session {
    /// Waits for the lock `name`, first come, first served, with `etcdctl lock` too. The store's
    /// deadline does not apply while it is queued; drop the future to stop waiting.
    ///
    /// # Errors
    /// [`LeaseNotFound`](ErrorKind::LeaseNotFound) if the session ends first. After an
    /// [`Unknown`](Outcome::Unknown) you do not hold the lock, but others may see your entry until it
    /// has been removed in the background.
    pub async fn lock(&self, name: impl AsKey) -> Result<Guard, Error> {
        self.campaign(name, "").await
    }

    /// Takes the lock `name` if nobody holds it or waits for it.
    pub async fn try_lock(&self, name: impl AsKey) -> Result<Option<Guard>, Error> {
        let queue = Queue::named(bytes_of(&name))?;
        self.acquire(&queue, async {
            let (guard, ahead) = self.join(&queue, Vec::new()).await?;
            match guard.predecessor(&queue, ahead).await.map_err(queued)? {
                None => Ok((Some(guard), 1)),
                Some(_) => guard.unlock().await.map(|()| (None, 1)).map_err(queued),
            }
        })
        .await
    }

    /// Waits to lead the election `name`, as [`lock`](Session::lock) does, with `etcdctl elect` too.
    /// [`Store::leader`](crate::Store::leader) then shows `value`.
    pub async fn campaign(&self, name: impl AsKey, value: impl Encode) -> Result<Guard, Error> {
        let queue = Queue::named(bytes_of(&name))?;
        let value = codec::encode(&queue.prefix, &value)?;
        self.acquire(&queue, async {
            let (guard, ahead) = self.join(&queue, value).await?;
            let looks = guard.reach_front(&queue, ahead).await.map_err(queued)?;
            Ok((guard, looks))
        })
        .await
    }

    /// Runs `steps`, which also count their looks at the queue, unless the session ends first.
    async fn acquire<T>(
        &self,
        queue: &Queue,
        steps: impl Future<Output = Result<(T, usize), Error>>,
    ) -> Result<T, Error> {
        let span = Span::lock();
        let ended = || {
            let message = format!(
                "the session has ended, so it cannot hold a key under {}",
                Literal(&queue.prefix)
            );
            refused(ErrorKind::LeaseNotFound, message)
        };
        let liveness = self.0.keep_alive.liveness();
        let ending = match liveness.loss() {
            Some(_) => Ok(Err(ended())),
            None => tokio::select! {
                biased;
                loss = liveness.lost() => Err(loss),
                result = span.around(steps) => Ok(result),
            },
        };
        // While etcd has the lease, a key that was put with it can still come to lead.
        let result = match ending {
            Ok(result) => result,
            Err(Loss::Gone) => Err(ended()),
            Err(Loss::Closed)
                if timeout(self.0.link.limits.timeout, liveness.released())
                    .await
                    .is_ok() =>
            {
                Err(ended())
            }
            Err(_) => Err(ended().into_unknown()),
        };
        let (acquired, looks) = result.inspect_err(|error| span.fail(error))?;
        span.count("attempts", looks);
        Ok(acquired)
    }

    /// Puts our key at the end of the queue.
    async fn join(&self, queue: &Queue, value: Vec<u8>) -> Result<(Guard, Ahead), Error> {
        let key = [&queue.prefix, self.next_name().as_bytes()].concat();
        let enqueue = txn! {
            if key absent => put key = value lease self, revision, keys prefix queue.prefix order by createrev desc limit FEW;
            else => get key
        };
        let call = Call::start(&self.0.link);
        let mut guard = Guard {
            session: self.clone(),
            key,
            token: 0.into(),
            maybe_in_flight: true,
            released: false,
        };
        // In a task of its own, so that a caller who gives up releases after this request, not beside it.
        in_background(Span::inherit(async move {
            let mut result = enqueue.clone().commit(&call).await;
            let maybe_in_flight = result
                .as_ref()
                .is_err_and(|error| error.outcome() != Outcome::NotExecuted);
            if maybe_in_flight
                && result.as_ref().is_err_and(is_transient)
                && !call.budget.is_spent()
            {
                result = enqueue.commit(call.repeating()).await;
            }
            (guard.maybe_in_flight, guard.released) =
                (maybe_in_flight, result.is_err() && !maybe_in_flight);
            let ahead;
            (guard.token, ahead) = match result.map_err(|error| {
                if maybe_in_flight {
                    queued(error)
                } else {
                    error
                }
            })? {
                Branch::Then((revision, page)) => (revision, Some(page)),
                Branch::Else(entry) => {
                    (entry.ok_or_else(|| guard.removed())?.create_revision, None)
                }
            };
            Ok((guard, ahead))
        }))
        .await
    }
}

/// `error` as the failure of an acquisition that may have a key in the queue. Until that is removed it
/// can still come to lead, unless the error says that it has gone.
fn queued(error: Error) -> Error {
    if error.kind() == ErrorKind::LeaseNotFound {
        error
    } else {
        error.into_unknown()
    }
}

impl Guard {
    /// Waits until no key is ahead of ours, and counts its looks at the queue.
    async fn reach_front(&self, queue: &Queue, mut ahead: Ahead) -> Result<usize, Error> {
        let mut looks = 0;
        loop {
            looks += 1;
            match self.predecessor(queue, ahead.take()).await {
                Ok(None) => return Ok(looks),
                // Each waiter watches only the one before it, so a release wakes one.
                Ok(Some(before)) => {
                    self.warn_if_unleased(&before).await;
                    tokio::select! {
                        woken = self.session.wait_deleted(&before.key, before.create_revision) => woken?,
                        woken = self.session.wait_deleted(&self.key, self.token) => woken?,
                    }
                }
                Err(error) if is_transient(&error) => {
                    self.session.wait_deleted(&self.key, self.token).await?
                }
                Err(error) => return Err(error),
            };
        }
    }

    async fn warn_if_unleased(&self, ahead: &Entry<()>) {
        // From etcd 3.7, a read of keys alone shows no lease at all, so the server is asked.
        if trace::IS_ON && ahead.lease.is_none() {
            let unleased = txn! { if ahead.key exists && ahead.key lease == None };
            if matches!(
                Call::start(&self.session.0.link).read(unleased).await,
                Ok(Branch::Then(()))
            ) {
                trace::waits_behind_unleased_key(ahead.create_revision.get());
            }
        }
    }

    /// The key just ahead of ours. `None` comes from a transaction that also saw our own key.
    async fn predecessor(
        &self,
        queue: &Queue,
        mut ahead: Ahead,
    ) -> Result<Option<Entry<()>>, Error> {
        let mut limit = FEW;
        loop {
            let page = match ahead.take() {
                Some(page) => page,
                None => {
                    let look = txn! {
                        if self.held() => keys prefix queue.prefix where createrev < self.token order by createrev desc limit limit
                    };
                    Call::start(&self.session.0.link)
                        .read(look)
                        .await?
                        .into_result()
                        .map_err(|()| self.removed())?
                }
            };
            let more = page.more;
            match queue.member(page, |entry| entry.create_revision < self.token) {
                None if more => limit = usize::MAX,
                found => return Ok(found),
            }
        }
    }

    fn removed(&self) -> Error {
        let message = format!(
            "{} left the queue while it waited: its lease ended, or it was deleted",
            Literal(&self.key)
        );
        refused(ErrorKind::LeaseNotFound, message)
    }
}
