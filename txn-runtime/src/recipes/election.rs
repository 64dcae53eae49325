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
use crate::wire::{KeyValue, RangeResponse, Response, ResponseOp};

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

/// The first entry of a line. Its reply is that of a `get` of that entry's key.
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

    async fn first_among(&self, call: &Call, limit: usize) -> Result<(Response, bool), Error> {
        let oldest = txn! { get prefix self.line.prefix order by createrev limit limit }
            .prepare(call.transport().route)?;
        let mut reply = oldest.send(call).await.map_err(Error::into_not_executed)?;
        let [ResponseOp::Range(page)] = &mut reply.responses[..] else {
            return Err(bad_reply());
        };
        let RangeResponse { kvs, more, .. } = std::mem::take(page);
        page.kvs
            .extend(kvs.into_iter().find(|entry| self.line.has(&entry.key)));
        let is_certain = !more || !page.kvs.is_empty();
        Ok((reply, is_certain))
    }
}

fn leader_in(reply: &Response) -> Option<(&[u8], i64, &[u8])> {
    let Some(ResponseOp::Range(page)) = reply.responses.first() else {
        return None;
    };
    page.kvs.first().map(
        |KeyValue {
             key,
             create_revision,
             value,
             ..
         }| (&key[..], *create_revision, &value[..]),
    )
}

impl Subject for Leader {
    fn keys(&self) -> &[Keys] {
        &self.keys
    }

    fn read<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Response, Error>> {
        Box::pin(async move {
            match self.first_among(call, FEW).await? {
                (reply, true) => Ok(reply),
                // The oldest few keys all belong to deeper names.
                (_, false) => Ok(self.first_among(call, usize::MAX).await?.0),
            }
        })
    }

    fn is_news(&self, last: &Response, new: &Response, _: Wake) -> bool {
        leader_in(last) != leader_in(new)
    }

    fn unpack(&self, mut reply: Response) -> Result<Parts, Error> {
        self.namespace.strip_response(&mut reply);
        txn! { get self.line.prefix }.lower()?.shape.unpack(reply)
    }
}
