//! The operand of `lease`, which may not be a session that is about to be dropped.

use std::ops::Deref;

use crate::txn::ids::LeaseId;

/// What `lease` takes. It has one integer type, so that `lease 5` infers.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a lease",
    label = "expected an `i64`, a `LeaseId`, a `Session`, or an `Option` of one",
    note = "the reply to `lease_grant` has the lease in `.id()`; cast a `u64`: `lease (id as i64)`"
)]
pub trait AsLease {
    /// The session that it owns, or `()`.
    type Owns;

    /// The number that etcd is given.
    fn number(&self) -> i64;
}

/// What an operand may own, if it is dropped before the commit.
#[diagnostic::on_unimplemented(
    message = "this session is dropped before the commit, which revokes its lease and deletes the key",
    label = "a temporary `Session`",
    note = "keep it for as long as the key should live: write `let session = …;`, and then `lease session`, or `&session` in a call"
)]
pub trait OwnsNoSession {}

#[diagnostic::do_not_recommend]
impl OwnsNoSession for () {}

/// Converts the operand of `lease`.
#[inline]
pub fn lease<T: AsLease + ?Sized>(operand: &T) -> i64 {
    operand.number()
}

/// Converts an operand of `lease` that is dropped at once, such as the result of a call.
#[inline]
pub fn temporary_lease<T: AsLease<Owns: OwnsNoSession>>(operand: &T) -> i64 {
    operand.number()
}

/// The temporary in `lease made().await?.id()`. Its `id` is that of `T`, unless `T` is a session.
pub struct Awaited<T>(pub T);

impl<T> Deref for Awaited<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

macro_rules! leases {
    ($([$($generics:tt)*] $type:ty, owns $owns:ty: $number:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> AsLease for $type {
            type Owns = $owns;

            #[inline]
            fn number(&self) -> i64 {
                let number: fn(&Self) -> i64 = $number;
                number(self)
            }
        }
    )*};
}

leases! {
    [] i64, owns (): |id| *id;
    [] LeaseId, owns (): |id| id.get();
    [L: AsLease + ?Sized] &L, owns (): |lease| L::number(lease);
    [L: AsLease + ?Sized] &mut L, owns (): |lease| L::number(lease);
    [L: AsLease] Option<L>, owns L::Owns: |lease| lease.as_ref().map_or(0, L::number);
}
