//! One attempt's view of the store.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use txn_core::codec::{Decode, Encode};
use txn_core::error::{Error, SetOutcome};
use txn_core::key::range::{entries_under, is_under_any};
use txn_core::key::{AsKey, AsPrefix, EntryKey, Given, Holds, KeyFor, Unfiltered, given_prefix};
use txn_core::operands::pairs::{self, GetPrefix, Item, Pairs, PrefixFor};
use txn_core::task::sync::locked;
use txn_core::write_set::{Pending, WriteSet};

use super::additions::{Acknowledged, Additions};
use crate::loops::key_state::KeyState;
use crate::send::call::Call;
use crate::txn;
use crate::txn::build::{AsLease, OwnsNoSession};
use crate::txn::ids::Revision;
use crate::txn::output::Output;
use crate::txn::{Cond, Txn};
use crate::wire::namespace::Namespace;

/// One attempt of [`Store::stm`](crate::Store::stm). Reads see one snapshot plus the attempt's own
/// writes, which are held back until it commits.
///
/// Each key that an attempt reads or writes, also under a prefix, counts toward etcd's
/// `--max-txn-ops` when it commits. An attempt that neither writes nor calls
/// [`require`](Self::require) does not commit.
pub struct Tx {
    call: Call,
    /// Everything below goes by full keys.
    namespace: Namespace,
    snapshot: OnceLock<Revision>,
    /// The snapshot, if it was fixed before the first read.
    start: Option<Arc<Snapshot>>,
    /// The first read that failed, or key that was refused. The closure may have ignored it, but we do not.
    failure: OnceLock<Error>,
    reads: Mutex<Reads>,
    buffer: WriteSet,
    /// The leases of the keys that `put_leased` has put.
    leases: BTreeMap<Vec<u8>, i64>,
    /// The prefixes that are deleted. The buffer has only the writes that came after.
    cleared: BTreeSet<Vec<u8>>,
    fences: Vec<Cond>,
    additions: Additions,
}

/// What [`Tx::put_leased`] takes: an `i64`, a [`LeaseId`](crate::LeaseId), a reference to a
/// [`Session`](crate::Session), or an `Option` of one of these.
#[diagnostic::on_unimplemented(
    message = "`put_leased` cannot take `{Self}` as a lease; keep a session in a variable for as long as its keys should live, and pass `&session`",
    label = "expected an `i64`, a `LeaseId`, a `&Session`, or an `Option` of one"
)]
pub trait AsLeaseId: AsLease<Owns: OwnsNoSession> {}

impl<L: AsLease<Owns: OwnsNoSession>> AsLeaseId for L {}

/// A revision, and some keys as they are at it.
pub(crate) struct Snapshot {
    pub revision: Revision,
    pub known: BTreeMap<Vec<u8>, KeyState>,
}

/// What an attempt has read from its snapshot.
#[derive(Default)]
pub(crate) struct Reads {
    pub keys: BTreeMap<Vec<u8>, KeyState>,
    pub prefixes: BTreeSet<Vec<u8>>,
}

/// An attempt whose closure has returned.
pub(crate) struct Attempt {
    pub snapshot: Option<Revision>,
    pub failure: Option<Error>,
    pub reads: Reads,
    pub writes: BTreeMap<Vec<u8>, Pending>,
    pub(super) leases: BTreeMap<Vec<u8>, i64>,
    pub(super) cleared: BTreeSet<Vec<u8>>,
    pub fences: Vec<Cond>,
    pub(super) additions: Additions,
}

impl Tx {
    pub(super) fn new(call: Call, namespace: Namespace, start: Option<Arc<Snapshot>>) -> Tx {
        Tx {
            call,
            namespace,
            leases: BTreeMap::new(),
            cleared: BTreeSet::new(),
            snapshot: start
                .as_ref()
                .map_or_else(OnceLock::new, |start| start.revision.into()),
            start,
            failure: OnceLock::new(),
            reads: Mutex::default(),
            buffer: WriteSet::default(),
            fences: Vec::new(),
            additions: Additions::default(),
        }
    }

    pub(super) fn finish(self) -> Attempt {
        let reads = std::mem::take(&mut *locked(&self.reads));
        let (snapshot, failure) = (
            self.snapshot.into_inner(),
            self.failure.into_inner().or(self.buffer.failure),
        );
        Attempt {
            snapshot,
            failure,
            reads,
            writes: self.buffer.writes,
            leases: self.leases,
            cleared: self.cleared,
            fences: self.fences,
            additions: self.additions,
        }
    }

    /// The value of `key`.
    ///
    /// ```
    /// # use txn_runtime::{Error, Store, testing::MemoryKv, txn};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// store.stm(async |tx| {
    ///     let retries: Option<u32> = tx.get("/retries").await?;
    ///     assert_eq!(retries, None);
    ///     Ok::<_, Error>(())
    /// }).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// A value that is not a `V` is an error that you may handle. After any other, the attempt
    /// does not commit.
    pub async fn get<V: Encode + Decode>(&self, key: impl KeyFor<V>) -> Result<Option<V>, Error> {
        let key = self.accepted(self.namespace.full_key(&key))?;
        if let Some(write) = self.write_of(&key) {
            return self.buffer.read_back(&key, write);
        }
        if self.is_cleared(&key) {
            return Ok(None);
        }
        let known = locked(&self.reads).keys.get(&key).cloned();
        let seen = match known.or_else(|| self.start.as_ref()?.known.get(&key).cloned()) {
            Some(seen) => seen,
            None => {
                let read = |at: Option<Revision>| txn! { match at { Some(at) => { get key at at }, None => { get key } } };
                KeyState::of(self.read(read).await?)
            }
        };
        let value = seen.decode(&key);
        if let (Ok(_), Some(bytes)) = (&value, &seen.value) {
            self.buffer.note_read::<V>(&key, bytes.clone());
        }
        locked(&self.reads).keys.insert(key, seen);
        value
    }

    /// Every key that starts with `prefix`, in order, with its value. An insert, an update or a
    /// delete under it by anyone else restarts the attempt.
    ///
    /// It gives `(Vec<u8>, V)` pairs. For a listing of [`keys!`](crate::keys!), each key is the entry's
    /// struct, and the keys that are not are left out.
    ///
    /// ```
    /// # use txn_runtime::{Error, Store, testing::MemoryKv, txn};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// txn! { put "/load/a" = 2, put "/load/b" = 3 }.commit(&store).await?;
    /// store.stm(async |tx| {
    ///     let loads = tx.get_prefix::<u32>("/load/").await?;
    ///     tx.put("/total", loads.iter().map(|(_key, load)| load).sum::<u32>());
    ///     Ok::<_, Error>(())
    /// }).await?;
    /// # Ok(()) }
    /// ```
    pub fn get_prefix<V: Item>(
        &self,
        prefix: impl PrefixFor<V>,
    ) -> GetPrefix<V, impl Future<Output = Pairs<V>>, impl Sized> {
        pairs::get_prefix(prefix, |prefix| self.read_prefix::<V>(prefix))
    }

    async fn read_prefix<V: Item>(&self, prefix: impl AsPrefix) -> Pairs<V> {
        let (start, given_parts) = given_prefix(&prefix);
        let start = self.accepted(self.namespace.full_prefix(start))?;
        let listed =
            |key: &[u8]| V::Key::txn_listed(self.namespace.relative(key).to_vec(), &given_parts);
        let span = Given::subtree(&start);
        let read = |at: Option<Revision>| txn! { match at { Some(at) => { get prefix span at at }, None => { get prefix span } } };
        let page = self.read(read).await?;
        {
            let mut reads = locked(&self.reads);
            reads.keys.extend(
                page.iter()
                    .map(|entry| (entry.key.clone(), KeyState::of(Some(entry.clone())))),
            );
            reads.prefixes.insert(start.clone());
        }
        let mut found = BTreeMap::new();
        for entry in page
            .into_iter()
            .filter(|entry| self.write_of(&entry.key).is_none() && !self.is_cleared(&entry.key))
        {
            let Some(key) = listed(&entry.key) else {
                continue;
            };
            let value = entry.decode().map_err(Error::into_not_executed)?;
            self.buffer.note_read::<V::Value>(&entry.key, entry.value);
            found.insert(entry.key, (key, value));
        }
        let own = entries_under(&self.buffer.writes, &start);
        for (full_key, write) in own.chain(self.additions.puts_under(&start)) {
            let Some(key) = listed(full_key) else {
                continue;
            };
            let value = self.buffer.read_back(full_key, write)?;
            found.extend(value.map(|value| (full_key.clone(), (key, value))));
        }
        Ok(found.into_values().collect())
    }

    /// Puts `value` at commit. If it cannot be encoded, the call fails. Any
    /// [`KeyFor<V>`](crate::KeyFor) will do as the key.
    ///
    /// If this attempt has read the key, the put [keeps](Encode::merge) what the type that read it
    /// does not know. To replace the whole value, [`delete`](Self::delete) the key first.
    ///
    /// ```
    /// # use txn_runtime::{Error, Store, testing::MemoryKv, txn};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// store.stm(async |tx| {
    ///     let id = 7;
    ///     tx.put(txn_runtime::key!("/row/{id}"), "new");
    ///     assert_eq!(tx.get::<String>("/row/7").await?.as_deref(), Some("new"));
    ///     Ok::<_, Error>(())
    /// }).await?;
    /// # Ok(()) }
    /// ```
    pub fn put<V: Encode>(&mut self, key: impl AsKey + Holds<V>, value: V) {
        let Ok(key) = self.accepted(self.namespace.full_key(&key)) else {
            return;
        };
        self.delete_if_cleared(&key);
        self.buffer.put(&key, &value);
    }

    /// Like [`put`](Self::put), but the key gets `lease` instead of keeping the one that it has.
    ///
    /// ```
    /// # use txn_runtime::{Error, Store, testing::MemoryKv, txn};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// let session = store.session(std::time::Duration::from_secs(10)).await?;
    /// store.stm(async |tx| {
    ///     tx.put_leased("/owner", "me", &session);
    ///     Ok::<_, Error>(())
    /// }).await?;
    /// # Ok(()) }
    /// ```
    pub fn put_leased<V: Encode>(
        &mut self,
        key: impl AsKey + Holds<V>,
        value: V,
        lease: impl AsLeaseId,
    ) {
        let Ok(key) = self.accepted(self.namespace.full_key(&key)) else {
            return;
        };
        self.delete_if_cleared(&key);
        self.buffer.recreate(&key, &value);
        self.leases.insert(key, lease.number());
    }

    /// Deletes `key` at commit.
    ///
    /// ```
    /// # use txn_runtime::{Error, Store, testing::MemoryKv, txn};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// store.stm(async |tx| {
    ///     if let Some(draft) = tx.get::<String>("/draft").await? {
    ///         tx.put("/published", draft);
    ///         tx.delete("/draft");
    ///     }
    ///     Ok::<_, Error>(())
    /// }).await?;
    /// # Ok(()) }
    /// ```
    pub fn delete(&mut self, key: impl AsKey) {
        let Ok(key) = self.accepted(self.namespace.full_key(&key)) else {
            return;
        };
        self.leases.remove(&key);
        self.buffer.delete(&key);
    }

    /// Deletes every key that starts with `prefix` at commit, except those that this attempt puts
    /// afterwards. It reads nothing, so keys that others add meanwhile go too, with no restart.
    ///
    /// ```
    /// # use txn_runtime::{Error, Store, testing::MemoryKv, txn};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// store.stm(async |tx| {
    ///     tx.delete_prefix("/shards/");
    ///     tx.put("/shards/0", "worker-1");
    ///     Ok::<_, Error>(())
    /// }).await?;
    /// # Ok(()) }
    /// ```
    pub fn delete_prefix(&mut self, prefix: impl AsPrefix<Extent: Unfiltered>) {
        let Ok(start) = self.accepted(self.namespace.full_prefix(given_prefix(&prefix).0)) else {
            return;
        };
        self.buffer.writes.retain(|key, _| !key.starts_with(&start));
        self.leases.retain(|key, _| !key.starts_with(&start));
        self.cleared.insert(start);
    }

    /// Tells the buffer that `key` is under a deleted prefix, before its first put there.
    fn delete_if_cleared(&mut self, key: &[u8]) {
        if self.is_cleared(key) && !self.buffer.writes.contains_key(key) {
            self.buffer.delete(key);
        }
    }

    /// What this attempt has done to `key`, unless that was to delete a prefix of it.
    fn write_of(&self, key: &[u8]) -> Option<&Pending> {
        self.buffer
            .writes
            .get(key)
            .or_else(|| self.additions.write_of(key))
    }

    fn is_cleared(&self, key: &[u8]) -> bool {
        is_under_any(key, &self.cleared)
    }

    /// Passes on a full key. If it was refused, the attempt does not commit.
    fn accepted(&self, key: Result<Vec<u8>, Error>) -> Result<Vec<u8>, Error> {
        key.inspect_err(|error| drop(self.failure.set(error.clone())))
    }

    /// Adds `txn` to the commit: a job's [`enqueue`](crate::recipes::Queue::enqueue), or plain writes,
    /// such as a put with a `ttl`.
    ///
    /// Later reads see its puts and deletes. They mean what they do in `txn!`, so a put replaces the
    /// whole value, and to put a key that this attempt also writes in another way is
    /// [`Invalid`](crate::ErrorKind::Invalid).
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use txn_runtime::{testing::MemoryKv, *};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// # let queue = store.queue::<u32>("/resize");
    /// store.stm(async |tx| {
    ///     let image: u32 = tx.get("/next-image").await?.unwrap_or(0);
    ///     tx.put("/next-image", image + 1);
    ///     tx.run(queue.enqueue(&image));
    ///     tx.run(txn! { put "/uploading/{image}" = "" ttl Duration::from_secs(60) });
    ///     Ok::<_, Error>(())
    /// }).await?;
    /// assert_eq!(queue.len().await?, 1);
    /// # Ok(()) }
    /// ```
    pub fn run(&mut self, txn: Txn<()>) {
        if let Err(error) = self.additions.add(txn, &self.namespace) {
            self.failure.get_or_init(|| error);
        }
    }

    pub(crate) fn acknowledge(&mut self, job: Arc<dyn Acknowledged>) {
        self.additions.jobs.push(job);
    }

    /// Ends the call with [`Fenced`](crate::ErrorKind::Fenced) if `fence` does not hold at commit.
    ///
    /// ```
    /// # use txn_runtime::{Error, Store, testing::MemoryKv, txn};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Error> {
    /// # let store = Store::new(MemoryKv::new());
    /// let session = store.session(std::time::Duration::from_secs(10)).await?;
    /// let guard = session.lock("/lock").await?;
    /// store.stm(async |tx| {
    ///     tx.require(guard.held());
    ///     tx.put("/report", "done");
    ///     Ok::<_, Error>(())
    /// }).await?;
    /// # Ok(()) }
    /// ```
    pub fn require(&mut self, fence: impl Borrow<Cond>) {
        self.fences
            .push(fence.borrow().clone().fixed_in(&self.namespace));
    }

    /// Reads at the snapshot. Unless it is fixed, the first read to return fixes it.
    async fn read<R: Output>(&self, read: impl Fn(Option<Revision>) -> Txn<R>) -> Result<R, Error> {
        loop {
            let at = self.snapshot.get().copied();
            let result = self.call.read(txn! { run read(at), revision }).await;
            let (found, revision) =
                result.inspect_err(|error| drop(self.failure.set(error.clone())))?;
            if at.is_some() || *self.snapshot.get_or_init(|| revision) == revision {
                return Ok(found);
            }
        }
    }
}

impl fmt::Debug for Tx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tx")
            .field("snapshot", &self.snapshot.get())
            .finish_non_exhaustive()
    }
}
