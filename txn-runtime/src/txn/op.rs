//! etcd's ops as the ops of a plan.

use std::fmt::{Display, Formatter, Result};

use txn_core::key::range::KeyRange;
use txn_core::plan::{PlanOp, Reply, Write};
use txn_core::printing::Redacted;

use super::compare::Compare;
use crate::wire::{PutRequest, RangeRequest, RequestOp, SortOrder, SortTarget, ttl};

/// What sets an op of a recipe's apart from the user's own.
#[expect(unnameable_types, reason = "only the recipes tag their ops")]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tag {
    /// Its key is a full key, which no namespace is put before.
    FullKey,
    /// It puts a new job. Its key is a full key but for a serial, which each commit inserts.
    NewJob {
        /// The offset in the key at which the serial goes.
        serial_at: usize,
    },
    /// It puts another key of the new job before it, and gets the same serial.
    OfNewJob {
        /// The offset in the key at which the serial goes.
        serial_at: usize,
    },
    /// It is an `if` that yields nothing.
    Unreported,
    /// It is an `if` that yields nothing, and adds a job if its one compare finds the job's id free.
    JobWithId,
}

impl PlanOp for RequestOp {
    type Compare = Compare;
    type Tag = Tag;

    #[inline]
    fn write(&self) -> Option<Write<'_>> {
        match self {
            RequestOp::Put(put) => Some(Write {
                keys: KeyRange::new(&put.key, &[]),
                is_put: true,
            }),
            RequestOp::DeleteRange(delete) => Some(Write {
                keys: KeyRange::new(&delete.key, &delete.range_end),
                is_put: false,
            }),
            // Only lowering makes a `Txn`. In a plan, nesting is a note.
            RequestOp::Range(_) | RequestOp::Txn(_) => None,
        }
    }

    fn print(&self, reply: Reply, f: &mut Formatter<'_>) -> Result {
        let prev_kv = match self {
            RequestOp::Range(range) => return print_range(range, f),
            RequestOp::Txn(_) => return f.write_str("{ … }"),
            RequestOp::Put(put) => print_put(put, f).map(|()| put.prev_kv)?,
            RequestOp::DeleteRange(delete) => write!(
                f,
                "delete {}",
                KeyRange::new(&delete.key, &delete.range_end)
            )
            .map(|()| delete.prev_kv)?,
        };
        match (reply, prev_kv) {
            (Reply::Yielded, true) => f.write_str(" returning prev"),
            (Reply::Yielded, false) => f.write_str(" returning count"),
            (Reply::Ignored, _) => Ok(()),
        }
    }
}

fn print_put(put: &PutRequest, f: &mut Formatter<'_>) -> Result {
    write!(f, "put {} ", KeyRange::new(&put.key, &[]))?;
    if put.ignore_value {
        f.write_str("keep value")?;
    } else {
        f.write_str("= ")?;
        Redacted(&put.value).fmt(f)?;
    }
    if let Some(ttl) = ttl::of(put) {
        return write!(f, " ttl {ttl:?}");
    }
    match put.lease {
        _ if put.ignore_lease => f.write_str(" keep lease"),
        0 => Ok(()),
        lease => write!(f, " lease {lease}"),
    }
}

fn print_range(range: &RangeRequest, f: &mut Formatter<'_>) -> Result {
    let verb = match range {
        RangeRequest {
            count_only: true, ..
        } => "count",
        RangeRequest {
            keys_only: true, ..
        } => "keys",
        _ => "get",
    };
    write!(f, "{verb} {}", KeyRange::new(&range.key, &range.range_end))?;
    for (word, number) in [("at", range.revision), ("limit", range.limit)] {
        if number != 0 {
            write!(f, " {word} {number}")?;
        }
    }
    if range.sort_order != SortOrder::None {
        let field = match range.sort_target {
            SortTarget::Key => "key",
            SortTarget::Version => "version",
            SortTarget::Create => "createrev",
            SortTarget::Mod => "modrev",
            SortTarget::Value => "value",
        };
        write!(
            f,
            " order by {field}{}",
            if range.sort_order == SortOrder::Descend {
                " desc"
            } else {
                ""
            }
        )?;
    }
    let filters = [
        ("modrev >=", range.min_mod_revision),
        ("modrev <=", range.max_mod_revision),
        ("createrev >=", range.min_create_revision),
        ("createrev <=", range.max_create_revision),
    ];
    let mut joint = "where";
    for (filter, revision) in filters.into_iter().filter(|(_, revision)| *revision != 0) {
        write!(
            f,
            " {} {filter} {}",
            std::mem::replace(&mut joint, "&&"),
            revision.max(0)
        )?;
    }
    Ok(())
}
