//! What a request costs against etcd's `--max-txn-ops`.
//!
//! Each level of nesting costs the longest of its three lists. etcd adds these costs up along each
//! path, and refuses the request if any path costs more than the limit.

/// The default of `--max-txn-ops`.
pub(crate) const DEFAULT_MAX_TXN_OPS: usize = 128;

/// The default of `--max-request-bytes`.
pub(crate) const DEFAULT_MAX_REQUEST_BYTES: usize = 3 << 19;

/// Ops that are kept free for a marker (1), its guard against late copies (2) and a witness (1).
pub(super) const HEADROOM: usize = 4;

/// The cost of a transaction, or of the dearest among several. The default is that of none.
#[derive(Clone, Copy, Default)]
pub(crate) struct OpBudget {
    /// The least `--max-txn-ops` that accepts it.
    pub ops: usize,
    /// The part of `ops` that packing cannot lower: what it would be if each arm had one op.
    pub floor: usize,
    /// How many levels of transactions it has, its own among them.
    pub levels: usize,
}

impl OpBudget {
    /// Of a transaction whose lists have these lengths, and whose nested transactions cost `nested`.
    pub(crate) fn of_level([compare, success, failure]: [usize; 3], nested: OpBudget) -> OpBudget {
        OpBudget {
            ops: compare.max(success).max(failure) + nested.ops,
            floor: compare.max(1) + nested.floor,
            levels: nested.levels + 1,
        }
    }

    /// Whether this is past the default limit, and packing is likely to bring it within.
    pub(crate) fn needs_packing(self) -> bool {
        // Each level of pairs halves the length of an arm, and costs 2.
        let halvings = self
            .ops
            .div_ceil(self.floor.max(1))
            .next_power_of_two()
            .ilog2();
        self.ops > DEFAULT_MAX_TXN_OPS && self.floor + 2 * halvings as usize <= DEFAULT_MAX_TXN_OPS
    }

    /// Of two transactions side by side.
    pub(crate) fn beside(self, other: OpBudget) -> OpBudget {
        OpBudget {
            ops: self.ops.max(other.ops),
            floor: self.floor.max(other.floor),
            levels: self.levels.max(other.levels),
        }
    }
}
