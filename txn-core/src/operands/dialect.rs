//! Operands that are a dialect's own `Txn` or `Cond`. Each dialect needs its own traits, so that the
//! other's are refused.

/// Writes the traits of `run`'s operand and of a Rust term, for a dialect's `Txn` and `Cond`.
///
/// Each dialect writes the functions that have these bounds itself. If they were in here, every type
/// error would also print this macro.
#[doc(hidden)]
#[macro_export]
macro_rules! __dialect_operands {
    () => {
        /// What `run` takes.
        #[diagnostic::on_unimplemented(
            message = "`run` takes a `Txn`, not `{Self}`",
            label = "expected what this crate's `txn!` makes",
            note = "for several, write `for t in all {{ run t }}`; in place of etcd-client's `TxnOp`, write the op itself, or `run Txn::from_wire(op)` with a `wire::RequestOp`"
        )]
        pub trait Fragment {
            /// What it yields.
            type Output;

            /// The transaction itself.
            fn into_txn(self) -> Txn<Self::Output>;
        }

        #[diagnostic::do_not_recommend]
        impl<R> Fragment for Txn<R> {
            type Output = R;

            fn into_txn(self) -> Txn<R> {
                self
            }
        }

        #[diagnostic::do_not_recommend]
        impl<T: Fragment + Clone> Fragment for &T {
            type Output = T::Output;

            fn into_txn(self) -> Txn<T::Output> {
                T::into_txn(self.clone())
            }
        }

        /// What an arm of a `match` may be when another arm yields nothing.
        #[diagnostic::on_unimplemented(
            message = "this arm is a `{Self}`, but another arm of the `match` yields nothing",
            label = "yields a value",
            note = "to get an `Option`, write `when let pattern = value {{ … }} else {{ … }}`"
        )]
        pub trait SilentArm {
            /// The arm itself.
            fn into_txn(self) -> Txn<()>;
        }

        #[diagnostic::do_not_recommend]
        impl SilentArm for Txn<()> {
            fn into_txn(self) -> Txn<()> {
                self
            }
        }

        /// What can stand in a condition with no test after it.
        #[diagnostic::on_unimplemented(
            message = "`{Self}` is not a condition",
            label = "expected a `bool`, or what this crate's `cond!` makes",
            note = "if this is a key, add a test: `key exists`, `key absent` or `key value == expected`",
            note = "for a list, write `for c in &conds {{ c }}`; in place of etcd-client's `Compare`, write the compare itself, or `Cond::from_wire(compare)` with a `wire::Compare`"
        )]
        pub trait AsTerm {
            /// The condition.
            fn to_term(&self) -> Term;
        }

        #[diagnostic::do_not_recommend]
        impl AsTerm for bool {
            fn to_term(&self) -> Term {
                Term::Const(*self)
            }
        }

        #[diagnostic::do_not_recommend]
        impl AsTerm for Cond {
            fn to_term(&self) -> Term {
                self.0.clone()
            }
        }

        #[diagnostic::do_not_recommend]
        impl<T: AsTerm + ?Sized> AsTerm for &T {
            fn to_term(&self) -> Term {
                (**self).to_term()
            }
        }

        #[diagnostic::do_not_recommend]
        impl<T: AsTerm + ?Sized> AsTerm for &mut T {
            fn to_term(&self) -> Term {
                (**self).to_term()
            }
        }
    };
}
