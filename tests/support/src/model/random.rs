//! Seeded transactions over a few keys, so that they often meet.

use fastrand::Rng;

use super::{Bytes, Cond, Field, If, Op, Order, Program, Relation, Scan, Target, When};

/// Six at most: with more, etcd's sort does not keep ties in key order.
pub const KEYS: [&[u8]; 6] = [b"a", b"a/1", b"a/\xff", b"a0", b"b\xff", b"\xff\xff"];
const BOUNDS: [&[u8]; 9] = [
    b"\0", b"a", b"a/", b"a/1", b"a/\xff", b"a0", b"b", b"b\xff", b"\xff",
];
const VALUES: [&[u8]; 9] = [
    b"",
    b"\0",
    b"B",
    b"a",
    b"a\0",
    b"a\0b",
    b"ab",
    b"\xc3\xa9",
    b"\xff",
];

/// Makes transactions.
pub struct Random {
    /// The source of all choices.
    pub rng: Rng,
    /// The store's revision, near which the revisions in transactions lie.
    pub revision: i64,
    /// Leases that exist. With none, only what Redis also has is used.
    pub leases: Vec<i64>,
}

impl Random {
    /// A transaction whose `if`s nest at most three deep.
    pub fn program(&mut self) -> Program {
        match self.rng.u8(..10) {
            0..=1 => Program::List(self.list(3)),
            2 => Program::All((0..self.rng.u8(..3)).map(|_| self.conditional(2)).collect()),
            _ => Program::If(self.conditional(2)),
        }
    }

    /// An `if` that has only `&&` and plain ops.
    pub fn flat(&mut self) -> If {
        let first = self.compare();
        let cond = (0..self.rng.u8(..3))
            .fold(first, |all, _| Cond::And(all.into(), self.compare().into()));
        If(cond, self.list(0), self.list(0))
    }

    /// A transaction with so many reads among its ops that it is likely to need `packed()`.
    pub fn long(&mut self) -> Program {
        let mut program = self.program();
        match &mut program {
            Program::List(ops) => self.lengthen(ops, 400),
            Program::If(conditional) => self.lengthen_arms(conditional, 400),
            Program::All(parts) => parts
                .iter_mut()
                .for_each(|part| self.lengthen_arms(part, 200)),
        }
        program
    }

    fn lengthen_arms(&mut self, If(_, then, otherwise): &mut If, most: usize) {
        self.lengthen(then, most);
        self.lengthen(otherwise, most);
    }

    fn lengthen(&mut self, ops: &mut Vec<Op>, most: usize) {
        for op in ops.iter_mut() {
            if let Op::If(conditional) = op {
                self.lengthen_arms(conditional, most / 3);
            }
        }
        for _ in 0..self.rng.usize(..most) {
            ops.insert(
                self.rng.usize(..=ops.len()),
                Op::Get(self.bytes(&KEYS), None),
            );
        }
    }

    /// Puts or deletes each key.
    pub fn shuffle(&mut self) -> Program {
        let write = |key: &&[u8]| match self.rng.u8(..3) {
            0 => Op::Delete(Target::Key(key.to_vec())),
            _ => Op::Put {
                key: key.to_vec(),
                value: Some(self.bytes(&VALUES)),
                lease: Some(self.lease()),
                prev: false,
            },
        };
        Program::List(KEYS.iter().map(write).collect())
    }

    fn is_shared(&self) -> bool {
        self.leases.is_empty()
    }

    fn pick<T: Copy>(&mut self, among: &[T]) -> T {
        among[self.rng.usize(..among.len())]
    }

    fn bytes(&mut self, among: &[&[u8]]) -> Bytes {
        self.pick(among).to_vec()
    }

    fn lease(&mut self) -> i64 {
        if self.is_shared() || self.rng.bool() {
            0
        } else {
            self.pick(&self.leases.clone())
        }
    }

    fn near_revision(&mut self) -> i64 {
        self.revision - self.rng.i64(0..8)
    }

    fn at(&mut self) -> Option<i64> {
        match self.rng.u8(..40) {
            _ if self.is_shared() => None,
            0 => Some(self.revision + 1),
            1..=9 => Some(self.near_revision().max(1)),
            _ => None,
        }
    }

    fn target(&mut self) -> Target {
        if self.is_shared() || self.rng.u8(..3) > 0 {
            Target::Key(self.bytes(&KEYS))
        } else {
            self.span()
        }
    }

    fn span(&mut self) -> Target {
        let (first, second) = (self.bytes(&BOUNDS), self.bytes(&BOUNDS));
        match self.rng.u8(..12) {
            0..=3 => Target::Prefix(first),
            4..=6 => Target::Range(first, second),
            7..=8 => Target::Through(first, second),
            9 => Target::From(first),
            10 => Target::Until(first),
            _ => Target::Everything,
        }
    }

    fn cond(&mut self, depth: u8) -> Cond {
        let inner = |random: &mut Random| Box::new(random.cond(depth - 1));
        match self.rng.u8(..if depth == 0 { 5 } else { 13 }) {
            0..=4 => self.compare(),
            5..=6 => Cond::Not(inner(self)),
            7..=8 => Cond::And(inner(self), inner(self)),
            9 => Cond::When(self.when(|random| random.cond(depth - 1))),
            _ => Cond::Or(inner(self), inner(self)),
        }
    }

    fn when<T>(&mut self, arm: impl Fn(&mut Random) -> T) -> Box<When<T>> {
        Box::new(When {
            flags: [self.rng.u8(..3) == 0, self.rng.bool()],
            first: arm(self),
            second: arm(self),
            last: self.rng.bool().then(|| arm(self)),
        })
    }

    fn compare(&mut self) -> Cond {
        use Relation::*;
        let (target, relation) = (self.target(), self.pick(&[Eq, Ne, Lt, Le, Gt, Ge]));
        let (field, usual) = match self.rng.u8(..if self.is_shared() { 11 } else { 19 }) {
            0 => return Cond::Bool(self.rng.bool()),
            1..=2 => return Cond::Absent(target),
            3..=4 => return Cond::Exists(target),
            5..=10 => {
                let relation = if relation == Ge && !matches!(target, Target::Key(_)) {
                    Gt
                } else {
                    relation
                };
                return Cond::Value(target, relation, self.bytes(&VALUES));
            }
            11..=12 => (Field::Version, self.rng.i64(0..4)),
            13..=14 => (Field::ModRev, self.near_revision()),
            15..=16 => (Field::CreateRev, self.near_revision()),
            _ => (Field::Lease, self.lease()),
        };
        Cond::Number(
            target,
            field,
            relation,
            self.pick(&[usual, usual, usual, usual, 0, i64::MIN, i64::MAX]),
        )
    }

    fn conditional(&mut self, depth: u8) -> If {
        If(self.cond(3), self.list(depth), self.list(depth))
    }

    fn list(&mut self, depth: u8) -> Vec<Op> {
        (0..self.rng.u8(..4)).map(|_| self.op(depth)).collect()
    }

    fn op(&mut self, depth: u8) -> Op {
        if self.is_shared() || self.rng.u8(..8) > 0 {
            return self.unconditional_op(depth);
        }
        let mut when = self.when(|random| random.unconditional_op(0));
        if self.rng.u8(..3) == 0 {
            when.second = Op::Delete(Target::Key(self.bytes(&KEYS)));
        }
        Op::When(when)
    }

    /// Any op but a `when`.
    fn unconditional_op(&mut self, depth: u8) -> Op {
        match self.rng.u8(..if self.is_shared() { 12 } else { 18 }) {
            0..=2 if depth > 0 => Op::If(self.conditional(depth - 1)),
            0..=5 => self.put(),
            6 => Op::Delete(self.target()),
            7 => Op::DeletePrev(self.target()),
            8..=11 => Op::Get(self.bytes(&KEYS), self.at()),
            12 => Op::DeleteCount(self.target()),
            13 => Op::Count(self.target(), self.at()),
            14 => Op::Revision,
            _ => Op::Scan(self.span(), self.scan()),
        }
    }

    fn put(&mut self) -> Op {
        let (mut value, mut lease) = (Some(self.bytes(&VALUES)), Some(self.lease()));
        match self.rng.u8(..30) {
            _ if self.is_shared() => {}
            0 => lease = Some(404),
            1..=3 => lease = None,
            4..=6 => value = None,
            _ => {}
        }
        Op::Put {
            key: self.bytes(&KEYS),
            value,
            lease,
            prev: self.rng.bool(),
        }
    }

    fn scan(&mut self) -> Scan {
        use Order::*;
        let bounds = [-1, i64::MAX, i64::MIN, i64::MAX].map(|loose| {
            let near = self.near_revision();
            self.pick(&[
                loose, loose, loose, loose, loose, loose, loose, near, near, 0, 1,
            ])
        });
        Scan {
            keys_only: self.rng.bool(),
            at: self.at(),
            limit: self.pick(&[1, 2, 3, usize::MAX]),
            order: self.pick(&[Key, KeyDesc, Value, VersionDesc, ModRev, CreateRevDesc]),
            bounds,
        }
    }
}
