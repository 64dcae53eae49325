//! What a transaction means, read straight from its tree. It shares no code with the product.

use std::collections::BTreeMap;

use txn_runtime::ErrorKind;

use super::random::KEYS;
use super::{Bytes, Cond, Event, Field, If, Op, Order, Program, Relation, Row, Scan, Target};

type Rows = BTreeMap<Bytes, Row>;

/// A store.
pub struct Model {
    /// Its contents at each revision, from 1.
    history: Vec<Rows>,
    leases: Vec<i64>,
}

impl Model {
    /// An empty store with these leases.
    pub fn new(leases: &[i64]) -> Model {
        Model {
            history: vec![Rows::new()],
            leases: leases.to_vec(),
        }
    }

    /// The same store, if only keys that it cannot see were written up to `revision`.
    pub fn starting_at(mut self, revision: i64) -> Model {
        self.history.resize(revision as usize, Rows::new());
        self
    }

    /// The current revision.
    pub fn revision(&self) -> i64 {
        self.history.len() as i64
    }

    /// The current contents.
    pub fn rows(&self) -> Vec<Row> {
        select(self.current(), &Target::Everything)
    }

    fn current(&self) -> &Rows {
        self.history.last().unwrap()
    }

    /// Runs `program`, or lists each reason for refusing it.
    pub fn run(&mut self, program: &Program) -> Result<Vec<Event>, Vec<ErrorKind>> {
        let ops = match program {
            Program::List(ops) => ops.clone(),
            Program::If(conditional) => vec![Op::If(conditional.clone())],
            Program::All(parts)
                if parts
                    .iter()
                    .any(|If(_, _, otherwise)| !writes(otherwise).is_empty()) =>
            {
                return Err(vec![ErrorKind::Invalid]);
            }
            Program::All(parts) => {
                let join = |If(all, then, otherwise), part: &If| {
                    If(
                        Cond::And(all.into(), part.0.clone().into()),
                        [then, part.1.clone()].concat(),
                        [otherwise, part.2.clone()].concat(),
                    )
                };
                vec![Op::If(
                    parts
                        .iter()
                        .fold(If(Cond::Bool(true), vec![], vec![]), join),
                )]
            }
        };
        if overlaps(&ops) || has_open_end(&ops) {
            return Err(vec![ErrorKind::Invalid]);
        }
        let mut run = Run {
            model: self,
            rows: self.current().clone(),
            events: Vec::new(),
            errors: Vec::new(),
        };
        run.list(&ops);
        let Run {
            rows,
            mut events,
            errors,
            ..
        } = run;
        if !errors.is_empty() {
            return Err(errors);
        }
        if rows != *self.current() {
            self.history.push(rows);
        }
        for event in &mut events {
            if let Event::Revision(revision) = event {
                *revision = self.revision();
            }
        }
        Ok(events)
    }
}

fn covers(target: &Target, key: &[u8]) -> bool {
    match target {
        Target::Key(one) => key == one,
        Target::Prefix(start) => key.starts_with(start),
        Target::Range(start, end) => **start <= *key && *key < **end,
        Target::Through(start, last) => **start <= *key && *key <= **last,
        Target::From(start) => **start <= *key,
        Target::Until(end) => *key < **end,
        Target::Everything => true,
    }
}

fn select(rows: &Rows, target: &Target) -> Vec<Row> {
    rows.values()
        .filter(|row| covers(target, &row.key))
        .cloned()
        .collect()
}

/// Every write in either arm of any `if`, and whether it is a put.
fn writes(ops: &[Op]) -> Vec<(Target, bool)> {
    let of = |op: &Op| match op {
        Op::Put { key, .. } => vec![(Target::Key(key.clone()), true)],
        Op::Delete(target) | Op::DeleteCount(target) | Op::DeletePrev(target) => {
            vec![(target.clone(), false)]
        }
        Op::If(If(_, then, otherwise)) => [writes(then), writes(otherwise)].concat(),
        Op::When(when) => writes(when.chosen().cloned().as_slice()),
        _ => vec![],
    };
    ops.iter().flat_map(of).collect()
}

fn overlaps(ops: &[Op]) -> bool {
    (0..ops.len()).any(|index| {
        let collide = |a: &(Target, bool), b: &(Target, bool)| {
            (a.1 || b.1) && KEYS.iter().any(|key| covers(&a.0, key) && covers(&b.0, key))
        };
        writes(&ops[..index]).iter().any(|a| writes(&ops[index..=index]).iter().any(|b| collide(a, b)))
            || matches!(&ops[index], Op::If(If(_, then, otherwise)) if overlaps(then) || overlaps(otherwise))
    })
}

/// Whether any range, in either arm of any `if`, is given etcd's "no end" as its end.
fn has_open_end(ops: &[Op]) -> bool {
    fn in_target(target: &Target) -> bool {
        match target {
            Target::Range(_, end) | Target::Until(end) => end == b"\0",
            Target::Through(start, last) => last == b"\0" && start != last,
            _ => false,
        }
    }
    fn in_cond(cond: &Cond) -> bool {
        match cond {
            Cond::Absent(target)
            | Cond::Exists(target)
            | Cond::Value(target, ..)
            | Cond::Number(target, ..) => in_target(target),
            Cond::Bool(_) => false,
            Cond::Not(inner) => in_cond(inner),
            Cond::And(a, b) | Cond::Or(a, b) => in_cond(a) || in_cond(b),
            Cond::When(when) => when.chosen().is_some_and(in_cond),
        }
    }
    ops.iter().any(|op| match op {
        Op::Delete(target)
        | Op::DeleteCount(target)
        | Op::DeletePrev(target)
        | Op::Scan(target, _)
        | Op::Count(target, _) => in_target(target),
        Op::If(If(cond, then, otherwise)) => {
            in_cond(cond) || has_open_end(then) || has_open_end(otherwise)
        }
        Op::When(when) => has_open_end(when.chosen().cloned().as_slice()),
        Op::Put { .. } | Op::Get(..) | Op::Revision => false,
    })
}

fn relates<T: Ord>(stored: T, relation: Relation, given: T) -> bool {
    match relation {
        Relation::Eq => stored == given,
        Relation::Ne => stored != given,
        Relation::Lt => stored < given,
        Relation::Le => stored <= given,
        Relation::Gt => stored > given,
        Relation::Ge => stored >= given,
    }
}

fn holds(cond: &Cond, rows: &Rows) -> bool {
    match cond {
        Cond::Absent(target) => select(rows, target).is_empty(),
        Cond::Exists(target) => !select(rows, target).is_empty(),
        Cond::Value(target, relation, given) => {
            let found = select(rows, target);
            !found.is_empty()
                && found
                    .iter()
                    .all(|row| relates(&row.value, *relation, given))
        }
        Cond::Number(target, field, relation, given) => {
            let mut found = select(rows, target);
            found.resize(found.len().max(1), Row::default());
            let number = |row: &Row| match field {
                Field::Version => row.version,
                Field::ModRev => row.modrev,
                Field::CreateRev => row.createrev,
                Field::Lease => row.lease,
            };
            found
                .iter()
                .all(|row| relates(number(row), *relation, *given))
        }
        Cond::Bool(held) => *held,
        Cond::Not(inner) => !holds(inner, rows),
        Cond::And(a, b) => holds(a, rows) && holds(b, rows),
        Cond::Or(a, b) => holds(a, rows) || holds(b, rows),
        Cond::When(when) => when.chosen().is_none_or(|arm| holds(arm, rows)),
    }
}

struct Run<'a> {
    model: &'a Model,
    rows: Rows,
    events: Vec<Event>,
    errors: Vec<ErrorKind>,
}

impl Run<'_> {
    fn list(&mut self, ops: &[Op]) {
        for op in ops {
            let event = self.op(op);
            self.events.extend(event);
        }
    }

    fn op(&mut self, op: &Op) -> Option<Event> {
        Some(match op {
            Op::Put {
                key,
                value,
                lease,
                prev,
            } => {
                let old = self.put(key, value, *lease);
                return prev.then(|| Event::Rows(old.into_iter().collect()));
            }
            Op::Delete(target) => {
                self.delete(target);
                return None;
            }
            Op::DeleteCount(target) => Event::Count(self.delete(target).len() as u64),
            Op::DeletePrev(target) => Event::Rows(self.delete(target)),
            Op::Get(key, at) => Event::Rows(self.read(&Target::Key(key.clone()), *at)),
            Op::Scan(target, scan) => page(self.read(target, scan.at), scan),
            Op::Count(target, at) => Event::Count(self.read(target, *at).len() as u64),
            Op::Revision => Event::Revision(0),
            Op::When(when) => match (when.chosen(), when.flags) {
                (Some(Op::Delete(key @ Target::Key(_))), [false, true]) => {
                    self.delete(key);
                    Event::Skipped
                }
                (Some(arm), _) => return self.op(arm),
                (None, _) => Event::Skipped,
            },
            Op::If(If(cond, then, otherwise)) => {
                let held = holds(cond, self.model.current());
                self.events.push(Event::Held(held));
                self.list(if held { then } else { otherwise });
                return None;
            }
        })
    }

    fn put(&mut self, key: &Bytes, value: &Option<Bytes>, lease: Option<i64>) -> Option<Row> {
        let (old, modrev) = (self.rows.get(key).cloned(), self.model.revision() + 1);
        if old.is_none() && (value.is_none() || lease.is_none()) {
            self.errors.push(ErrorKind::KeyNotFound);
        }
        if lease.is_some_and(|lease| lease != 0 && !self.model.leases.contains(&lease)) {
            self.errors.push(ErrorKind::LeaseNotFound);
        }
        let row = self.rows.entry(key.clone()).or_insert(Row {
            key: key.clone(),
            createrev: modrev,
            ..Row::default()
        });
        row.value = value.clone().unwrap_or(row.value.clone());
        (row.lease, row.version, row.modrev) =
            (lease.unwrap_or(row.lease), row.version + 1, modrev);
        old
    }

    fn delete(&mut self, target: &Target) -> Vec<Row> {
        let gone = select(&self.rows, target);
        self.rows.retain(|key, _| !covers(target, key));
        gone
    }

    fn read(&mut self, target: &Target, at: Option<i64>) -> Vec<Row> {
        let rows = at.map_or(Some(&self.rows), |at| {
            self.model.history.get(at as usize - 1)
        });
        if rows.is_none() {
            self.errors.push(ErrorKind::FutureRevision);
        }
        rows.map_or(vec![], |rows| select(rows, target))
    }
}

fn page(mut rows: Vec<Row>, scan: &Scan) -> Event {
    let (total, [a, b, c, d]) = (rows.len() as u64, scan.bounds);
    rows.retain(|row| row.modrev > a && row.modrev <= b && row.createrev >= c && row.createrev < d);
    rows.sort_by(|x, y| match scan.order {
        Order::Key => x.key.cmp(&y.key),
        Order::KeyDesc => y.key.cmp(&x.key),
        Order::Value => x.value.cmp(&y.value),
        Order::VersionDesc => y.version.cmp(&x.version),
        Order::ModRev => x.modrev.cmp(&y.modrev),
        Order::CreateRevDesc => y.createrev.cmp(&x.createrev),
    });
    let more = rows.len() > scan.limit;
    rows.truncate(scan.limit);
    rows.iter_mut()
        .filter(|_| scan.keys_only)
        .for_each(|row| row.value.clear());
    Event::Page(rows, more, total)
}
