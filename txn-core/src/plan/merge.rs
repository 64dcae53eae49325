//! Joins conditionals so that all go through or none does, and adds a guard to one.

use super::body::{Body, If, List, Note, Notes, Plan, PlanOp};
use super::size::WrittenSize;
use super::term::{Term, Terms, all};
use crate::error::{Error, invalid};

/// How a merged transaction yields the outputs of its parts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Merged {
    /// The reader knows how many there are.
    Uncounted,
    /// Each arm starts by noting their number, as a `for` does.
    Counted,
}

impl<O: PlanOp> Plan<O> {
    /// One `if` whose condition and arms are those of all the `parts`.
    pub fn merge(parts: impl IntoIterator<Item = Self>, output: Merged) -> Self {
        merged(parts.into_iter(), output).unwrap_or_else(Plan::failed)
    }

    /// The same `if`, with `&& guard` after its condition.
    pub fn guarded_by(self, guard: Term<O::Compare>) -> Self {
        guarded(self, guard).unwrap_or_else(Plan::failed)
    }
}

/// Why a condition is being joined to another, which a refusal explains.
#[derive(Clone, Copy)]
enum Purpose {
    Merge,
    Guard,
}

/// The `if` that `body` is, unless a stricter condition would make it do something unasked.
fn lone_if<O: PlanOp>(body: Body<O>, purpose: Purpose) -> Result<If<O>, Error> {
    let (verb, other) = match purpose {
        Purpose::Merge => ("merge", "another part"),
        Purpose::Guard => ("guard", "the guard"),
    };
    let conditional = match body {
        Body::If(conditional) => conditional,
        Body::List(list) => {
            return Err(invalid(format!(
                "cannot {verb} `{list}`, which has ops beside its `if`; move them into an arm"
            )));
        }
    };
    match conditional.otherwise.first_write() {
        None => Ok(conditional),
        Some(write) => Err(invalid(format!(
            "cannot {verb} a transaction that writes {} in its `else`, which also runs when {other} fails",
            write.keys
        ))),
    }
}

fn guarded<O: PlanOp>(mut plan: Plan<O>, guard: Term<O::Compare>) -> Result<Plan<O>, Error> {
    let mut conditional = lone_if(plan.body?, Purpose::Guard)?;
    plan.size.items += guard.count()?;
    plan.size.check()?;
    conditional.cond = all([conditional.cond, guard]);
    conditional.cond.count()?;
    plan.body = Ok(Body::If(conditional));
    Ok(plan)
}

fn merged<O: PlanOp>(
    parts: impl Iterator<Item = Plan<O>>,
    output: Merged,
) -> Result<Plan<O>, Error> {
    let mut conds = Terms::default();
    let mut arms = [(); 2].map(|()| List {
        ops: Vec::new(),
        notes: Notes::new(),
    });
    let mut size = WrittenSize { items: 0, depth: 1 };
    let (mut count, mut is_packed) = (0, false);
    for part in parts {
        let part_if = lone_if(part.body?, Purpose::Merge)?;
        is_packed |= part.is_packed;
        size = size.beside(part.size);
        size.check()?;
        conds.push(part_if.cond);
        arms[0].append(part_if.then);
        arms[1].append(part_if.otherwise);
        count += 1;
    }
    if output == Merged::Counted {
        arms.iter_mut()
            .for_each(|arm| arm.notes.insert(0, (0, Note::Len(count))));
    }
    let (cond, [then, otherwise]) = (conds.all(), arms);
    cond.count()?;
    Ok(Plan {
        body: Ok(Body::If(If {
            cond,
            then,
            otherwise,
        })),
        size,
        is_packed,
    })
}
