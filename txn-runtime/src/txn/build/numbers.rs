//! Operands that come to a number. Each trait has one integer type, so that `== 5` infers.

use crate::txn::ids::{Revision, Version};
use crate::txn::output::Entry;

macro_rules! operand {
    ($(#[$attribute:meta])* $name:ident, $function:ident: $($type:ty),*) => {
        $(#[$attribute])*
        pub trait $name {
            /// The number that etcd is given.
            fn number(&self) -> i64;
        }

        #[doc = concat!("Converts the operand of `", stringify!($function), "`.")]
        #[inline]
        pub fn $function<T: $name + ?Sized>(operand: &T) -> i64 {
            operand.number()
        }

        operand!(@pointer $name: &T, &mut T);

        $(
            #[diagnostic::do_not_recommend]
            impl $name for $type {
                #[inline]
                fn number(&self) -> i64 {
                    // Only a `usize` can overflow. It stops one short, as etcd adds one to a limit.
                    i64::try_from(*self).unwrap_or(i64::MAX - 1)
                }
            }
        )*
    };
    (@pointer $name:ident: $($type:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: $name + ?Sized> $name for $type {
            fn number(&self) -> i64 {
                (**self).number()
            }
        }
    )*};
}

operand! {
    /// What `modrev`, `createrev` and `at` take.
    #[diagnostic::on_unimplemented(
        message = "`{Self}` is not a revision",
        label = "expected an `i64` or a `Revision`; cast another integer: `(r as i64)`",
        note = "an entry has `mod_revision` and `create_revision`; for one that may be missing, write `key unchanged since entry`"
    )]
    AsRevision, revision: i64, Revision
}

operand! {
    /// What `version` takes.
    #[diagnostic::on_unimplemented(
        message = "`{Self}` is not a version",
        label = "expected an `i64` or a `Version`; cast another integer: `(n as i64)`",
        note = "a version counts the puts of one key; a revision goes with `modrev` or `createrev`"
    )]
    AsVersion, version: i64, Version
}

operand! {
    /// What `limit` takes.
    #[diagnostic::on_unimplemented(message = "`{Self}` is not a limit", label = "expected a `usize`")]
    AsLimit, limit: usize
}

operand! {
    /// What `unchanged since` takes.
    #[diagnostic::on_unimplemented(
        message = "`unchanged since` takes the entry that a `get` returned, not `{Self}`",
        label = "expected an `Entry` or an `Option<Entry>`",
        note = "to compare with a revision, write `key modrev == revision`"
    )]
    AsSeen, seen:
}

#[diagnostic::do_not_recommend]
impl<V, K> AsSeen for Entry<V, K> {
    fn number(&self) -> i64 {
        self.mod_revision.get()
    }
}

// There is no impl for every `Option<T>`. The `None` of a `when` that did not apply does not mean
// that the key is absent.
#[diagnostic::do_not_recommend]
impl<V, K> AsSeen for Option<Entry<V, K>> {
    fn number(&self) -> i64 {
        self.as_ref().map_or(0, seen)
    }
}

#[diagnostic::do_not_recommend]
impl<V, K> AsSeen for Option<&Entry<V, K>> {
    fn number(&self) -> i64 {
        self.map_or(0, seen)
    }
}
