//! Mistakes that parse. This module walks the tree; each rule is a function in a module below.

mod dialect;
mod known;
mod literals;
mod logic;
mod writes;
mod yields;

use crate::errors::Errors;
use crate::syntax::{Body, Cond, Dialect, Op, OpKind};

/// Checks the input of `txn!`.
pub(crate) fn txn(body: &Body, dialect: Dialect, errors: &Errors) {
    Checker { dialect, errors }.scope(body);
}

/// Checks the input of `cond!`.
pub(crate) fn cond(cond: &Cond, dialect: Dialect, errors: &Errors) {
    Checker { dialect, errors }.cond(cond);
}

struct Checker<'a> {
    dialect: Dialect,
    errors: &'a Errors,
}

impl Checker<'_> {
    /// Checks a body in which each name means one thing, and every op is part of the request.
    fn scope(&self, body: &Body) {
        self.body(body);
        writes::conflicts(body, self.errors);
    }

    fn body(&self, body: &Body) {
        match body {
            Body::Ops(ops) => self.list(ops),
            Body::If(conditional) => {
                self.cond(&conditional.cond);
                self.list(&conditional.then);
                self.body(&conditional.otherwise);
            }
        }
    }

    fn list(&self, ops: &[Op]) {
        for op in ops {
            if dialect::op(op, self.dialect, self.errors).is_err() {
                continue;
            }
            match &op.kind {
                OpKind::Access(access) => literals::access(access, self.dialect, self.errors),
                OpKind::Block(body) => self.body(body),
                OpKind::Local(local) => {
                    local.bodies().into_iter().for_each(|body| self.scope(body));
                    yields::uneven_arms(op, self.errors);
                }
                OpKind::Revision | OpKind::Run(_) => {}
            }
        }
        yields::too_many(ops, self.errors);
    }

    fn cond(&self, cond: &Cond) {
        match cond {
            Cond::Compare(compare) => {
                if dialect::compare(compare, self.dialect, self.errors).is_ok() {
                    literals::compare(compare, self.errors);
                    logic::expressible(compare, self.errors);
                }
            }
            Cond::Rust(operand) => literals::term(operand, self.errors),
            Cond::Not(inner) => self.cond(inner),
            Cond::All(parts) => {
                let terms = logic::conjuncts(parts);
                terms.iter().for_each(|term| self.cond(term));
                logic::contradictions(&terms, self.errors);
            }
            Cond::Any(alternatives) => {
                for alternative in alternatives {
                    self.cond(alternative);
                    logic::optional_alternative(alternative, self.errors);
                }
            }
            Cond::Local(local) => local.bodies().into_iter().for_each(|body| self.cond(body)),
            Cond::Unreadable => {}
        }
    }
}
