//! Hand-made compares and ops as a `Cond` and a `Txn`.
//!
//! A nested transaction becomes an `if` of the plan. So it gets the same limits, overlap check and
//! namespace as one that `txn!` made.

use txn_core::error::{Error, invalid};
use txn_core::key::range::KeyRange;
use txn_core::operands::empty_start;
use txn_core::plan::{MAX_WRITTEN_DEPTH, Note, Plan, Relation, Reply, Terms, too_deep};

use super::Txn;
use super::compare::{Compare, Term};
use super::cond::Cond;
use crate::wire::{self, CompareResult, PutRequest, RangeRequest, RequestOp, ResponseOp};

impl Cond {
    /// The condition that is this one compare. It is for code that already has a list of compares.
    ///
    /// An empty key makes the transaction that uses it [`Invalid`](crate::ErrorKind::Invalid).
    ///
    /// ```
    /// use txn_runtime::{Cond, txn, wire};
    ///
    /// let compares = vec![wire::Compare { key: "/k".into(), ..Default::default() }];
    /// let test = txn! { if for compare in compares { Cond::from_wire(compare) } };
    /// assert_eq!(test.to_string(), r#"if "/k" absent"#);
    /// ```
    pub fn from_wire(compare: wire::Compare) -> Cond {
        Cond(term(compare))
    }
}

impl Txn<ResponseOp> {
    /// The transaction that is this one op, and yields its reply. It is for code that already has a
    /// list of ops. The op may be a nested transaction.
    ///
    /// It is checked as any other transaction is, and so is [`Invalid`](crate::ErrorKind::Invalid) if
    /// it has an empty key or overlapping writes. So is a put that both keeps and sets its lease or
    /// its value, and a read with a negative `limit` or `revision`.
    ///
    /// A read's `serializable` works as [`Txn::serializable`] does, so `run` drops it.
    ///
    /// ```
    /// use txn_runtime::wire::{PutRequest, RequestOp, ResponseOp};
    /// use txn_runtime::{Txn, txn};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), txn_runtime::Error> {
    /// # let client = txn_runtime::testing::MemoryKv::new();
    /// let ops = vec![RequestOp::Put(PutRequest { key: "/k".into(), ..Default::default() })];
    /// let replies = txn! { for op in ops { run Txn::from_wire(op) } }.commit(&client).await?;
    /// assert!(matches!(replies[..], [ResponseOp::Put(_)]));
    /// # Ok(()) }
    /// ```
    pub fn from_wire(op: RequestOp) -> Self {
        let serializable = matches!(&op, RequestOp::Range(read) if read.serializable);
        let mut plan = Plan::list(0);
        add(&mut plan, op, 0);
        Txn {
            serializable,
            ..Txn::new(plan)
        }
    }
}

fn term(compare: wire::Compare) -> Term {
    let relation = match compare.result {
        CompareResult::Equal => Relation::Eq,
        CompareResult::NotEqual => Relation::Ne,
        CompareResult::Less => Relation::Lt,
        CompareResult::Greater => Relation::Gt,
    };
    match check_key(&compare.key, &compare.range_end) {
        Ok(()) => Term::Compare(Compare::new(
            compare.key,
            compare.range_end,
            relation,
            compare.target,
        )),
        Err(error) => Term::Failed(error),
    }
}

/// Adds `op`, which is inside `depth` nested transactions, to `list`.
fn add(list: &mut Plan<RequestOp>, mut op: RequestOp, depth: usize) {
    let checked = match &mut op {
        RequestOp::Txn(_) if depth == MAX_WRITTEN_DEPTH => Err(too_deep()),
        RequestOp::Txn(nested) => {
            return list.append(conditional(std::mem::take(nested), depth + 1));
        }
        RequestOp::Range(read) => {
            read.serializable = false;
            check_read(read)
        }
        RequestOp::Put(put) => check_put(put),
        RequestOp::DeleteRange(delete) => check_key(&delete.key, &delete.range_end),
    };
    list.push(checked.map(|()| op), Reply::Yielded);
}

fn conditional(request: wire::Request, depth: usize) -> Plan<RequestOp> {
    // As a constant, the condition would be decided here, and the arm would join the list around
    // it. The caller may have nested it to stay within the limit on ops.
    let cond = if request.compare.is_empty() {
        Term::All(Vec::new())
    } else {
        let mut terms = Terms::default();
        for compare in request.compare {
            terms.push(term(compare));
        }
        terms.all()
    };
    let arm = |ops: Vec<RequestOp>| {
        let mut list = Plan::list(0);
        list.note(Note::Len(ops.len()));
        for op in ops {
            add(&mut list, op, depth);
        }
        list
    };
    Plan::branch(cond, arm(request.success), arm(request.failure))
}

fn check_key(key: &[u8], range_end: &[u8]) -> Result<(), Error> {
    if key.is_empty() {
        return Err(empty_start(range_end));
    }
    Ok(())
}

fn check_read(read: &RangeRequest) -> Result<(), Error> {
    check_key(&read.key, &read.range_end)?;
    if read.limit < 0 || read.revision < 0 {
        return Err(invalid(format!(
            "the read of {} has a negative `limit` or `revision`; 0 leaves either unset",
            KeyRange::new(&read.key, &read.range_end)
        )));
    }
    Ok(())
}

/// etcd refuses both of these pairs. The first would also be taken for a put with a `ttl`.
fn check_put(put: &PutRequest) -> Result<(), Error> {
    check_key(&put.key, &[])?;
    let field = if put.ignore_lease && put.lease != 0 {
        "lease"
    } else if put.ignore_value && !put.value.is_empty() {
        "value"
    } else {
        return Ok(());
    };
    Err(invalid(format!(
        "the put of {} has both `ignore_{field}` and a `{field}`; keep one",
        KeyRange::new(&put.key, &[])
    )))
}
