//! Elections. The leader is the holder of a lock, whose key has a value.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::guard::Guard;
use super::line::{FEW, Line, Rule};
use super::session::Session;
use crate::backend::Backend;
use crate::common::codec::{self, Encode};
use crate::common::error::{Error, SetOutcome, mismatch};
use crate::common::key::AsKey;
use crate::common::key_range::Keys;
use crate::kv::Namespace;
use crate::live::Follow;
use crate::live::follow::Subject;
use crate::live::waiter::Wake;
use crate::store::Store;
use crate::store::call::Call;
use crate::txn;
use crate::txn::output::{Entry, Output, Parts};
use crate::wire::{KeyValue, RangeResponse, Response, ResponseOp};

impl Session {
    /// Waits to lead the election `name`, as [`lock`](Session::lock) does, with `etcdctl elect` too.
    /// [`Store::leader`] and [`Store::observe`] then show `value`.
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

impl<K> Store<K> {
    /// The entry of the election's current leader. Its value is what that leader campaigned with.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// # let session = store.session(Duration::from_secs(10)).await?;
    /// let _term = session.campaign("/election", "node-1").await?;
    /// assert_eq!(store.leader("/election").await?.unwrap().decode::<String>()?, "node-1");
    /// # Ok(()) }
    /// ```
    pub async fn leader(&self, name: impl AsKey) -> Result<Option<Entry>, Error> {
        let leader = Leader::of(&self.namespace, &name)?;
        Output::read(&mut leader.unpack(leader.read(&self.call()).await?)?)
    }
}

impl<K: Backend> Store<K> {
    /// The election's leader now, and again whenever the leader or its value changes. It is `None`
    /// while nobody leads. Leaders that come and go quickly may be missed, but the last never is.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// # let session = store.session(Duration::from_secs(10)).await?;
    /// let mut leaders = store.observe("/election");
    /// assert!(leaders.recv().await?.is_none());
    ///
    /// let _term = session.campaign("/election", "node-1").await?;
    /// assert_eq!(leaders.recv().await?.unwrap().value, b"node-1");
    /// # Ok(()) }
    /// ```
    pub fn observe(&self, name: impl AsKey) -> Follow<Option<Entry>> {
        let leader = Leader::of(&self.namespace, &name);
        Follow::new(
            self.erased(),
            leader.map(|leader| Arc::new(leader) as Arc<dyn Subject>),
        )
    }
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
            return Err(mismatch());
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
