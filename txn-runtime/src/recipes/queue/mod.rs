//! A work queue.
//!
//! | Key | Holds |
//! |---|---|
//! | `name/.queue/job/ID` | the job's value. Its `createrev` is its place, and its `version` counts its claims. |
//! | `name/.queue/claim/ID` | who has claimed it. It has the claimant's lease. |
//!
//! A claim puts the claim key, and puts the job again with the same value. It is guarded by the job's
//! `modrev`, so of all that try to claim one state of a job, at most one succeeds, and only once.

mod backlog;
mod job;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

pub use job::Job;

use txn_core::branch::Branch;
use txn_core::codec::{self, Decode, Encode};
use txn_core::error::{Error, Outcome};
use txn_core::key::AsKey;
use txn_core::printing::Literal;

use super::leased_key::{LeasedKey, with_key_in_doubt};
use super::session::Session;
use crate::context::Context;
use crate::live::listing::Listed;
use crate::live::replica::Replica;
use crate::live::waiter::retry_outages;
use crate::txn;
use crate::txn::Txn;
use crate::wire::{PutRequest, RequestOp};
use backlog::{Backlog, Names, Pick};

/// Jobs that are delivered at least once, oldest first, from [`Store::queue`](crate::Store::queue).
///
/// Clones share one local copy of the backlog. So make a queue once, and clone it for each consumer.
pub struct Queue<V = Vec<u8>> {
    shared: Result<Arc<Shared>, Error>,
    value: PhantomData<fn() -> V>,
}

struct Shared {
    context: Context,
    names: Names,
    backlog: Replica<Backlog>,
}

/// Does the work of `Store::queue`.
pub(crate) fn queue<V>(context: &Context, name: impl AsKey) -> Queue<V> {
    let prefix = context
        .namespace
        .full_name(&name, "the name of a queue", b"/.queue/");
    let shared = |prefix: Vec<u8>| {
        let names = Names::under(&prefix);
        let backlog = Replica::new(
            context.clone(),
            Listed::keys_under(&prefix),
            Backlog::new(names.clone()),
        );
        Arc::new(Shared {
            context: context.clone(),
            names,
            backlog,
        })
    };
    Queue {
        shared: prefix.map(shared),
        value: PhantomData,
    }
}

impl<V: Encode> Queue<V> {
    /// Adds a job.
    ///
    /// ```
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// let queue = store.queue::<u32>("/resize");
    /// queue.push(&7).await?;
    /// assert_eq!(queue.len().await?, 1);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// After an [`Unknown`](crate::Outcome::Unknown) the job may have been added. With exactly-once
    /// on, `push` finds out by itself.
    ///
    /// # Cancel safety
    /// If the future is dropped, the job may still be added.
    pub fn push(&self, value: &V) -> impl Future<Output = Result<(), Error>> + Send + use<'_, V> {
        let enqueue = self.enqueue(value);
        async move { self.shared()?.context.commit_once_if_on(enqueue).await }
    }

    /// [`push`](Self::push) as a transaction, to `run` inside one of yours.
    ///
    /// Each commit of it adds a new job, and so does each use within one commit. It must be
    /// committed through a [`Backend`].
    ///
    /// ```
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// # let queue = store.queue::<u32>("/resize");
    /// // The job is added if, and only if, the image is.
    /// txn! { if "/images/7" absent => put "/images/7" = "new", run queue.enqueue(&7) }
    ///     .commit(&store)
    ///     .await?;
    /// assert_eq!(queue.len().await?, 1);
    /// # Ok(()) }
    /// ```
    pub fn enqueue(&self, value: &V) -> Txn<()> {
        Txn::new_job(self.shared().and_then(|shared| {
            let key = shared.names.jobs.clone();
            Ok(RequestOp::Put(PutRequest {
                value: codec::encode(&key, value)?,
                key,
                ..PutRequest::default()
            }))
        }))
    }
}

impl<V: Decode> Queue<V> {
    /// Waits for the oldest job that nobody has claimed, and claims it for `session`. The store's
    /// deadline does not apply while it waits.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// # let session = store.session(Duration::from_secs(10)).await?;
    /// # let queue = store.queue::<u32>("/resize");
    /// queue.push(&7).await?;
    /// queue.claim(&session).await?.release().await?;
    /// assert_eq!(queue.claim(&session).await?.attempt(), 2);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// [`LeaseNotFound`](crate::ErrorKind::LeaseNotFound) if the session ends first.
    ///
    /// # Cancel safety
    /// If the future is dropped, a job that it has claimed is released in the background.
    pub async fn claim(&self, session: &Session) -> Result<Job<V>, Error> {
        let shared = self.shared()?;
        let claim = async {
            // A try that failed may have left a claim, which then counts until it has been removed.
            let mut is_in_doubt = false;
            loop {
                let tried = async {
                    shared
                        .backlog
                        .wait_for(|view| view.index.has_ready().then_some(()))
                        .await?;
                    shared.claim_oldest(session).await
                };
                let tried = tried.await;
                is_in_doubt |= tried
                    .as_ref()
                    .is_err_and(|error| error.outcome() == Outcome::Unknown);
                match retry_outages(tried).await {
                    Ok(Some(Some(job))) => return Ok(job),
                    Ok(_) => {}
                    Err(error) if is_in_doubt => return Err(with_key_in_doubt(error)),
                    Err(error) => return Err(error),
                }
            }
        };
        session
            .while_alive(|| "claim a job".to_owned(), Box::pin(claim))
            .await
    }

    /// Claims the oldest job that nobody has claimed, if there is one.
    ///
    /// It fails, and can be dropped, as [`claim`](Self::claim) can. It also fails if etcd is out of
    /// reach for the store's deadline.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// # let session = store.session(Duration::from_secs(10)).await?;
    /// # let queue = store.queue::<u32>("/resize");
    /// # queue.push(&7).await?;
    /// while let Some(job) = queue.try_claim(&session).await? {
    ///     job.ack().await?;
    /// }
    /// assert_eq!(queue.len().await?, 0);
    /// # Ok(()) }
    /// ```
    pub async fn try_claim(&self, session: &Session) -> Result<Option<Job<V>>, Error> {
        let shared = self.shared()?;
        let claim = async {
            let mut is_synced = false;
            loop {
                if shared
                    .backlog
                    .wait_for(|view| Some(view.index.has_ready()))
                    .await?
                {
                    if let Some(job) = shared.claim_oldest(session).await? {
                        return Ok(Some(job));
                    }
                } else if std::mem::replace(&mut is_synced, true) {
                    return Ok(None);
                } else {
                    shared.backlog.sync().await?;
                }
            }
        };
        session
            .while_alive(|| "claim a job".to_owned(), Box::pin(claim))
            .await
    }
}

impl<V> Queue<V> {
    /// How many jobs are not yet acknowledged, claimed ones among them.
    #[expect(
        clippy::len_without_is_empty,
        reason = "it would only be a second name for one request"
    )]
    pub async fn len(&self) -> Result<u64, Error> {
        let shared = self.shared()?;
        shared
            .context
            .call()
            .read(txn! { count prefix shared.names.jobs })
            .await
    }

    fn shared(&self) -> Result<&Arc<Shared>, Error> {
        self.shared.as_ref().map_err(Error::clone)
    }
}

impl Shared {
    /// One try for the oldest job. `None` if another consumer came first.
    async fn claim_oldest<V>(self: &Arc<Self>, session: &Session) -> Result<Option<Job<V>>, Error> {
        let Some(mut pick) = Pick::oldest(self.backlog.view()) else {
            return Ok(None);
        };
        if let Some(returned) = self.returned_ahead_of(&pick).await? {
            pick = returned;
        }
        let (job, claim) = (self.names.job(&pick.id), self.names.claim(&pick.id));
        let owner = session.next_name();
        let take = txn! {
            if job modrev == pick.modrev && claim absent
            => put job keep value returning prev, put claim = owner lease session, revision;
            else => get job, get claim
        };
        let mut leased_key = LeasedKey::new(session, &self.context, claim, Some(owner.clone()));
        let taken = leased_key.put(take).await?;
        pick.is_spent = true;
        let (stored, attempt) = match taken {
            Branch::Then((Some(before), revision)) => {
                leased_key.note_created(revision);
                let attempt = before.version.get();
                (before, attempt)
            }
            // Our first copy made the claim, and its reply was lost.
            Branch::Else((Some(after), Some(claim))) if claim.value == owner.as_bytes() => {
                leased_key.note_created(claim.create_revision);
                let attempt = after.version.get() - 1;
                (after, attempt)
            }
            _ => {
                leased_key.note_gone();
                return Ok(None);
            }
        };
        Ok(Some(Job::new(
            leased_key,
            Arc::downgrade(self),
            stored,
            attempt.unsigned_abs(),
        )))
    }

    /// An older job that has just been released. Our copy of the backlog may not have heard yet.
    async fn returned_ahead_of<'a>(&'a self, pick: &Pick<'_>) -> Result<Option<Pick<'a>>, Error> {
        if pick.claimed_ahead.is_empty() {
            return Ok(None);
        }
        let look = txn! {
            for id in &pick.claimed_ahead {
                count self.names.claim(id), keys range self.names.job(id)..=self.names.job(id)
            }
        };
        let found = self.context.call().read(look).await?;
        let mut unclaimed = pick
            .claimed_ahead
            .iter()
            .zip(found)
            .filter(|(_, (claims, _))| *claims == 0);
        Ok(unclaimed.find_map(|(id, (_, job))| {
            Pick::at(
                self.backlog.view(),
                id,
                job.entries.first()?.mod_revision.get(),
            )
        }))
    }
}

impl<V> Clone for Queue<V> {
    fn clone(&self) -> Self {
        Queue {
            shared: self.shared.clone(),
            value: PhantomData,
        }
    }
}

impl<V> fmt::Debug for Queue<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Queue({})",
            Literal(
                self.shared
                    .as_ref()
                    .map_or(&[], |shared| &shared.names.jobs)
            )
        )
    }
}
