//! Whether a plan writes, and whether it did.

use std::slice::Iter;

use redis::Value;
use txn_core::plan::{Body, If, Item, List, PlanOp, Reply};

use crate::op::Op;

/// Whether a request writes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Writes {
    Never,
    /// Its answer tells.
    Maybe,
    Always,
}

pub(crate) fn writes(body: &Body<Op>) -> Writes {
    match body {
        Body::List(list) => list_writes(list),
        Body::If(conditional) => if_writes(conditional),
    }
}

fn list_writes(list: &List<Op>) -> Writes {
    let item_writes = |item: Item<'_, Op>| match item {
        Item::Op(op, _) if op.write().is_some() => Writes::Always,
        Item::If(conditional) => if_writes(conditional),
        _ => Writes::Never,
    };
    list.items().map(item_writes).max().unwrap_or(Writes::Never)
}

fn if_writes(conditional: &If<Op>) -> Writes {
    let (then, otherwise) = (
        list_writes(&conditional.then),
        list_writes(&conditional.otherwise),
    );
    if then == otherwise {
        then
    } else {
        Writes::Maybe
    }
}

/// Whether the arms that ran have a write. `parts` is the reply.
pub(crate) fn wrote(body: &Body<Op>, parts: &[Value]) -> bool {
    match body {
        Body::List(list) => list_wrote(list, &mut parts.iter()),
        Body::If(conditional) => if_wrote(conditional, &mut parts.iter()),
    }
}

fn list_wrote(list: &List<Op>, parts: &mut Iter<'_, Value>) -> bool {
    list.items().any(|item| match item {
        Item::Op(op, reply) => {
            if reply == Reply::Yielded {
                parts.next();
            }
            op.write().is_some()
        }
        Item::If(conditional) => if_wrote(conditional, parts),
        Item::Revision => false,
    })
}

fn if_wrote(conditional: &If<Op>, parts: &mut Iter<'_, Value>) -> bool {
    match parts.next() {
        Some(Value::Int(0)) => list_wrote(&conditional.otherwise, parts),
        _ => list_wrote(&conditional.then, parts),
    }
}
