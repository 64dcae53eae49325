//! A warning must not break a program that compiled without it.

use txn_runtime::{ErrorKind, txn};

use super::assert_lowers;

#[test]
#[expect(unused_must_use, reason = "our warnings are raised through this lint")]
fn what_gets_a_warning_still_compiles() {
    assert_lowers(txn! { get prefix "/n/" as i64 order by value });
    let refusal = txn! { count range .."\0" }.into_request().unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Invalid);
}
