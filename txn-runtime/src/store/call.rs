//! One call on a store: its deadline, and which of its requests may be sent again.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use crate::backend::login::Logins;
use crate::common::branch::Branch;
use crate::common::error::{Error, SetOutcome};
use crate::common::key::Seal;
use crate::common::retry::{Budget, Limits, Repeat};
use crate::kv::Kv;
use crate::txn::ids::Revision;
use crate::txn::lower::RequestSize;
use crate::txn::output::Output;
use crate::txn::{Cond, Txn};
use crate::wire::{Request, Response};

/// A `Kv` of any type.
trait AnyKv: Send + Sync {
    fn execute_boxed(&self, request: Request) -> BoxFuture<'_, Result<Response, Error>>;

    fn log_in_boxed(&self) -> BoxFuture<'_, Result<bool, Error>>;
}

impl<K: Kv> AnyKv for K {
    fn execute_boxed(&self, request: Request) -> BoxFuture<'_, Result<Response, Error>> {
        Box::pin(self.execute(request))
    }

    fn log_in_boxed(&self) -> BoxFuture<'_, Result<bool, Error>> {
        Box::pin(self.txn_log_in(Seal))
    }
}

/// A store's way to the server, and its settings.
#[derive(Clone)]
pub(crate) struct Link {
    kv: Arc<dyn AnyKv>,
    logins: Arc<Logins>,
    pub limits: Limits,
    #[cfg(feature = "etcd-client-0_21")]
    pub markers: Option<Arc<super::markers::Markers>>,
}

impl Link {
    pub(crate) fn new(kv: Arc<impl Kv + 'static>) -> Link {
        Link {
            kv,
            logins: Arc::default(),
            limits: Limits::default(),
            #[cfg(feature = "etcd-client-0_21")]
            markers: None,
        }
    }
}

/// A call in progress. As a `Kv`, it resends what is read-only or provably did not run.
#[derive(Clone)]
pub(crate) struct Call {
    pub link: Arc<Link>,
    pub budget: Budget,
}

/// What became of a loop's write.
pub(crate) enum Commit<E> {
    Applied(Revision),
    /// The guard did not hold, and this is what the `else` arm read.
    Refused(E),
    /// It was in doubt, and has been settled: it did not run, and cannot any more.
    #[cfg_attr(
        not(feature = "etcd-client-0_21"),
        expect(dead_code, reason = "only markers settle")
    )]
    Void,
}

impl Call {
    pub(crate) fn start(link: &Arc<Link>) -> Call {
        Call {
            link: Arc::clone(link),
            budget: link.limits.start(),
        }
    }

    /// A call that will queue on a key.
    pub(crate) fn start_loop(link: &Arc<Link>) -> Call {
        Call {
            link: Arc::clone(link),
            budget: link.limits.start().for_queue(),
        }
    }

    /// Sends until there is an answer or the deadline passes, and logs in again if etcd asks for that.
    pub(crate) async fn retry<T, F>(
        &self,
        repeat: Repeat,
        send: impl FnMut() -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        self.budget
            .retry_mending(repeat, send, |error, sent| self.mend_login(error, sent))
            .await
    }

    /// See [`Logins::mend`].
    pub(crate) async fn mend_login(
        &self,
        error: Error,
        sent: tokio::time::Instant,
    ) -> Result<Error, Error> {
        let log_in = self.link.kv.log_in_boxed();
        self.link
            .logins
            .mend(error, sent, &self.budget, log_in)
            .await
    }

    /// Runs a loop's read. Whatever became of the read, the loop has written nothing.
    pub(crate) async fn read<R: Output>(&self, read: Txn<R>) -> Result<R, Error> {
        read.commit(self).await.map_err(Error::into_not_executed)
    }

    /// Runs a loop's `writes` if `guard` holds, and its `reads` if not.
    pub(crate) async fn commit<E: Output>(
        &self,
        guard: Cond,
        writes: Txn<()>,
        reads: Txn<E>,
    ) -> Result<Commit<E>, Error> {
        #[cfg(feature = "etcd-client-0_21")]
        if let Some(markers) = &self.link.markers {
            return markers.commit(self, guard, writes, reads).await;
        }
        self.commit_unmarked(guard, writes, reads).await
    }

    /// [`commit`](Self::commit), with no means to settle a doubt.
    pub(crate) async fn commit_unmarked<E: Output>(
        &self,
        guard: Cond,
        writes: Txn<()>,
        reads: Txn<E>,
    ) -> Result<Commit<E>, Error> {
        let commit = crate::txn! { if guard => run writes, revision; else => run reads };
        Ok(
            match commit
                .commit(self)
                .await
                .map_err(Error::into_unknown_if_executed)?
            {
                Branch::Then(((), revision)) => Commit::Applied(revision),
                Branch::Else(found) => Commit::Refused(found),
            },
        )
    }

    /// This call as a `Kv` for writes that do no harm when they run twice.
    #[cfg(feature = "etcd-client-0_21")]
    pub(crate) fn repeating(&self) -> impl Kv {
        struct Repeating<'a>(&'a Call);

        impl Kv for Repeating<'_> {
            async fn execute(&self, request: Request) -> Result<Response, Error> {
                self.0.send(Repeat::Idempotent, request).await
            }
        }

        Repeating(self)
    }

    async fn send(&self, repeat: Repeat, request: Request) -> Result<Response, Error> {
        self.retry(repeat, || self.link.kv.execute_boxed(request.clone()))
            .await
    }
}

impl Kv for Call {
    async fn execute(&self, request: Request) -> Result<Response, Error> {
        let repeat = if RequestSize::of(&request).writes {
            Repeat::AtMostOnce
        } else {
            Repeat::Idempotent
        };
        self.send(repeat, request).await
    }
}
