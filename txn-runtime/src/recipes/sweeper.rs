//! Removes the keys that a session's locks and claims have left behind.
//!
//! Such a *stray* key would block others for as long as the session lives. It has three causes: a
//! release that failed, a request that arrived after its release, and a restore from backup. A client
//! cannot always tell that the last two have happened. So once a session has let go of any key, one
//! task asks etcd from time to time which keys the lease has, and deletes those whose owners are gone.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use tokio::time::timeout;
use txn_core::error::Error;
use txn_core::keep_alive::KeepAlive;
use txn_core::retry::Backoff;
use txn_core::task::sync::Signal;

use super::lock::line::SHARED_SUFFIX;
use crate::context::Context;
use crate::txn;

/// How often etcd may refuse to remove a key before the session is ended instead.
const MAX_REFUSALS: usize = 3;

/// How many folders are remembered. A folder is a key up to its last `/`. Past this many, a
/// lock's key is recognised by its last segment alone.
const MAX_FOLDERS: usize = 1 << 16;

/// Knows which keys of one session are in use.
pub(super) struct Sweeper {
    context: Context,
    lease: i64,
    keep_alive: Weak<KeepAlive>,
    /// The pause between routine sweeps.
    longest_pause: Duration,
    names_given: AtomicU64,
    started: Once,
    ledger: Signal<Ledger>,
}

#[derive(Default)]
struct Ledger {
    /// Each key in use, and how many owners it has. Two claims may race for one key.
    in_use: HashMap<Vec<u8>, usize>,
    /// Hashes of the folders that such keys have ever been in, so that a key of the user's is not
    /// taken for one.
    folders: HashSet<u64>,
    /// Names whose keys have been deleted, and that a line may use again.
    free_names: Vec<String>,
    is_hurried: bool,
    /// Whether a release has failed since the last sweep that succeeded.
    has_failed_release: bool,
}

impl Sweeper {
    pub(super) fn new(
        context: Context,
        lease: i64,
        ttl: Duration,
        owner: &Arc<KeepAlive>,
    ) -> Sweeper {
        let timeouts = context.sender.timeouts.timeout.saturating_mul(2);
        Sweeper {
            context,
            lease,
            keep_alive: Arc::downgrade(owner),
            // A stray key blocks others for no longer than the key of a dead process does.
            longest_pause: timeouts.max(Duration::from_secs(1)).min(ttl),
            names_given: AtomicU64::new(0),
            started: Once::new(),
            ledger: Signal::default(),
        }
    }

    /// A name that no other acquisition has. A key is swept only if its last segment or its value
    /// is one.
    pub(super) fn next_name(&self) -> String {
        self.name(self.names_given.fetch_add(1, Relaxed))
    }

    fn name(&self, number: u64) -> String {
        format!("{:x}-{number:x}", self.lease)
    }

    /// A name that was [freed](Self::free_name). Its key may have come back since.
    pub(super) fn used_name(&self) -> Option<String> {
        self.ledger.lock().free_names.pop()
    }

    /// Offers a name for another acquisition. etcd keeps each deleted key until it is compacted, and
    /// walks them all whenever the line is read. So new names for all would slow a busy lock down.
    pub(super) fn free_name(&self, name: String) {
        self.ledger.lock().free_names.push(name);
    }

    /// Keeps sweeps away from `key` until [`let_go`](Self::let_go). It must be called before the key is put.
    pub(super) fn spare(&self, key: &[u8]) {
        let mut ledger = self.ledger.lock();
        *ledger.in_use.entry(key.to_vec()).or_default() += 1;
        let (folder, last) = split(key);
        if ledger.folders.len() < MAX_FOLDERS || !self.is_name(last) {
            ledger.folders.insert(folder);
        }
    }

    /// Notes that one owner of `key` has no more use for it.
    pub(super) fn let_go(self: &Arc<Self>, key: &[u8]) {
        {
            let in_use = &mut self.ledger.lock().in_use;
            match in_use.get_mut(key) {
                Some(owners @ 2..) => *owners -= 1,
                _ => drop(in_use.remove(key)),
            }
        }
        self.started.call_once(|| self.start());
    }

    /// Sweeps soon, because a request that puts a key may still be on its way.
    pub(super) fn hurry(&self) {
        self.ledger.update(|ledger| ledger.is_hurried = true);
    }

    /// Takes over a release that has failed.
    pub(super) fn note_failed_release(&self) {
        self.ledger.lock().has_failed_release = true;
        self.hurry();
    }

    fn start(self: &Arc<Self>) {
        let Some(keep_alive) = self.keep_alive.upgrade() else {
            return;
        };
        let (sweeper, liveness) = (Arc::clone(self), keep_alive.liveness().clone());
        keep_alive.runtime().spawn(async move {
            tokio::select! {
                biased;
                _ = liveness.lost() => {}
                () = sweeper.sweep_until_refused() => {
                    // Renewals need no permission, so they would keep the key for ever.
                    if let Some(keep_alive) = sweeper.keep_alive.upgrade() {
                        let _ = keep_alive.close().await;
                    }
                }
            }
        });
    }

    /// Sweeps for ever. It returns only if a release has failed, and etcd keeps refusing the sweep too.
    async fn sweep_until_refused(&self) {
        // Sweeps are `longest_pause` apart. A `hurry` starts a backoff, whose pauses grow back to that.
        let (mut backoff, mut refusals) = (None, 0);
        while refusals < MAX_REFUSALS {
            let pause = backoff.as_mut().map_or(Duration::MAX, Backoff::next_pause);
            let hurried = self
                .ledger
                .wait_for(|ledger| std::mem::take(&mut ledger.is_hurried).then_some(()));
            if timeout(pause.min(self.longest_pause), hurried)
                .await
                .is_ok()
            {
                backoff.insert(Backoff::LATE_ARRIVAL).pause().await;
            }

            let is_owed = std::mem::take(&mut self.ledger.lock().has_failed_release);
            let Err(error) = self.sweep().await else {
                refusals = 0;
                continue;
            };
            self.ledger.lock().has_failed_release |= is_owed;
            if error.is_transient() {
                backoff = Some(Backoff::LATE_ARRIVAL);
            } else if is_owed {
                refusals += 1;
            }
        }
    }

    async fn sweep(&self) -> Result<(), Error> {
        let call = self.context.call();
        let keys = call.retry(|| call.transport().lease_keys(self.lease));
        for key in keys.await?.unwrap_or_default() {
            if self.may_be_stray(&key) {
                self.remove_if_stray(&key).await?;
            }
        }
        Ok(())
    }

    /// Whether `text` is exactly a name that this session has given, or a reader's form of one.
    fn is_name(&self, text: &[u8]) -> bool {
        let name = text.strip_suffix(SHARED_SUFFIX.as_bytes()).unwrap_or(text);
        let number = str::from_utf8(name)
            .ok()
            .and_then(|name| u64::from_str_radix(name.rsplit_once('-')?.1, 16).ok());
        number.is_some_and(|number| {
            number < self.names_given.load(Relaxed) && self.name(number).as_bytes() == name
        })
    }

    fn may_be_stray(&self, key: &[u8]) -> bool {
        let (ledger, (folder, last)) = (self.ledger.lock(), split(key));
        let is_known = ledger.folders.contains(&folder)
            || ledger.folders.len() >= MAX_FOLDERS && self.is_name(last);
        is_known && !ledger.in_use.contains_key(key)
    }

    async fn remove_if_stray(&self, key: &[u8]) -> Result<(), Error> {
        let call = self.context.call().idempotent();
        let Some(entry) = call.read(txn! { get key }).await? else {
            return Ok(());
        };
        let has_our_name = self.is_name(split(key).1) || self.is_name(&entry.value);
        // The key may have got a new owner since it was listed. One that comes after the read will
        // change its `modrev`.
        if has_our_name && self.may_be_stray(key) {
            let remove = txn! { if key modrev == entry.mod_revision && key lease == self.lease => delete key };
            let _ = remove.commit(call).await?;
        }
        Ok(())
    }
}

/// The hash of a key's folder, and its last segment.
fn split(key: &[u8]) -> (u64, &[u8]) {
    let slash = key.iter().rposition(|byte| *byte == b'/');
    let (folder, last) = key.split_at(slash.map_or(0, |slash| slash + 1));
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(folder);
    (hash, last)
}
