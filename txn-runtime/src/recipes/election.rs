//! Elections. The leader is the holder of a lock, whose key has a value.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use txn_core::codec::{self, Encode};
use txn_core::error::{Error, SetOutcome, bad_reply};
use txn_core::key::AsKey;
use txn_core::key::range::Keys;

use super::lock::guard::Guard;
use super::lock::line::{FEW, Line, Rule};
use super::session::Session;
use crate::context::Context;
use crate::live::Follow;
use crate::live::follow::Subject;
use crate::live::waiter::Wake;
use crate::send::call::Call;
use crate::txn;
use crate::txn::output::{Entry, Output, Parts};
use crate::wire::namespace::Namespace;
use crate::wire::{KeyValue, Response, ResponseOp};

impl Session {
    /// Waits to lead the election `name`, as [`lock`](Session::lock) does, with `etcdctl elect` too.
    /// [`Store::leader`](crate::Store::leader) and [`Store::observe`](crate::Store::observe) then show `value`.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// # let session = store.session(Duration::from_secs(10)).await?;
    /// let term = session.campaign("/election", "node-1").await?;
    /// assert_eq!(store.leader("/election").await?.unwrap().value, b"node-1");
    /// term.unlock().await?; // Resigns.
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    /// Dropping the future withdraws the candidate.
    pub async fn campaign(&self, name: impl AsKey, value: impl Encode) -> Result<Guard, Error> {
        let line = self.line(&name)?;
        let value = codec::encode(&line.prefix, &value)?;
        self.acquire(line, Rule::Exclusive, value).await
    }
}

/// Does the work of `Store::leader`.
pub(crate) async fn leader(context: &Context, name: impl AsKey) -> Result<Option<Entry>, Error> {
    let leader = Leader::of(&context.namespace, &name)?;
    Output::read(&mut leader.unpack(leader.read(&context.call()).await?)?)
}

/// Does the work of `Store::observe`.
pub(crate) fn observe(context: &Context, name: impl AsKey) -> Follow<Option<Entry>> {
    let leader = Leader::of(&context.namespace, &name);
    Follow::new(
        context.clone(),
        leader.map(|leader| Arc::new(leader) as Arc<dyn Subject>),
    )
}

/// The first entry of a line.
struct Leader {
    line: Line,
    keys: [Keys; 1],
    namespace: Namespace,
}

impl Leader {
    fn of(namespace: &Namespace, name: &impl AsKey) -> Result<Leader, Error> {
        let line = Line::named(namespace, name)?;
        Ok(Leader {
            keys: [Keys::under(&line.prefix)],
            line,
            namespace: namespace.clone(),
        })
    }

    /// The oldest keys under the name.
    async fn oldest(&self, call: &Call, limit: usize) -> Result<Response, Error> {
        let oldest = txn! { get prefix self.line.prefix order by createrev limit limit }
            .prepare(call.transport().route)?;
        oldest.send(call).await.map_err(Error::into_not_executed)
    }

    fn find_in<'a>(&self, reply: &'a Response) -> Option<&'a KeyValue> {
        let [ResponseOp::Range(page)] = &reply.responses[..] else {
            return None;
        };
        page.kvs.iter().find(|entry| self.line.has(&entry.key))
    }
}

impl Subject for Leader {
    fn keys(&self) -> &[Keys] {
        &self.keys
    }

    fn read<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Response, Error>> {
        Box::pin(async move {
            let reply = self.oldest(call, FEW).await?;
            match &reply.responses[..] {
                // The oldest few keys all belong to deeper names.
                [ResponseOp::Range(page)] if page.more && self.find_in(&reply).is_none() => {
                    self.oldest(call, usize::MAX).await
                }
                [ResponseOp::Range(_)] => Ok(reply),
                _ => Err(bad_reply()),
            }
        })
    }

    fn is_news(&self, last: &Response, new: &Response, _: Wake) -> bool {
        let term = |reply| {
            let leader = self.find_in(reply)?;
            Some((&leader.key, leader.create_revision, &leader.value))
        };
        term(last) != term(new)
    }

    fn unpack(&self, reply: Response) -> Result<Parts, Error> {
        let mut leader = self.find_in(&reply).cloned();
        if let Some(leader) = &mut leader {
            self.namespace.strip(&mut leader.key);
        }
        Ok(Parts::of_entry(leader, reply.header.revision))
    }
}
