//! Acknowledging a job with the commit of an STM attempt.

use std::sync::Arc;

use txn_core::error::{Error, Outcome};

use super::claim::Tenure;
use super::job::Job;
use super::progress::Verb;
use super::requests::Ending;
use crate::loops::stm::{Acknowledged, Tx};
use crate::txn::{Cond, Txn};

impl Tx {
    /// Acknowledges `job` with this attempt's commit, so that the attempt takes effect exactly once.
    /// The attempt may [`run`](Self::run) an enqueue of a new job with the same id.
    ///
    /// If the claim is gone, the call ends with [`Fenced`](crate::ErrorKind::Fenced), as
    /// [`Job::ack`] does. If the attempt does not commit, the job stays claimed.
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
    /// let job = queue.claim(&session).await?;
    /// store.stm(async |tx| {
    ///     let total: u32 = tx.get("/total").await?.unwrap_or(0);
    ///     tx.put("/total", total + job.value()?);
    ///     tx.ack(&job);
    ///     Ok::<_, Error>(())
    /// }).await?;
    /// assert_eq!(queue.len().await?, 0);
    /// # Ok(()) }
    /// ```
    pub fn ack<V>(&mut self, job: &Job<V>) {
        let tenure = Arc::clone(&job.claim.tenure);
        tenure.progress.note_intent(Verb::TxAck);
        self.acknowledge(tenure);
    }
}

impl Acknowledged for Tenure {
    fn held(&self) -> Cond {
        self.job.held()
    }

    fn remove_in(&self, writes: &mut Txn<()>) {
        self.job.free_id_in(writes);
        writes.plan.append(self.job.removal().plan);
    }

    fn begin(&self) -> Box<dyn FnOnce(Outcome) + Send> {
        let settling = self.progress.begin(Verb::TxAck);
        Box::new(|outcome| match outcome {
            Outcome::Executed => settling.settled(&Ending::Done),
            Outcome::NotExecuted => settling.did_nothing(),
            Outcome::Unknown => drop(settling),
        })
    }

    fn fenced(&self) -> Error {
        let settling = self.progress.begin(Verb::TxAck);
        settling.fenced(&self.job.entry.key)
    }
}
