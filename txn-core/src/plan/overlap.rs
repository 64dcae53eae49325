//! Refuses a transaction that could write a key twice.
//!
//! etcd checks this too, but misses open-ended deletes and some nested ones, and can then lose data.

use smallvec::SmallVec;

use super::body::{Body, If, Item, List, Plan, PlanOp, Write};
use crate::error::{Error, invalid};
use crate::key::range::KeyRange;

/// A write, with the position in its list of the op or the `if` that makes it. Writes at one
/// position are in opposite arms, or have already been checked against each other.
type Placed<'a> = (Write<'a>, usize);

type Writes<'a> = SmallVec<[Placed<'a>; 8]>;

/// Up to this many ops, comparing each pair is quicker than sorting.
const FEW_OPS: usize = 4;

impl<O: PlanOp> Plan<O> {
    /// The body, unless building it failed or its writes overlap.
    #[inline]
    pub fn validate(self) -> Result<Body<O>, Error> {
        let body = self.body?;
        check(&body)?;
        Ok(body)
    }
}

#[inline]
fn check<O: PlanOp>(body: &Body<O>) -> Result<(), Error> {
    let is_clear = match body {
        Body::List(list) => is_plainly_clear(list),
        Body::If(If {
            then, otherwise, ..
        }) => is_plainly_clear(then) && is_plainly_clear(otherwise),
    };
    if is_clear { Ok(()) } else { search(body) }
}

/// The quick test that lets most lists through: a few ops, and no put among another write's keys.
#[inline]
fn is_plainly_clear<O: PlanOp>(list: &List<O>) -> bool {
    if list.ops.len() > FEW_OPS || list.nests() {
        return false;
    }
    let covers = |write: Write<'_>, put: Write<'_>| put.is_put && write.keys.contains(put.keys.key);
    let mut rest = &list.ops[..];
    while let [first, later @ ..] = rest {
        if let Some(a) = first.write()
            && later
                .iter()
                .filter_map(O::write)
                .any(|b| covers(a, b) || covers(b, a))
        {
            return false;
        }
        rest = later;
    }
    true
}

fn search<O: PlanOp>(body: &Body<O>) -> Result<(), Error> {
    let writes = &mut Writes::new();
    match body {
        Body::List(list) => check_list(list, writes),
        Body::If(conditional) => check_arms(conditional, writes),
    }
}

fn check_arms<'a, O: PlanOp>(conditional: &'a If<O>, writes: &mut Writes<'a>) -> Result<(), Error> {
    check_list(&conditional.then, writes)?;
    check_list(&conditional.otherwise, writes)
}

/// Checks `list`, and leaves all its writes at the end of `writes`.
fn check_list<'a, O: PlanOp>(list: &'a List<O>, writes: &mut Writes<'a>) -> Result<(), Error> {
    let start = writes.len();
    let mut writers = 0;
    for (position, item) in list.items().enumerate() {
        let before = writes.len();
        match item {
            Item::Op(op, _) => op
                .write()
                .into_iter()
                .for_each(|write| writes.push((write, position))),
            Item::If(conditional) => {
                check_arms(conditional, writes)?;
                writes[before..]
                    .iter_mut()
                    .for_each(|write| write.1 = position);
            }
            Item::Revision => {}
        }
        writers += usize::from(writes.len() > before);
    }
    if writers > 1 {
        sweep(&mut writes[start..])
    } else {
        Ok(())
    }
}

/// Passes over the writes in key order, meeting each delete before any put inside it.
fn sweep(writes: &mut [Placed<'_>]) -> Result<(), Error> {
    writes.sort_by_key(|(write, _)| (write.keys.key, write.is_put));
    let mut last_put: Option<(&[u8], usize)> = None;
    // The two deletes that reach furthest, from different positions. A put ignores a delete at its
    // own position, and then the other is still there to check.
    let mut deletes: [Option<(KeyRange<'_>, usize)>; 2] = [None; 2];
    for &mut (Write { keys, is_put }, position) in writes {
        if !is_put {
            let same = deletes
                .iter()
                .position(|delete| delete.is_some_and(|(_, other)| other == position));
            let reach = |slot: usize| deletes[slot].map(|(span, _)| span.reach());
            let slot = same.unwrap_or_else(|| usize::from(reach(1) < reach(0)));
            if reach(slot) < Some(keys.reach()) {
                deletes[slot] = Some((keys, position));
            }
            continue;
        }
        if last_put
            .replace((keys.key, position))
            .is_some_and(|(key, other)| other != position && key == keys.key)
        {
            return Err(invalid(format!(
                "{keys} is put twice; a transaction writes a key once"
            )));
        }
        if let Some((span, _)) = deletes
            .iter()
            .flatten()
            .find(|(span, other)| *other != position && span.contains(keys.key))
        {
            return Err(invalid(format!(
                "{keys} is put, and also deleted by `delete {span}`; a transaction writes a key once"
            )));
        }
    }
    Ok(())
}
