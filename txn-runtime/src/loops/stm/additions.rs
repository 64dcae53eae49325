//! What an attempt adds to its commit besides its own puts and deletes: transactions, and jobs to
//! acknowledge.

use std::collections::BTreeMap;
use std::sync::Arc;

use txn_core::error::{Error, Outcome};
use txn_core::key::range::{Keys, entries_under};
use txn_core::plan::Plan;
use txn_core::write_set::Pending;

use crate::txn::{Cond, Txn};
use crate::wire::RequestOp;
use crate::wire::namespace::Namespace;

/// A claimed job, as far as a commit that acknowledges it must know it.
pub(crate) trait Acknowledged: Send + Sync {
    fn held(&self) -> Cond;

    /// Adds the job's removal to `writes`, which may then give its id to a new job.
    fn remove_in(&self, writes: &mut Txn<()>);

    /// Notes that a commit is being sent. The closure takes whether that acknowledged the job.
    fn begin(&self) -> Box<dyn FnOnce(Outcome) + Send>;

    /// Notes that the claim was found gone, and gives the error for that.
    fn fenced(&self) -> Error;
}

#[derive(Default)]
pub(crate) struct Additions {
    /// On full keys.
    txns: Vec<Txn<()>>,
    /// What those put and delete, for the attempt's reads.
    puts: BTreeMap<Vec<u8>, Pending>,
    deletes: Vec<Keys>,
    pub(super) jobs: Vec<Arc<dyn Acknowledged>>,
}

impl Additions {
    pub(super) fn is_empty(&self) -> bool {
        self.txns.is_empty() && self.jobs.is_empty()
    }

    /// A `Txn<()>` has no `if` but those of its enqueues, so each of the user's ops in it will run.
    pub(super) fn add(&mut self, txn: Txn<()>, namespace: &Namespace) -> Result<(), Error> {
        let mut txn = txn.in_namespace(namespace)?;
        txn.plan.walk(&mut |_| {}, &mut |op, tag| match (op, tag) {
            (RequestOp::Put(put), None) if !put.ignore_value => {
                let value = Pending::Put(put.value.clone());
                self.puts.insert(put.key.clone(), value);
            }
            (RequestOp::DeleteRange(delete), None) => {
                self.deletes.push(Keys::new(&delete.key, &delete.range_end));
            }
            _ => {}
        });
        self.txns.push(txn);
        Ok(())
    }

    /// What the transactions do to the value of `key`.
    pub(super) fn write_of(&self, key: &[u8]) -> Option<&Pending> {
        let is_deleted = || self.deletes.iter().any(|keys| keys.range().contains(key));
        let put = self.puts.get(key);
        put.or_else(|| is_deleted().then_some(&Pending::Delete))
    }

    pub(super) fn puts_under<'a>(
        &'a self,
        prefix: &'a [u8],
    ) -> impl Iterator<Item = (&'a Vec<u8>, &'a Pending)> {
        entries_under(&self.puts, prefix)
    }

    /// All the writes that the commit gains.
    pub(super) fn writes(&self) -> Txn<()> {
        let mut plan = Plan::list(0);
        for txn in &self.txns {
            plan.append(txn.plan.clone());
        }
        let mut writes = Txn::new(plan);
        for job in &self.jobs {
            job.remove_in(&mut writes);
        }
        writes
    }
}
