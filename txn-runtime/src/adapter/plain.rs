//! Which transactions can be handed out as a plain `etcd_client::Txn`.

use crate::error::{Error, invalid};
use crate::output::{Exit, Fork, Root, Slot};
use crate::txn::Txn;
use crate::wire::Request;

/// The request, unless its raw `succeeded()` would mean something other than "the condition held".
pub fn request<R>(txn: Txn<R>) -> Result<Request, Error> {
    let lowered = txn.lower()?;
    if is_plain(&lowered.shape.root) {
        return Ok(lowered.request);
    }
    Err(invalid(
        "the raw reply's `succeeded()` would not tell whether this transaction's condition held; \
         use `commit`, or `into_request` and its decoder",
    ))
}

fn is_plain(root: &Root) -> bool {
    let layout = match root {
        Root::Fork(fork) => return is_plain_fork(fork),
        Root::List(layout) | Root::Hoisted(layout) => layout,
    };
    let first_condition = layout.slots.iter().find(|slot| matches!(slot, Slot::Fork(..) | Slot::Decided(_)));
    match (root, first_condition) {
        (_, None) | (Root::List(_), Some(Slot::Decided(true))) => true,
        (Root::Hoisted(_), Some(Slot::Fork(_, fork))) => is_plain_fork(fork),
        _ => false,
    }
}

fn is_plain_fork(fork: &Fork) -> bool {
    leads_only_to(&fork.route.success, true) && leads_only_to(&fork.route.failure, false)
}

fn leads_only_to(exit: &Exit, held: bool) -> bool {
    match exit {
        Exit::Arm(arm) => *arm == held,
        Exit::Nested(route) => leads_only_to(&route.success, held) && leads_only_to(&route.failure, held),
    }
}
