//! Programs that must compile, though they come close to an error or a warning.

mod orders_that_get_no_warning;
mod warnings_are_not_errors;
mod what_only_looks_like_a_mistake;

use txn_runtime::Txn;

/// Asserts that the transaction is not refused at run time either.
#[track_caller]
fn assert_lowers<R>(txn: Txn<R>) {
    assert_eq!(
        txn.into_request().err().map(|refusal| refusal.to_string()),
        None
    );
}
