//! Rewrites a condition in etcd's terms: lists of compares with four operators.

use txn_core::plan::Relation;

use crate::txn::compare::{self, Term};
use crate::wire::{Compare, CompareResult, CompareTarget};

/// A condition that holds when all of `compares` hold and none of `unless` does.
///
/// `compares` is one test. Each of `unless` is a further test with its arms swapped, which has to
/// nest unless it is all that there is.
#[derive(Default)]
pub(crate) struct Conjunction {
    pub compares: Vec<Compare>,
    pub unless: Vec<Conjunction>,
}

impl Conjunction {
    /// `term`, which is neither a constant nor failed.
    pub(crate) fn of(term: Term) -> Conjunction {
        let mut conjunction = Conjunction::default();
        conjunction.add(term, true);
        conjunction
    }

    /// Demands that `term` comes out as `wanted`.
    fn add(&mut self, term: Term, wanted: bool) {
        match (term, wanted) {
            (Term::Compare(compare), _) => self.add_compare(compare, wanted),
            (Term::Not(inner), _) => self.add(*inner, !wanted),
            (Term::All(terms), true) | (Term::Any(terms), false) => {
                self.compares.reserve_exact(if self.compares.is_empty() {
                    terms.len()
                } else {
                    0
                });
                terms.into_iter().for_each(|term| self.add(term, wanted));
            }
            (Term::All(terms) | Term::Any(terms), _) => {
                let mut opposite = Conjunction::default();
                terms
                    .into_iter()
                    .for_each(|term| opposite.add(term, !wanted));
                self.unless.push(opposite);
            }
            (Term::Const(_) | Term::Failed(_), _) => {}
        }
    }

    fn add_compare(&mut self, compare: compare::Compare, wanted: bool) {
        let is_value = matches!(compare.target, CompareTarget::Value(_));
        if is_value && compare.relation == Relation::Ge {
            // No byte string comes just before another, so `>` cannot stand in for `>=`. Where it
            // must hold it becomes `exists && !(<)`, and where it must fail `!(>) && !(==)`. So
            // neither adds an `||`.
            let with = |relation| compare::Compare {
                relation,
                ..compare.clone()
            };
            if wanted {
                self.add_compare(
                    compare::Compare {
                        target: CompareTarget::Version(0),
                        ..with(Relation::Gt)
                    },
                    true,
                );
                self.add_compare(with(Relation::Lt), false);
            } else {
                self.add_compare(with(Relation::Gt), false);
                self.add_compare(with(Relation::Eq), false);
            }
        } else if wanted {
            self.compares.push(on_wire(compare));
        } else if is_value || !compare.range_end.is_empty() {
            // On a missing key or a mixed span, a compare and its opposite are both false.
            self.unless.push(Conjunction {
                compares: vec![on_wire(compare)],
                unless: Vec::new(),
            });
        } else {
            self.compares.push(on_wire(compare::Compare {
                relation: opposite(compare.relation),
                ..compare
            }));
        }
    }

    /// Roughly, how many ways there are for this to fail. Each needs its own copy of what follows.
    pub(crate) fn exits(&self) -> usize {
        usize::from(!self.compares.is_empty()) + self.unless.len()
    }
}

fn opposite(relation: Relation) -> Relation {
    match relation {
        Relation::Eq => Relation::Ne,
        Relation::Ne => Relation::Eq,
        Relation::Lt => Relation::Ge,
        Relation::Le => Relation::Gt,
        Relation::Gt => Relation::Le,
        Relation::Ge => Relation::Lt,
    }
}

/// Turns `<=` into `<` and `>=` into `>`, by moving the operand one step.
#[inline]
fn on_wire(compare: compare::Compare) -> Compare {
    let compare::Compare {
        relation,
        mut target,
        key,
        range_end,
        ..
    } = compare;
    let (mut result, step) = match relation {
        Relation::Eq => (CompareResult::Equal, 0),
        Relation::Ne => (CompareResult::NotEqual, 0),
        Relation::Lt => (CompareResult::Less, 0),
        Relation::Le => (CompareResult::Less, 1),
        Relation::Gt => (CompareResult::Greater, 0),
        Relation::Ge => (CompareResult::Greater, -1),
    };
    match &mut target {
        _ if step == 0 => {}
        CompareTarget::Value(value) => value.push(0),
        CompareTarget::Version(n)
        | CompareTarget::Create(n)
        | CompareTarget::Mod(n)
        | CompareTarget::Lease(n) => {
            match n.checked_add(step) {
                Some(moved) => *n = moved,
                // `<= i64::MAX` and `>= i64::MIN` always hold, as this does.
                None => (result, target) = (CompareResult::Greater, CompareTarget::Version(-1)),
            }
        }
    }
    Compare {
        result,
        target,
        key,
        range_end,
    }
}
