use txn_runtime::{ErrorKind, txn};

fn main() {
    assert!(txn! { get prefix "/n/" as i64 order by value }.into_request().is_ok());
    let refusal = txn! { count range .."\0" }.into_request().unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Invalid);
}
