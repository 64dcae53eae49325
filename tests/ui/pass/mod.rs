//! Programs that must compile, though they come close to an error.

mod leases_that_last;
mod orders_by_value;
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
