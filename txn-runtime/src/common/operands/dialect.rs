//! Operands that are a dialect's own `Txn` or `Cond`. Each dialect needs its own traits, so that the
//! other's are refused.

/// Writes the conversions of `run`'s operand and of a Rust term, for a dialect's `Txn` and `Cond`.
#[doc(hidden)]
#[macro_export]
macro_rules! __dialect_operands {
    () => {
        /// What `run` takes.
        #[diagnostic::on_unimplemented(
            message = "`run` takes a `Txn`, not `{Self}`",
            label = "expected what this crate's `txn!` makes",
            note = "`run` consumes its operand, so clone a borrowed one; for several, write `for t in all {{ run t }}`"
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

        /// Converts the operand of `run`.
        pub fn fragment<T: Fragment<Output = R>, R>(txn: T) -> Txn<R> {
            txn.into_txn()
        }

        /// What can stand in a condition with no test after it.
        #[diagnostic::on_unimplemented(
            message = "`{Self}` is not a condition",
            label = "expected a `bool`, or what this crate's `cond!` makes",
            note = "if this is a key, add a test: `key exists`, `key absent` or `key value == expected`"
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

        /// Converts a `bool` or a `Cond`.
        pub fn term<T: AsTerm + ?Sized>(term: &T) -> Term {
            term.to_term()
        }
    };
}
