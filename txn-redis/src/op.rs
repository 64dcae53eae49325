//! Redis's ops, as the ops of a plan.

use std::fmt::{self, Display};
use std::time::Duration;

use crate::Error;
use crate::common::{KeyRange, Literal, PlanOp, Redacted, Reply, Write, invalid};
use crate::compare::Compare;

/// The longest TTL. Redis fails on one that overflows its clock, and a script that fails halfway
/// keeps its earlier writes.
const MAX_TTL: Duration = Duration::from_secs(u32::MAX as u64);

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

/// `ttl` in whole milliseconds, rounded up so that the key never ends early.
pub(crate) fn millis(key: &[u8], ttl: Duration) -> Result<u64, Error> {
    match u64::try_from(ttl.as_nanos().div_ceil(1_000_000)) {
        Ok(millis @ 1..) if ttl <= MAX_TTL => Ok(millis),
        _ => Err(invalid(format!(
            "the ttl of {} must be above zero and at most {MAX_TTL:?}, not {ttl:?}",
            Literal(key)
        ))),
    }
}

impl PlanOp for Op {
    type Compare = Compare;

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
