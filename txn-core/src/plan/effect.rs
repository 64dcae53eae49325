//! Ties further writes to a transaction, so that they happen only if it takes effect.

use super::body::{Body, If, List, Note, Plan, PlanOp};
use super::size::WrittenSize;

impl<O: PlanOp> Plan<O> {
    /// Adds `writes`, which yield nothing, wherever this plan takes effect.
    ///
    /// A lone `if` takes effect in each arm that has a condition, and in a final `else` that writes.
    /// Any other plan always does.
    ///
    /// Also returns how many conditions must fail in a row for `writes` not to run, if that can happen.
    pub fn with_writes_on_effect(self, mut writes: Self) -> (Self, Option<usize>) {
        let mut plan = self.finish();
        let Ok(Body::If(first)) = &mut plan.body else {
            writes.append(plan);
            return (writes, None);
        };
        let (writes, size) = match writes.into_list() {
            Ok(list) => list,
            Err(error) => return (Plan::failed(error), None),
        };
        let (conditions, else_writes) = first.add_to_chain(&writes);
        plan.size = plan.size.beside(WrittenSize {
            items: size.items * (conditions + usize::from(else_writes)),
            depth: size.depth + conditions,
        });
        if let Err(error) = plan.size.check() {
            plan.fail(error);
        }
        (plan, (!else_writes).then_some(conditions))
    }
}

impl<O: PlanOp> If<O> {
    /// Returns how many conditions the chain of `else if`s has, and whether its final `else` writes.
    fn add_to_chain(&mut self, writes: &List<O>) -> (usize, bool) {
        self.then.append(writes.clone());
        let List { ops, notes } = &mut self.otherwise;
        if let ([], [(_, Note::If(next))]) = (&ops[..], &mut notes[..]) {
            let (conditions, else_writes) = next.add_to_chain(writes);
            return (conditions + 1, else_writes);
        }
        let else_writes = self.otherwise.first_write().is_some();
        if else_writes {
            self.otherwise.append(writes.clone());
        }
        (1, else_writes)
    }
}
