#![deny(warnings)]

use txn_runtime::txn;

fn main() {
    let (key, id, flag) = ("/k", 1, true);
    assert!(txn! { if key absent => put key = 1; else => put key = 2 }.into_request().is_ok());
    assert!(txn! { when flag { put key = 1 }, when !flag { put key = 2 } }.into_request().is_ok());
    assert!(txn! { put key = 1, for key in ["/j"] { put key = 2 } }.into_request().is_ok());
    assert!(txn! { delete key, delete prefix key, delete prefix format!("/db/{id}") }.into_request().is_ok());
    assert!(txn! { if key absent || key value == "v" => put "/p" = 1, delete prefix "/p/" }.into_request().is_ok());
    assert!(txn! { { if key exists => get key }, put key = r#"{"json": true}"# }.into_request().is_ok());
    assert!(txn! { if { id == 1 } && (key) exists && (flag) }.into_request().is_ok());
}
