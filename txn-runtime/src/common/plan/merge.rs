//! Joins conditionals so that all go through or none does.

use super::{Body, List, Note, Plan, PlanOp, Terms, WrittenSize};
use crate::common::error::{Error, invalid};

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
}

fn merged<O: PlanOp>(
    parts: impl Iterator<Item = Plan<O>>,
    output: Merged,
) -> Result<Plan<O>, Error> {
    let mut conds = Terms::default();
    let mut arms = [(); 2].map(|()| List {
        ops: Vec::new(),
        notes: Vec::new(),
    });
    let mut size = WrittenSize { items: 0, depth: 1 };
    let mut count = 0;
    for part in parts {
        let part_if = match part.body? {
            Body::If(conditional) => conditional,
            Body::List(list) => {
                return Err(invalid(format!(
                    "cannot merge `{list}`, which has ops beside its `if`; move them into an arm"
                )));
            }
        };
        if let Some(write) = part_if.otherwise.first_write() {
            return Err(invalid(format!(
                "cannot merge a transaction that writes {} in its `else`, which also runs when another part fails",
                write.keys
            )));
        }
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
        body: Ok(Body::If(super::If {
            cond,
            then,
            otherwise,
        })),
        size,
    })
}
