//! Which transactions can be handed out as a plain `etcd_client::Txn`.

use txn_core::error::{Error, invalid};
use txn_core::plan::{Body, If, Item, PlanOp, Relation};

use super::lower;
use super::witness::add_witnesses_in_place;
use crate::kv::Route;
use crate::txn::Txn;
use crate::txn::compare::{Compare, Term};
use crate::txn::output::{Exit, Fork, Root, Slot};
use crate::wire::{CompareTarget, Request, RequestOp};

/// The request, unless its raw `succeeded()` would mean something other than "the condition held".
pub(crate) fn request<R>(txn: Txn<R>) -> Result<Request, Error> {
    let txn = txn.routed(Route::PLAIN)?;
    let options = txn.options(Route::PLAIN);
    let mut body = txn.plan.validate()?;
    // In `flag && key absent`, a false flag must fail the condition rather than the conversion. The
    // key is one of the transaction's own, because the user may have no right to read any other.
    if let Body::If(
        conditional @ If {
            cond: Term::Const(false),
            ..
        },
    ) = &mut body
        && let Some(key) = first_key(conditional).map(<[u8]>::to_vec)
    {
        let never = Compare::new(key, Vec::new(), Relation::Lt, CompareTarget::Version(0));
        conditional.cond = Term::Compare(never);
    }
    let mut lowered = lower(body, options)?.for_any_sender(add_witnesses_in_place)?;
    // etcd-client lets each arm be set once, so the hidden op of a bare `if` would leave no room for
    // the caller's own `and_then`.
    let Request {
        compare,
        success,
        failure,
    } = &mut lowered.request;
    if lowered.shape.additions.success
        && success.len() == 1
        && failure.is_empty()
        && !compare.is_empty()
    {
        success.clear();
    }
    if is_plain(&lowered.shape.root) {
        return Ok(lowered.request);
    }
    Err(invalid(
        "the raw reply's `succeeded()` would not tell whether this transaction's condition held; \
         use `commit`, or `into_request` and its decoder",
    ))
}

fn first_key(conditional: &If<RequestOp>) -> Option<&[u8]> {
    conditional
        .then
        .items()
        .chain(conditional.otherwise.items())
        .find_map(|item| match item {
            Item::Op(RequestOp::Range(read), _) => Some(&read.key[..]),
            Item::Op(op, _) => op.write().map(|write| write.keys.key),
            Item::If(nested) => first_key(nested),
            Item::Revision => None,
        })
}

fn is_plain(root: &Root) -> bool {
    let layout = match root {
        Root::Fork(fork) => return is_plain_fork(fork),
        Root::List(layout) | Root::Hoisted(layout) => layout,
    };
    let first_condition = layout
        .slots
        .iter()
        .find(|slot| matches!(slot, Slot::Fork(..) | Slot::Decided(_)));
    match (root, first_condition) {
        (_, None) | (Root::List(_), Some(Slot::Decided(true))) => true,
        (Root::Hoisted(_), Some(Slot::Fork(_, fork))) => is_plain_fork(fork),
        _ => false,
    }
}

fn is_plain_fork(fork: &Fork) -> bool {
    leads_only_to(&fork.exits.success, true) && leads_only_to(&fork.exits.failure, false)
}

fn leads_only_to(exit: &Exit, held: bool) -> bool {
    match exit {
        Exit::Arm(arm) => *arm == held,
        Exit::Nested(route) => {
            leads_only_to(&route.success, held) && leads_only_to(&route.failure, held)
        }
    }
}
