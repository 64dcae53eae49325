//! A `put` or a read, and its clauses.

use std::time::Duration;

use txn_core::codec::ByteOrdered;
use txn_core::error::{Error, invalid};
use txn_core::key::range::KeyRange;
use txn_core::operands::{As, Stores, Target};
use txn_core::plan::Relation;
use txn_core::ttl::ttl_millis;

use crate::wire::{PutRequest, RangeRequest, SortOrder, SortTarget, ttl};

/// An op that clauses are being added to, or why it cannot be sent.
pub struct Draft<T>(pub(super) Result<T, Error>);

impl<T> Draft<T> {
    #[inline]
    pub(super) fn with(mut self, change: impl FnOnce(&mut T)) -> Self {
        if let Ok(op) = &mut self.0 {
            change(op);
        }
        self
    }
}

/// `put key = value`
#[inline]
pub fn put<S>(key: Target<S>, value: Result<Vec<u8>, Error>) -> Draft<PutRequest> {
    Draft(key.into_parts().and_then(|(key, _)| {
        Ok(PutRequest {
            key,
            value: value?,
            ..PutRequest::default()
        })
    }))
}

/// `put key keep value`
pub fn put_same<S>(key: Target<S>) -> Draft<PutRequest> {
    put(key, Ok(Vec::new())).with(|put| put.ignore_value = true)
}

impl Draft<PutRequest> {
    /// `lease id`
    #[inline]
    pub fn lease(self, id: i64) -> Self {
        self.with(|put| put.lease = id)
    }

    /// `keep lease`
    pub fn keep_lease(self) -> Self {
        self.with(|put| put.ignore_lease = true)
    }

    /// `ttl duration`
    pub fn ttl(self, duration: Duration) -> Self {
        Draft(self.0.and_then(|mut put| {
            let millis = ttl_millis(&put.key, duration)?;
            ttl::set(&mut put, millis.cast_signed());
            Ok(put)
        }))
    }
}

/// The start of a `get`, `keys` or `count`.
#[inline]
pub fn read<S>(target: Target<S>) -> Draft<RangeRequest> {
    Draft(target.into_parts().map(|(key, range_end)| RangeRequest {
        key,
        range_end,
        ..RangeRequest::default()
    }))
}

impl Draft<RangeRequest> {
    /// `at revision`
    pub fn at(self, revision: i64) -> Self {
        self.positive("at", revision)
            .with(|range| range.revision = revision)
    }

    /// `limit entries`
    pub fn limit(self, entries: i64) -> Self {
        self.positive("limit", entries)
            .with(|range| range.limit = entries)
    }

    /// etcd would take 0 as "not set".
    fn positive(self, clause: &str, number: i64) -> Self {
        match &self.0 {
            Ok(range) if number < 1 => {
                let keys = KeyRange::new(&range.key, &range.range_end);
                Draft(Err(invalid(format!(
                    "the read of {keys} has `{clause} {number}`, and `{clause}` must be at least 1"
                ))))
            }
            _ => self,
        }
    }

    /// `order by field`. With no direction, etcd would apply the limit before it sorts.
    pub fn ascending(self, field: SortTarget) -> Self {
        self.with(|range| (range.sort_target, range.sort_order) = (field, SortOrder::Ascend))
    }

    /// `order by field desc`
    pub fn descending(self, field: SortTarget) -> Self {
        self.with(|range| (range.sort_target, range.sort_order) = (field, SortOrder::Descend))
    }

    /// `where modrev …`
    pub fn modrev(self, relation: Relation, revision: i64) -> Self {
        self.with(|range| {
            narrow(
                &mut range.min_mod_revision,
                &mut range.max_mod_revision,
                relation,
                revision,
            )
        })
    }

    /// `where createrev …`
    pub fn createrev(self, relation: Relation, revision: i64) -> Self {
        self.with(|range| {
            narrow(
                &mut range.min_create_revision,
                &mut range.max_create_revision,
                relation,
                revision,
            )
        })
    }
}

/// What `order by value` can sort. It is [`ByteOrdered`], with advice that fits a read.
#[diagnostic::on_unimplemented(
    message = "`order by value` cannot sort `{Self}`, whose bytes do not sort as its values do",
    label = "the server sorts bytes: as text \"10\" < \"9\", and in two's complement -1 > 0",
    note = "store `BigEndian<u64>`, or leave out `order by` and `limit`, and sort the entries in Rust",
    note = "if the bytes do sort, implement `ByteOrdered` for your type, or read bytes and call `entry.decode()`"
)]
pub trait Sortable {}

#[diagnostic::do_not_recommend]
impl<V: ByteOrdered> Sortable for V {}

/// Checks the type of a `get` that has `order by value`.
#[inline]
pub fn values_sort<V: Sortable>(_: &As<V>) {}

/// Checks the type of a `keys` that has `order by value`.
#[inline]
pub fn values_of_keys_sort<S: Stores<Value: Sortable>>(_: &Target<S>) {}

/// Tightens a pair of inclusive bounds. 0 means "not set", so "at most 0" is sent as -1.
fn narrow(min: &mut i64, max: &mut i64, relation: Relation, revision: i64) {
    match relation {
        Relation::Gt | Relation::Ge => {
            *min = revision
                .saturating_add(i64::from(relation == Relation::Gt))
                .max(*min)
        }
        _ => {
            let bound = revision.saturating_sub(i64::from(relation == Relation::Lt));
            let bound = if bound > 0 { bound } else { -1 };
            *max = if *max == 0 { bound } else { bound.min(*max) };
        }
    }
}
