//! Nests long lists, so that a request fits etcd's default limit on ops.
//!
//! A *group* is a nested transaction with no compares that holds a run of neighbouring ops. Ops keep
//! their order, and all compares see the store as it was before the request, so grouping changes no
//! result. A list of 1,000 ops costs 1,000; as 32 groups of 32 it costs 64. See [`super::budget`].
//!
//! 1. From the innermost transaction outwards, each gets the groups that make it cheapest.
//! 2. If that is not enough, it is planned again with groups of groups, and so on.
//! 3. The ops are moved as the plan says. The same plan undoes the groups in the reply.

use super::budget::{DEFAULT_MAX_TXN_OPS, HEADROOM};
use super::size::writes;
use crate::txn::output::{Packed, Packing};
use crate::wire::{Request, RequestOp};

/// The most levels of groups in one list. Three hold the longest list that a request can have. The
/// others help where compares have taken most of the budget.
const MAX_LEVELS: usize = 6;

/// Packs `request`. If nothing makes it fit, it is made as cheap as it can be.
pub(super) fn pack(request: &mut Request) -> Packing {
    let (mut packing, mut cost) = plan(request, 1, Place::Top);

    for levels in 2..=MAX_LEVELS {
        if cost + HEADROOM <= DEFAULT_MAX_TXN_OPS {
            break;
        }
        let deeper = plan(request, levels, Place::Top);
        if deeper.1 < cost {
            (packing, cost) = deeper;
        }
    }
    regroup(request, &packing);
    packing
}

/// Where a transaction is in the request.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Top,
    Nested,
}

/// What grouping needs to know of an op, or of a group.
#[derive(Clone, Copy)]
struct Weight {
    /// What it adds to the cost of its list. That is 0 unless it is a transaction.
    cost: usize,
    /// Whether it must stay out of every group.
    stays_flat: bool,
    /// Whether it is a read that may need a compare as its witness. In a group it needs none.
    needs_witness: bool,
}

/// The groups of one list.
struct Grouping {
    /// For each level, innermost first: how many neighbours go into each group. 1 is no group.
    runs: Vec<Vec<usize>>,
    /// The list that results.
    weights: Vec<Weight>,
}

/// The cheapest packing of `request` that has at most `levels` of groups in a list, and its cost.
fn plan(request: &Request, levels: usize, place: Place) -> (Packing, usize) {
    let has_witnesses =
        place == Place::Top && (writes(&request.success) || writes(&request.failure));
    let (success, success_weights) = weigh(&request.success, levels, place, has_witnesses);
    let (failure, failure_weights) = weigh(&request.failure, levels, place, has_witnesses);
    let compares = request.compare.len();
    let with_room = |room| {
        let arms = [&success_weights, &failure_weights];
        let mut grouped = arms.map(|arm| Grouping::of(arm, room, levels));
        let all_compares =
            compares + witnesses(&grouped[0].weights) + witnesses(&grouped[1].weights);
        let width = grouped
            .iter()
            .map(|arm| arm.weights.len())
            .fold(all_compares, usize::max);
        // An arm that is no longer than its neighbours gains nothing from groups.
        for (grouping, arm) in grouped.iter_mut().zip(arms) {
            if arm.len() <= width && witnesses(arm) == witnesses(&grouping.weights) {
                *grouping = Grouping::of(arm, 0, 0);
            }
        }
        let nested = grouped
            .iter()
            .map(|arm| dearest(&arm.weights))
            .fold(0, usize::max);
        (width + nested, grouped)
    };
    let (mut cost, mut best) = with_room(0);
    let mut room = 2;
    while compares.max(1) + room < cost && room < DEFAULT_MAX_TXN_OPS {
        let candidate = with_room(room);
        if candidate.0 < cost {
            (cost, best) = candidate;
        }
        room += 1;
    }
    let packing = Packing {
        success: best[0].apply(success),
        failure: best[1].apply(failure),
    };
    (packing, cost)
}

/// Plans the transactions that are nested in `ops`, and gives each op's weight.
fn weigh(
    ops: &[RequestOp],
    levels: usize,
    place: Place,
    has_witnesses: bool,
) -> (Vec<Packed>, Vec<Weight>) {
    let flat_put = largest_put(ops).filter(|_| place == Place::Top);
    let one = |(index, op): (usize, &RequestOp)| {
        let (packed, cost) = match op {
            RequestOp::Txn(nested) => {
                let (packing, cost) = plan(nested, levels, Place::Nested);
                (Packed::Nested(packing), cost)
            }
            _ => (Packed::Plain, 0),
        };
        let weight = Weight {
            cost,
            stays_flat: flat_put == Some(index),
            needs_witness: has_witnesses && matches!(op, RequestOp::Range(_)),
        };
        (packed, weight)
    };
    ops.iter().enumerate().map(one).unzip()
}

/// Old servers check their quota only if a put is at the top level, and only for that put's bytes.
fn largest_put(ops: &[RequestOp]) -> Option<usize> {
    let sizes = ops.iter().enumerate().filter_map(|(index, op)| match op {
        RequestOp::Put(put) => Some((put.key.len() + put.value.len(), index)),
        _ => None,
    });
    sizes.max().map(|(_, index)| index)
}

fn witnesses(weights: &[Weight]) -> usize {
    weights.iter().filter(|weight| weight.needs_witness).count()
}

fn dearest(weights: &[Weight]) -> usize {
    weights.iter().map(|weight| weight.cost).fold(0, usize::max)
}

impl Grouping {
    /// Groups that cost at most `room`. Each of the `levels` gets an equal share of that.
    fn of(weights: &[Weight], room: usize, levels: usize) -> Grouping {
        let mut grouping = Grouping {
            runs: Vec::new(),
            weights: weights.to_vec(),
        };
        for level in 1..=levels {
            grouping.add_level(room * level / levels);
        }
        grouping
    }

    /// Makes each group as long as it can be without costing more than `room`.
    fn add_level(&mut self, room: usize) {
        let (mut runs, mut weights) = (Vec::new(), Vec::new());
        let mut rest = &self.weights[..];
        while let [first, others @ ..] = rest {
            let (mut len, mut nested) = (1, first.cost);
            for next in others {
                if first.stays_flat || next.stays_flat || len + 1 + nested.max(next.cost) > room {
                    break;
                }
                (len, nested) = (len + 1, nested.max(next.cost));
            }
            let group = Weight {
                cost: len + nested,
                stays_flat: false,
                needs_witness: false,
            };
            runs.push(len);
            weights.push(if len == 1 { *first } else { group });
            rest = &rest[len..];
        }
        self.runs.push(runs);
        self.weights = weights;
    }

    fn apply(&self, mut list: Vec<Packed>) -> Vec<Packed> {
        for runs in &self.runs {
            let mut members = list.into_iter();
            let group = |&len: &usize| match len {
                1 => members.next(),
                _ => Some(Packed::Group(members.by_ref().take(len).collect())),
            };
            list = runs.iter().filter_map(group).collect();
        }
        list
    }
}

/// Moves the ops of `request` into the groups that `packing` has for them.
fn regroup(request: &mut Request, packing: &Packing) {
    for (arm, packed) in [
        (&mut request.success, &packing.success),
        (&mut request.failure, &packing.failure),
    ] {
        *arm = fill(packed, &mut std::mem::take(arm).into_iter());
    }
}

fn fill(list: &[Packed], ops: &mut std::vec::IntoIter<RequestOp>) -> Vec<RequestOp> {
    let one = |packed: &Packed| match packed {
        Packed::Plain => ops.next(),
        Packed::Nested(packing) => {
            let mut op = ops.next();
            if let Some(RequestOp::Txn(nested)) = &mut op {
                regroup(nested, packing);
            }
            op
        }
        Packed::Group(members) => Some(RequestOp::Txn(Request {
            success: fill(members, ops),
            ..Request::default()
        })),
    };
    list.iter().filter_map(one).collect()
}
