//! A plan as the input of `interpreter.lua`.
//!
//! `KEYS` has each key once. `ARGV` has the code, then the values and TTLs. The code is a JSON array
//! of numbers, and holds nothing of the user's: whether there are both puts and deletes; for each
//! key, whether its value is needed; then steps of four numbers, `op`, `key`, `a` and `b`. The
//! script answers with the parts of the output, or with the number of a key of the wrong type.

use std::collections::HashMap;

use txn_runtime::__private::Relation;
use txn_runtime::wire::CompareTarget;

use crate::op::{Action, Expiry, Op};
use crate::shared::{Body, Compare, If, Item, List, Term};

// An op below 16 is a test. It adds up the ways in which `key` may relate to `ARGV[a]`, and jumps
// `b` numbers ahead if one is so. With no `a`, a key that exists counts as equal.
const LESS: usize = 1;
const EQUAL: usize = 2;
const GREATER: usize = 4;
const MISSING: usize = 8;
const ANY: usize = LESS | EQUAL | GREATER | MISSING;

/// Outputs `a`, which says whether a condition held.
const MARK: usize = 16;
/// Jumps `b` numbers ahead.
const JUMP: usize = 17;
/// Outputs the current value of `key`.
const READ: usize = 18;
const DELETE: usize = 19;
/// Puts `ARGV[a]`.
const PUT: usize = 20;
const PUT_KEEP_TTL: usize = 21;
/// Puts `ARGV[a]`, for `ARGV[b]` milliseconds.
const PUT_TTL: usize = 22;

enum Argument<'a> {
    Value(&'a [u8]),
    Millis(u64),
}

/// The steps whose jumps are to land at a place not yet reached.
type Jumps = Vec<usize>;

#[derive(Default)]
pub struct Program<'a> {
    pub keys: Vec<&'a [u8]>,
    numbers: HashMap<&'a [u8], usize>,
    needed: Vec<bool>,
    arguments: Vec<Argument<'a>>,
    steps: Vec<[usize; 4]>,
}

impl<'a> Program<'a> {
    pub fn of(body: &'a Body<Op>) -> Self {
        let mut program = Program::default();
        match body {
            Body::List(list) => program.list(list),
            Body::If(conditional) => program.conditional(conditional),
        }
        program
    }

    /// The key that the script knows by `number`.
    pub fn key(&self, number: i64) -> Option<&[u8]> {
        self.keys.get(usize::try_from(number).ok()?.checked_sub(1)?).copied()
    }

    /// Adds `ARGV` to `command`.
    pub fn arguments(&self, command: &mut redis::Cmd) {
        let has = |wanted: fn(usize) -> bool| self.steps.iter().any(|step| wanted(step[0]));
        let mixed = has(|op| op == DELETE) && has(|op| op >= PUT);
        let mut code = String::with_capacity(4 + 2 * self.keys.len() + 12 * self.steps.len());
        code.push_str(if mixed { "[1" } else { "[0" });
        for number in
            self.needed.iter().map(|needed| usize::from(*needed)).chain(self.steps.iter().flatten().copied())
        {
            code.push(',');
            code.push_str(itoa::Buffer::new().format(number));
        }
        code.push(']');
        command.arg(code);
        for argument in &self.arguments {
            match argument {
                Argument::Value(value) => command.arg(value),
                Argument::Millis(millis) => command.arg(millis),
            };
        }
    }

    fn list(&mut self, list: &'a List<Op>) {
        for item in list.items() {
            match item {
                Item::Op(op, yields) => self.op(op, yields),
                Item::If(conditional) => self.conditional(conditional),
                Item::Revision => {}
            }
        }
    }

    fn op(&mut self, op: &'a Op, yields: bool) {
        let key = self.number(&op.key, yields);
        if yields {
            self.steps.push([READ, key, 0, 0]);
        }
        let step = match &op.action {
            Action::Get => return,
            Action::Delete => [DELETE, key, 0, 0],
            Action::Put(value, expiry) => {
                let value = self.argument(Argument::Value(value));
                match expiry {
                    Expiry::Clear => [PUT, key, value, 0],
                    Expiry::Keep => [PUT_KEEP_TTL, key, value, 0],
                    Expiry::Millis(millis) => [PUT_TTL, key, value, self.argument(Argument::Millis(*millis))],
                }
            }
        };
        self.steps.push(step);
    }

    fn conditional(&mut self, conditional: &'a If<Op>) {
        let (mut to_else, mut to_end) = (Jumps::new(), Jumps::new());
        self.jump_if(&conditional.cond, false, &mut to_else);
        self.steps.push([MARK, 0, 1, 0]);
        self.list(&conditional.then);
        self.jump([JUMP, 0, 0, 0], &mut to_end);
        self.land(to_else);
        self.steps.push([MARK, 0, 0, 0]);
        self.list(&conditional.otherwise);
        self.land(to_end);
    }

    /// Adds steps that jump if `term` comes out as `wanted`, and otherwise go on.
    fn jump_if(&mut self, term: &'a Term, wanted: bool, jumps: &mut Jumps) {
        match (term, wanted) {
            (Term::Compare(compare), _) => {
                let (ways, key, value) = self.test(compare);
                self.jump([if wanted { ways } else { ANY - ways }, key, value, 0], jumps);
            }
            (Term::Not(inner), _) => self.jump_if(inner, !wanted, jumps),
            (Term::All(terms), false) | (Term::Any(terms), true) => {
                terms.iter().for_each(|term| self.jump_if(term, wanted, jumps))
            }
            (Term::All(terms) | Term::Any(terms), _) => {
                let mut past = Jumps::new();
                terms.iter().for_each(|term| self.jump_if(term, !wanted, &mut past));
                self.jump([JUMP, 0, 0, 0], jumps);
                self.land(past);
            }
            (Term::Const(held), _) if *held == wanted => self.jump([JUMP, 0, 0, 0], jumps),
            (Term::Const(_) | Term::Failed(_), _) => {}
        }
    }

    fn test(&mut self, compare: &'a Compare) -> (usize, usize, usize) {
        let key = self.number(&compare.key, true);
        // The macro allows no other test but `absent` and `exists`.
        let CompareTarget::Value(value) = &compare.target else {
            return (if compare.relation == Relation::Eq { MISSING } else { ANY - MISSING }, key, 0);
        };
        let ways = match compare.relation {
            Relation::Eq => EQUAL,
            Relation::Ne => LESS | GREATER,
            Relation::Lt => LESS,
            Relation::Le => LESS | EQUAL,
            Relation::Gt => GREATER,
            Relation::Ge => GREATER | EQUAL,
        };
        (ways, key, self.argument(Argument::Value(value)))
    }

    fn jump(&mut self, step: [usize; 4], jumps: &mut Jumps) {
        jumps.push(self.steps.len());
        self.steps.push(step);
    }

    /// Makes `jumps` land at the next step.
    fn land(&mut self, jumps: Jumps) {
        for from in jumps {
            self.steps[from][3] = 4 * (self.steps.len() - from - 1);
        }
    }

    /// The index of `key` in `KEYS`.
    fn number(&mut self, key: &'a [u8], needed: bool) -> usize {
        let number = *self.numbers.entry(key).or_insert_with(|| {
            self.keys.push(key);
            self.needed.push(false);
            self.keys.len()
        });
        self.needed[number - 1] |= needed;
        number
    }

    /// The index of `argument` in `ARGV`.
    fn argument(&mut self, argument: Argument<'a>) -> usize {
        self.arguments.push(argument);
        self.arguments.len() + 1
    }
}
