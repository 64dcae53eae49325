//! One call on a store: its deadline, and which of its requests may be sent again.

use std::pin::Pin;
use std::sync::Arc;

use crate::error::{Error, guarded, unwritten};
use crate::ids::Revision;
use crate::kv::Kv;
use crate::loops::{Attempts, Budget, Limits};
use crate::lower::Size;
use crate::output::{Branch, Output};
use crate::txn::{Cond, Txn};
use crate::wire::{Request, Response};

/// A `Kv` of any type.
trait AnyKv: Send + Sync {
    fn boxed(
        &self,
        request: Request,
    ) -> Pin<Box<dyn Future<Output = Result<Response, Error>> + Send + '_>>;
}

impl<K: Kv> AnyKv for K {
    fn boxed(
        &self,
        request: Request,
    ) -> Pin<Box<dyn Future<Output = Result<Response, Error>> + Send + '_>> {
        Box::pin(self.execute(request))
    }
}

/// A store's way to the server, and its settings.
#[derive(Clone)]
pub struct Link {
    kv: Arc<dyn AnyKv>,
    pub limits: Limits,
    #[cfg(feature = "etcd-client-0_21")]
    pub markers: Option<Arc<super::leased::Markers>>,
}

impl Link {
    pub fn new(kv: Arc<impl Kv + 'static>) -> Link {
        Link {
            kv,
            limits: Limits::default(),
            #[cfg(feature = "etcd-client-0_21")]
            markers: None,
        }
    }
}

/// A call in progress. As a `Kv`, it resends what is read-only or provably did not run.
#[derive(Clone)]
pub struct Call {
    pub link: Arc<Link>,
    pub budget: Budget,
}

/// What became of a loop's write.
pub enum Commit<E> {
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
    pub fn start(link: &Arc<Link>) -> Call {
        Call {
            link: Arc::clone(link),
            budget: link.limits.start(),
        }
    }

    pub fn attempts(&self) -> Attempts {
        Attempts::until(self.budget.deadline)
    }

    /// Runs a loop's read. Whatever became of the read, the loop has written nothing.
    pub async fn read<R: Output>(&self, read: Txn<R>) -> Result<R, Error> {
        read.commit(self).await.map_err(unwritten)
    }

    /// Runs a loop's `writes` if `guard` holds, and its `reads` if not.
    pub async fn commit<E: Output>(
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
    pub async fn commit_unmarked<E: Output>(
        &self,
        guard: Cond,
        writes: Txn<()>,
        reads: Txn<E>,
    ) -> Result<Commit<E>, Error> {
        let commit = crate::txn! { if guard => run writes, revision; else => run reads };
        Ok(match commit.commit(self).await.map_err(guarded)? {
            Branch::Then(((), revision)) => Commit::Applied(revision),
            Branch::Else(found) => Commit::Refused(found),
        })
    }

    /// This call as a `Kv` for writes that do no harm when they run twice.
    #[cfg(feature = "etcd-client-0_21")]
    pub fn repeating(&self) -> impl Kv {
        struct Repeating<'a>(&'a Call);

        impl Kv for Repeating<'_> {
            async fn execute(&self, request: Request) -> Result<Response, Error> {
                self.0.send(true, request).await
            }
        }

        Repeating(self)
    }

    async fn send(&self, harmless: bool, request: Request) -> Result<Response, Error> {
        self.budget
            .persist(harmless, || self.link.kv.boxed(request.clone()))
            .await
    }
}

impl Kv for Call {
    async fn execute(&self, request: Request) -> Result<Response, Error> {
        self.send(!Size::of(&request).writes, request).await
    }
}
