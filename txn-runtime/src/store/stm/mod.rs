//! Serializable transactions that span several round trips.

mod tx;

use std::collections::BTreeSet;

use tx::Attempt;
pub use tx::Tx;

use super::call::{Call, Commit};
use crate::error::{Error, ErrorKind, refused};
use crate::loops::{Lanes, Pending, Turns};
use crate::trace::Span;
use crate::{cond, txn};

/// Runs `body` until an attempt commits.
pub async fn run<T, E: From<Error>>(
    call: Call,
    lanes: &Lanes<()>,
    body: impl AsyncFnOnce(&mut Tx) -> Result<T, E> + Clone,
) -> Result<T, E> {
    let span = Span::stm();
    let mut attempts = call.attempts();
    let (call, counted, recorded) = (&call, &mut attempts, &span);
    let run = async move {
        let mut turns = Turns::new(lanes);
        let mut conflicted = false;
        loop {
            counted.begin().await?;
            let mut tx = Tx::new(call.clone());
            let answer = body.clone()(&mut tx).await;
            let attempt = tx.finish();
            recorded.count("reads", attempt.reads.keys.len());
            recorded.count("writes", attempt.writes.len());
            match &attempt.failure {
                Some(error) if matches!(error.kind(), ErrorKind::Compacted | ErrorKind::FutureRevision) => {
                    continue;
                }
                Some(error) if answer.is_ok() => return Err(error.clone()),
                _ => {}
            }
            // A snapshot taken during the call is a sound basis for an error, or for a read.
            if answer.is_err() || attempt.writes.is_empty() && attempt.fences.is_empty() {
                return Ok(answer);
            }
            // The keys are known only now. A call that was ahead has most likely changed them.
            let waited = turns.cover(attempt.contested(conflicted), counted).await?;
            if waited && counted.made() == 1 && attempt.snapshot.is_some() {
                continue;
            }
            if attempt.commit(call).await? {
                return Ok(answer);
            }
            conflicted = true;
            turns.cover(attempt.contested(conflicted), counted).await?;
        }
    };
    let result = span.around(run).await;
    span.end(&attempts, &result);
    result?
}

impl Attempt {
    /// The keys to queue for. Calls that only share reads run side by side until one is refused.
    fn contested(&self, conflicted: bool) -> BTreeSet<Vec<u8>> {
        let reads = self.reads.keys.keys().chain(&self.reads.prefixes).filter(|_| conflicted);
        self.writes.keys().chain(reads).cloned().collect()
    }

    /// Whether the attempt went through.
    async fn commit(&self, call: &Call) -> Result<bool, Error> {
        let unread = self.unread_puts(call).await?;
        let exists = |key: &Vec<u8>| match self.reads.keys.get(key) {
            Some(entry) => entry.is_some(),
            None => unread.binary_search(&(key, true)).is_ok(),
        };
        let fences = cond! { for fence in &self.fences { fence } };
        // The compare of a prefix notices inserts and updates, and those of its keys notice deletes.
        let guard = cond! {
            for (key, seen) in &self.reads.keys { key unchanged since seen }
                && when let Some(snapshot) = self.snapshot {
                    for start in &self.reads.prefixes { prefix start modrev <= snapshot }
                }
                && for (key, found) in &unread { match found { true => { key exists }, false => { key absent } } }
                && fences
        };
        let writes = txn! {
            for (key, write) in &self.writes {
                match write {
                    Pending::Put(value) if exists(key) => { put key = value keep lease }
                    Pending::Put(value) | Pending::Recreate(value) => { put key = value }
                    Pending::Delete => { delete key }
                }
            }
        };
        let went_through = if self.writes.is_empty() {
            call.read(txn! { if guard }).await?.succeeded()
        } else {
            matches!(call.commit(guard, writes, txn! { () }).await?, Commit::Applied(_))
        };
        if !went_through && !self.fences.is_empty() && !call.read(txn! { if fences }).await?.succeeded() {
            return Err(refused(
                ErrorKind::Fenced,
                format!("the required condition `{fences}` does not hold"),
            ));
        }
        Ok(went_through)
    }

    /// The keys that are put but were not read, in order, and whether each exists. `keep lease`
    /// fails on a missing key, so we have to know.
    async fn unread_puts(&self, call: &Call) -> Result<Vec<(&Vec<u8>, bool)>, Error> {
        let is_unread = |(key, write): &(&Vec<u8>, &Pending)| {
            matches!(write, Pending::Put(_)) && !self.reads.keys.contains_key(*key)
        };
        let keys: Vec<&Vec<u8>> = self.writes.iter().filter(is_unread).map(|(key, _)| key).collect();
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let counts = call.read(txn! { for key in &keys { count key } }).await?;
        Ok(keys.into_iter().zip(counts).map(|(key, count)| (key, count > 0)).collect())
    }
}
