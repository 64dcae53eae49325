//! Outputs that have no type.

use crate::errors::Errors;
use crate::syntax::{Body, Local, Op, OpKind};

/// How many values a tuple in an output may hold.
const MAX_YIELDS: usize = 16;

/// Refuses a list that yields more values than a tuple holds.
pub(super) fn too_many(ops: &[Op], errors: &Errors) {
    if ops.len() > MAX_YIELDS
        && let Some(extra) = ops.iter().filter(|op| op.yields()).nth(MAX_YIELDS)
    {
        let message = format!(
            "a list yields at most {MAX_YIELDS} values; group some of the ops in `{{ }}`, or use `for`"
        );
        errors.report(extra.head, message);
    }
}

/// Refuses a `match` of which one arm yields a value and another yields nothing.
pub(super) fn uneven_arms(op: &Op, errors: &Errors) {
    if let OpKind::Local(Local::Match { arms, .. }) = &op.kind
        && arms.iter().any(|(_, body)| !body.yields())
        && arms.iter().any(|(_, body)| is_never_unit(body))
    {
        let message = "one arm of this `match` yields a value and another yields nothing, so they have no common type\n\
                       to get an `Option`, write `when flag { … } else { … }`, or `when let pattern = value { … } else { … }`";
        errors.report(op.head, message);
    }
}

/// Whether the source proves that `body` yields something other than `()`. Of a `run` it cannot.
fn is_never_unit(body: &Body) -> bool {
    let Body::Ops(ops) = body else { return true };
    let mut yielding = ops.iter().filter(|op| op.yields());
    match (yielding.next().map(|op| &op.kind), yielding.next()) {
        (None, _) | (Some(OpKind::Run(_)), None) => false,
        (Some(OpKind::Block(inner)), None) => is_never_unit(inner),
        (Some(OpKind::Local(local)), None) if local.yields_as_its_arms() => {
            local.bodies().into_iter().any(is_never_unit)
        }
        _ => true,
    }
}
