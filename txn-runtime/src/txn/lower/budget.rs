//! What a request costs against etcd's `--max-txn-ops`.
//!
//! Each level of nesting costs the longest of its three lists. etcd adds these costs up along each
//! path, and refuses the request if any path costs more than the limit.

/// The default of `--max-txn-ops`.
pub(crate) const DEFAULT_MAX_TXN_OPS: usize = 128;

/// The cost of a transaction, or of the dearest among several. The default is that of none.
#[derive(Clone, Copy, Default)]
pub(crate) struct OpBudget {
    /// The least `--max-txn-ops` that accepts it.
    pub ops: usize,
    /// How many levels of transactions it has, its own among them.
    pub levels: usize,
}

impl OpBudget {
    /// Of a transaction whose lists have these lengths, and whose nested transactions cost `nested`.
    pub(crate) fn of_level([compare, success, failure]: [usize; 3], nested: OpBudget) -> OpBudget {
        OpBudget {
            ops: compare.max(success).max(failure) + nested.ops,
            levels: nested.levels + 1,
        }
    }

    /// Of two transactions side by side.
    pub(crate) fn beside(self, other: OpBudget) -> OpBudget {
        OpBudget {
            ops: self.ops.max(other.ops),
            levels: self.levels.max(other.levels),
        }
    }
}
