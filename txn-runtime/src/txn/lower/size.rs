//! Measures a request, for our limits and for explaining the server's.

use txn_core::error::{Error, ErrorKind, Outcome};

use super::budget::OpBudget;
use crate::wire::{CompareTarget, Request, RequestOp, ttl};

const USE_PACKED: &str = "; or call `packed()` on the transaction, which nests its ops to fit, but note \
                          that etcd before 3.4.42, 3.5.28 and 3.6.9 does not check permissions on nested ops";

/// Whether there is a put or a delete among `ops`, however deep.
pub(crate) fn writes(ops: &[RequestOp]) -> bool {
    ops.iter().any(|op| match op {
        RequestOp::Range(_) => false,
        RequestOp::Put(_) | RequestOp::DeleteRange(_) => true,
        RequestOp::Txn(nested) => writes(&nested.success) || writes(&nested.failure),
    })
}

/// What a request, or one arm of it, holds at all levels.
#[derive(Clone, Copy, Default)]
pub(crate) struct RequestSize {
    pub compares: usize,
    /// A nested transaction is one op, plus its own.
    pub ops: usize,
    /// Of keys and values.
    pub bytes: usize,
    pub budget: OpBudget,
    pub writes: bool,
    /// Whether a put has a `ttl`.
    pub has_ttl: bool,
}

impl RequestSize {
    pub(crate) fn of(request: &Request) -> RequestSize {
        let mut size = RequestSize::of_ops(&request.success);
        size.add_ops(&request.failure);
        size.compares += request.compare.len();
        for compare in &request.compare {
            let value = if let CompareTarget::Value(value) = &compare.target {
                value.len()
            } else {
                0
            };
            size.bytes += compare.key.len() + compare.range_end.len() + value;
        }
        let lengths = [
            request.compare.len(),
            request.success.len(),
            request.failure.len(),
        ];
        size.budget = OpBudget::of_level(lengths, size.budget);
        size
    }

    /// Its `budget` is that of the nested transactions alone.
    pub(crate) fn of_ops(ops: &[RequestOp]) -> RequestSize {
        let mut size = RequestSize::default();
        size.add_ops(ops);
        size
    }

    fn add_ops(&mut self, ops: &[RequestOp]) {
        self.ops += ops.len();
        for op in ops {
            let (bytes, writes) = match op {
                RequestOp::Range(range) => (range.key.len() + range.range_end.len(), false),
                RequestOp::Put(put) => {
                    self.has_ttl |= ttl::of(put).is_some();
                    (put.key.len() + put.value.len(), true)
                }
                RequestOp::DeleteRange(delete) => (delete.key.len() + delete.range_end.len(), true),
                RequestOp::Txn(nested) => {
                    let nested = RequestSize::of(nested);
                    self.compares += nested.compares;
                    self.ops += nested.ops;
                    self.has_ttl |= nested.has_ttl;

                    self.budget = self.budget.beside(nested.budget);
                    (nested.bytes, nested.writes)
                }
            };
            self.bytes += bytes;
            self.writes |= writes;
        }
    }

    /// Adds these counts, and the flag that sets the limit, to a server's refusal. With its witnesses,
    /// the request took `needed` of the op budget.
    pub(crate) fn explain(self, error: Error, needed: usize) -> Error {
        let RequestSize {
            compares,
            ops,
            bytes,
            budget,
            ..
        } = self;
        match (error.kind(), error.outcome()) {
            (ErrorKind::TooManyOps, _) => error.with_note(format_args!(
                "with {compares} compares and {ops} ops, this request needs etcd's --max-txn-ops (128 by default) to be at least {needed}{}{}",
                match needed.saturating_sub(budget.ops) {
                    0 => String::new(),
                    ours => format!(", of which {ours} keep a refused read from splitting the cluster"),
                },
                if (OpBudget { ops: needed, ..budget }).needs_packing() { USE_PACKED } else { "" },
            )),
            (ErrorKind::TooLarge, Outcome::NotExecuted) => error.with_note(format_args!(
                "this request has {bytes} bytes of keys and values in {compares} compares and {ops} ops, \
                 and the limit is etcd's --max-request-bytes (1.5 MiB by default)"
            )),
            _ => error,
        }
    }
}
