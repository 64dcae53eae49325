//! Prints a plan in the macro's syntax. The formatter is passed on whole, so `{:#}` reaches the values.

use std::fmt::{Display, Formatter, Result};

use super::body::{Body, If, Item, List, Note, Plan, PlanOp};
use super::term::{Relation, Term};

impl<O: PlanOp> Display for Plan<O> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match &self.body {
            Ok(Body::List(list)) => list.fmt(f),
            Ok(Body::If(conditional)) => conditional.fmt(f),
            Err(error) => write!(f, "<{error}>"),
        }
    }
}

impl<O: PlanOp> Display for If<O> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str("if ")?;
        self.cond.fmt(f)?;
        let has_else = self.otherwise.items().next().is_some();
        if has_else || self.then.items().next().is_some() {
            f.write_str(" => ")?;
            self.then.fmt(f)?;
        }
        match self.otherwise.notes.as_slice() {
            [(_, Note::If(next))]
                if self.otherwise.ops.is_empty() && next.then.items().next().is_some() =>
            {
                f.write_str("; else ")?;
                next.fmt(f)
            }
            _ if has_else => {
                f.write_str("; else => ")?;
                self.otherwise.fmt(f)
            }
            _ => Ok(()),
        }
    }
}

impl<O: PlanOp> Display for List<O> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let mut separator = "";
        for item in self.items() {
            f.write_str(std::mem::replace(&mut separator, ", "))?;
            match item {
                Item::Op(op, reply) => op.print(reply, f)?,
                Item::Revision => f.write_str("revision")?,
                Item::If(conditional) => enclosed("{ ", conditional, " }", f)?,
            }
        }
        if separator.is_empty() {
            f.write_str("()")
        } else {
            Ok(())
        }
    }
}

impl<C: Display> Display for Term<C> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let (terms, joint) = match self {
            Term::Const(held) => return write!(f, "{held}"),
            Term::Compare(compare) => return compare.fmt(f),
            Term::Not(inner) => return enclosed("!(", inner, ")", f),
            Term::Failed(error) => return write!(f, "<{error}>"),
            Term::All(terms) if terms.is_empty() => return f.write_str("true"),
            Term::All(terms) => (terms, " && "),
            Term::Any(terms) => (terms, " || "),
        };
        let mut separator = "";
        for term in terms {
            f.write_str(std::mem::replace(&mut separator, joint))?;
            if matches!(term, Term::Any(_)) {
                enclosed("(", term, ")", f)?
            } else {
                term.fmt(f)?
            }
        }
        Ok(())
    }
}

impl Display for Relation {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(match self {
            Relation::Eq => "==",
            Relation::Ne => "!=",
            Relation::Lt => "<",
            Relation::Le => "<=",
            Relation::Gt => ">",
            Relation::Ge => ">=",
        })
    }
}

fn enclosed(open: &str, inner: impl Display, close: &str, f: &mut Formatter<'_>) -> Result {
    f.write_str(open)?;
    inner.fmt(f)?;
    f.write_str(close)
}
