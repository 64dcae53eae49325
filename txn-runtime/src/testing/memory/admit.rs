//! What etcd refuses before it looks at the store.

use txn_core::error::{Error, ErrorKind, invalid, not_executed};
use txn_core::plan::{Plan, Reply};

use crate::txn::compare::Term;
use crate::txn::lower::{DEFAULT_MAX_REQUEST_BYTES, DEFAULT_MAX_TXN_OPS, RequestSize};
use crate::wire::{Request, RequestOp, encoded_len};

/// How far past `--max-request-bytes` gRPC still accepts a request, which only a read can make use of.
const GRPC_ALLOWANCE: usize = 1 << 19;

pub(crate) fn check(request: &Request) -> Result<(), Error> {
    let size = RequestSize::of(request);
    let bytes = encoded_len::of(request);
    let too_large = || {
        Err(not_executed(
            ErrorKind::TooLarge,
            "etcdserver: request is too large",
        ))
    };
    if bytes > DEFAULT_MAX_REQUEST_BYTES + GRPC_ALLOWANCE {
        return too_large();
    }
    if size.budget.ops > DEFAULT_MAX_TXN_OPS {
        return Err(not_executed(
            ErrorKind::TooManyOps,
            "etcdserver: too many operations in txn request",
        ));
    }
    plan(request)?.validate()?;
    let through_raft = size.writes || size.budget.levels > 1;
    if through_raft && bytes > DEFAULT_MAX_REQUEST_BYTES {
        too_large()
    } else {
        Ok(())
    }
}

/// Checks each op, and gathers them for the overlap check. That also refuses the overlaps that
/// etcd wrongly lets through, which only a request made by hand can have.
fn plan(request: &Request) -> Result<Plan<RequestOp>, Error> {
    let no_key = || Err(invalid("etcdserver: key is not provided"));
    let arm = |ops: &[RequestOp]| {
        let mut arm = Plan::list(ops.len());
        for op in ops {
            match op {
                RequestOp::Txn(nested) => arm.append(plan(nested)?),
                RequestOp::Range(range) if range.key.is_empty() => return no_key(),
                RequestOp::DeleteRange(delete) if delete.key.is_empty() => return no_key(),
                RequestOp::Put(put) if put.key.is_empty() => return no_key(),
                RequestOp::Put(put) if put.ignore_value && !put.value.is_empty() => {
                    return Err(invalid("etcdserver: value is provided"));
                }
                RequestOp::Put(put) if put.ignore_lease && put.lease != 0 => {
                    return Err(invalid("etcdserver: lease is provided"));
                }
                _ => arm.push(Ok(op.clone()), Reply::Ignored),
            }
        }
        Ok(arm)
    };
    if request.compare.iter().any(|compare| compare.key.is_empty()) {
        return no_key();
    }
    Ok(Plan::branch(
        Term::Const(true),
        arm(&request.success)?,
        arm(&request.failure)?,
    ))
}
