//! A plan as the input of `interpreter.lua`.
//!
//! `KEYS` has each key once. `ARGV` has the code, then the values and TTLs. The code holds nothing
//! of the user's. It has a byte for each key, which says what to do before the first step, and then
//! the steps. The script answers with the parts of the output, or with the number of a key of the
//! wrong type. `opcodes.rs` says what the bytes and the steps mean.

use std::collections::BTreeMap;

use redis::RedisWrite;
use smallvec::SmallVec;
use txn_core::plan::{Body, If, Item, List, Relation, Reply};

use super::opcodes::*;
use crate::compare::{Compare, Term, Test};
use crate::op::{Action, Expiry, Op};

enum Argument<'a> {
    Value(&'a [u8]),
    Millis(u64),
}

/// On the wire, a byte and three little-endian `u32`s, which the limit on a plan's size keeps in range.
struct Step {
    op: u8,
    key: usize,
    a: usize,
    /// How many of the following steps to skip.
    jump: usize,
}

const STEP_BYTES: usize = 13;

const FEW: usize = 8;

fn step(op: u8, key: usize, a: usize) -> Step {
    Step {
        op,
        key,
        a,
        jump: 0,
    }
}

/// The steps whose jumps are to land at a place not yet reached.
type Jumps = SmallVec<[usize; 4]>;

#[derive(Default)]
pub(crate) struct Program<'a> {
    pub keys: SmallVec<[&'a [u8]; 4]>,
    /// The byte of each key.
    flags: SmallVec<[u8; 4]>,
    /// Of the keys after the first [`FEW`], which are quicker to search in place.
    numbers: BTreeMap<&'a [u8], usize>,
    arguments: SmallVec<[Argument<'a>; 4]>,
    steps: SmallVec<[Step; 8]>,
    /// How many steps there were when a jump last landed.
    landing: usize,
    /// Whether a write may have run before the next step.
    after_write: bool,
}

impl<'a> Program<'a> {
    pub(crate) fn of(body: &'a Body<Op>) -> Self {
        let mut program = Program::default();
        match body {
            Body::List(list) => program.list(list),
            Body::If(conditional) => program.conditional(conditional),
        }
        program
    }

    /// The key that the script knows by `number`.
    pub(crate) fn key(&self, number: i64) -> Option<&[u8]> {
        self.keys
            .get(usize::try_from(number).ok()?.checked_sub(1)?)
            .copied()
    }

    /// Adds `ARGV` to `command`.
    pub(crate) fn arguments(&self, command: &mut redis::Cmd) {
        let mut code = Vec::with_capacity(self.keys.len() + STEP_BYTES * self.steps.len());
        code.extend_from_slice(&self.flags);
        for step in &self.steps {
            code.push(step.op);
            let numbers = [step.key, step.a, STEP_BYTES * step.jump];
            code.extend_from_slice(
                numbers
                    .map(|number| (number as u32).to_le_bytes())
                    .as_flattened(),
            );
        }
        command.write_arg(&code);
        for argument in &self.arguments {
            match argument {
                Argument::Value(value) => command.write_arg(value),
                Argument::Millis(millis) => command.write_arg_fmt(millis),
            }
        }
    }

    fn list(&mut self, list: &'a List<Op>) {
        for item in list.items() {
            match item {
                Item::Op(op, reply) => self.op(op, reply),
                Item::If(conditional) => self.conditional(conditional),
                Item::Revision => {}
            }
        }
    }

    fn op(&mut self, op: &'a Op, reply: Reply) {
        let yields = reply == Reply::Yielded;
        let key = self.number(&op.key, yields);
        if yields {
            self.steps.push(step(READ, key, 0));
        }
        let write = match &op.action {
            Action::Get => return,
            Action::Delete => step(DELETE, key, 0),
            Action::Put(value, expiry) => {
                let value = self.argument(Argument::Value(value));
                match expiry {
                    Expiry::Clear => step(PUT, key, value),
                    Expiry::Keep => step(PUT_KEEP_TTL, key, value),
                    Expiry::Millis(millis) => {
                        self.arguments.push(Argument::Millis(*millis));
                        step(PUT_TTL, key, value)
                    }
                }
            }
        };
        if std::mem::replace(&mut self.after_write, true) {
            self.flags[key - 1] |= if write.op == DELETE {
                CHECK_DELETE
            } else {
                CHECK_PUT
            };
        }
        self.steps.push(write);
    }

    fn conditional(&mut self, conditional: &'a If<Op>) {
        let (mut to_else, mut to_end) = (Jumps::new(), Jumps::new());
        self.jump_if(&conditional.cond, false, &mut to_else);
        self.steps.push(step(MARK, 0, 1));
        let before_arms = self.after_write;
        self.list(&conditional.then);
        let after_then = std::mem::replace(&mut self.after_write, before_arms);
        if self.landing == self.steps.len() {
            // The arm ends in a nested `if`, so not every way through it takes its last step.
            self.steps.push(step(JUMP, 0, 0));
        }
        to_end.push(self.steps.len() - 1);
        self.land(to_else);
        self.steps.push(step(MARK, 0, 0));
        self.list(&conditional.otherwise);
        self.after_write |= after_then;
        self.land(to_end);
    }

    /// Adds steps that jump if `term` comes out as `wanted`, and otherwise go on.
    fn jump_if(&mut self, term: &'a Term, wanted: bool, jumps: &mut Jumps) {
        match (term, wanted) {
            (Term::Compare(compare), _) => {
                let (ways, key, value) = self.test(compare);
                self.jump(
                    step(if wanted { ways } else { ANY - ways }, key, value),
                    jumps,
                );
            }
            (Term::Not(inner), _) => self.jump_if(inner, !wanted, jumps),
            (Term::All(terms), false) | (Term::Any(terms), true) => terms
                .iter()
                .for_each(|term| self.jump_if(term, wanted, jumps)),
            (Term::All(terms) | Term::Any(terms), _) => {
                let mut past = Jumps::new();
                terms
                    .iter()
                    .for_each(|term| self.jump_if(term, !wanted, &mut past));
                self.jump(step(JUMP, 0, 0), jumps);
                self.land(past);
            }
            (Term::Const(held), _) if *held == wanted => self.jump(step(JUMP, 0, 0), jumps),
            (Term::Const(_) | Term::Failed(_), _) => {}
        }
    }

    fn test(&mut self, compare: &'a Compare) -> (u8, usize, usize) {
        let key = self.number(&compare.key, true);
        let (relation, value) = match &compare.test {
            Test::Absent => return (MISSING, key, 0),
            Test::Exists => return (ANY - MISSING, key, 0),
            Test::Value(relation, value) => (relation, value),
        };
        let ways = match relation {
            Relation::Eq => EQUAL,
            Relation::Ne => LESS | GREATER,
            Relation::Lt => LESS,
            Relation::Le => LESS | EQUAL,
            Relation::Gt => GREATER,
            Relation::Ge => GREATER | EQUAL,
        };
        (ways, key, self.argument(Argument::Value(value)))
    }

    fn jump(&mut self, step: Step, jumps: &mut Jumps) {
        jumps.push(self.steps.len());
        self.steps.push(step);
    }

    /// Makes `jumps` land at the next step.
    fn land(&mut self, jumps: Jumps) {
        for from in jumps {
            self.steps[from].jump = self.steps.len() - from - 1;
        }
        self.landing = self.steps.len();
    }

    /// The index of `key` in `KEYS`.
    fn number(&mut self, key: &'a [u8], needed: bool) -> usize {
        let early = self
            .keys
            .iter()
            .take(FEW)
            .position(|known| *known == key)
            .map(|index| index + 1);
        let number = early
            .or_else(|| self.numbers.get(key).copied())
            .unwrap_or_else(|| {
                self.keys.push(key);
                self.flags.push(0);
                if self.keys.len() > FEW {
                    self.numbers.insert(key, self.keys.len());
                }
                self.keys.len()
            });
        self.flags[number - 1] |= if needed { NEEDS_VALUE } else { 0 };
        number
    }

    /// The index of `argument` in `ARGV`.
    fn argument(&mut self, argument: Argument<'a>) -> usize {
        self.arguments.push(argument);
        self.arguments.len() + 1
    }
}
