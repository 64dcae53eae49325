//! Redis's ops, as the ops of a plan.

use std::fmt::{self, Display};

use txn_core::key::range::KeyRange;
use txn_core::plan::{PlanOp, Reply, Write};
use txn_core::printing::{Literal, Redacted};

use crate::compare::Compare;

/// An op on one key.
#[derive(Clone)]
pub struct Op {
    pub(crate) key: Vec<u8>,
    pub(crate) action: Action,
}

#[derive(Clone)]
pub(crate) enum Action {
    Get,
    Put(Vec<u8>, Expiry),
    Delete,
}

/// What a put does to the key's TTL.
#[derive(Clone, Copy)]
pub(crate) enum Expiry {
    Clear,
    Keep,
    Millis(u64),
}

impl PlanOp for Op {
    type Compare = Compare;
    type Tag = std::convert::Infallible;

    fn write(&self) -> Option<Write<'_>> {
        let is_put = matches!(self.action, Action::Put(..));
        (!matches!(self.action, Action::Get)).then(|| Write {
            keys: KeyRange::new(&self.key, &[]),
            is_put,
        })
    }

    fn print(&self, reply: Reply, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = Literal(&self.key);
        match &self.action {
            Action::Get => return write!(f, "get {key}"),
            Action::Delete => write!(f, "delete {key}")?,
            Action::Put(value, expiry) => {
                write!(f, "put {key} = ")?;
                Redacted(value).fmt(f)?;
                match expiry {
                    Expiry::Clear => {}
                    Expiry::Keep => f.write_str(" keep ttl")?,
                    Expiry::Millis(millis) => write!(f, " ttl Duration::from_millis({millis})")?,
                }
            }
        }
        if reply == Reply::Yielded {
            f.write_str(" returning prev")
        } else {
            Ok(())
        }
    }
}
