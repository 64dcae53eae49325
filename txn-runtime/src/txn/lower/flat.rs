//! The short way for an `if` that is already one etcd test: compares joined by `&&`, and plain ops.
//!
//! Its lists move into the request as they are. The general way gives the same request. Everything
//! here works in place, because moving a plan costs more than lowering it.

use std::mem::{replace, take};

use txn_core::plan::{Body, If, List, Note, Relation};

use super::Lowered;
use super::normal::on_wire;
use super::size::RequestSize;
use crate::txn::Txn;
use crate::txn::compare::Term;
use crate::txn::output::{Exits, Fork, Layout, Root, Shape, Slot};
use crate::wire::{Compare, CompareTarget, Request, RequestOp};

/// The `if` that `txn` is, if it is valid and can go the short way.
#[inline]
pub(crate) fn conditional<R>(txn: &mut Txn<R>) -> Option<&mut If<RequestOp>> {
    if txn.serializable || txn.plan.is_packed {
        return None;
    }
    let Body::If(If {
        cond,
        then,
        otherwise,
    }) = txn.plan.body().ok()?
    else {
        return None;
    };
    let terms = match cond {
        Term::All(terms) => terms,
        term => std::slice::from_ref(term),
    };
    // A request with no ops needs a hidden one.
    let has_ops = !then.ops.is_empty() || !otherwise.ops.is_empty();
    if !has_ops || !terms.iter().all(is_one_compare) || then.nests() || otherwise.nests() {
        return None;
    }
    match txn.plan.valid_body()? {
        Body::If(conditional) => Some(conditional),
        Body::List(_) => None,
    }
}

/// etcd needs two tests for `value >=`.
#[inline]
fn is_one_compare(term: &Term) -> bool {
    matches!(term, Term::Compare(compare)
        if compare.relation != Relation::Ge || !matches!(compare.target, CompareTarget::Value(_)))
}

/// Takes the request out of a flat `if`, and says how to read its reply.
#[inline]
pub(crate) fn lower(conditional: &mut If<RequestOp>) -> Lowered {
    let fork = Fork {
        exits: Exits::default(),
        then: layout(&conditional.then),
        otherwise: layout(&conditional.otherwise),
    };
    let request = request(conditional);
    Lowered {
        size: RequestSize::of(&request),
        request,
        shape: Shape::new(Root::Fork(fork)),
    }
}

/// Takes the request out of a flat `if`.
#[inline]
pub(super) fn request(conditional: &mut If<RequestOp>) -> Request {
    Request {
        compare: match &mut conditional.cond {
            // The two types are of one size, so this reuses the allocation.
            Term::All(terms) => take(terms).into_iter().filter_map(compare).collect(),
            term => Vec::from_iter(compare(replace(term, Term::Const(true)))),
        },
        success: take(&mut conditional.then.ops),
        failure: take(&mut conditional.otherwise.ops),
    }
}

#[inline]
fn compare(term: Term) -> Option<Compare> {
    match term {
        Term::Compare(compare) => Some(on_wire(compare)),
        _ => None,
    }
}

#[inline]
fn layout(list: &List<RequestOp>) -> Layout {
    let slots = list.notes.iter().filter_map(|(at, note)| match note {
        Note::Reply => Some(Slot::Reply(*at)),
        Note::Listing(parts) => Some(Slot::Listing(parts.clone())),
        Note::Revision => Some(Slot::Revision),
        Note::Len(len) => Some(Slot::Len(*len)),
        Note::Tag(_) | Note::If(_) => None,
    });
    let mut layout = Layout {
        ops: list.ops.len(),
        slots: Vec::with_capacity(list.notes.len()),
    };
    layout.slots.extend(slots);
    layout
}
