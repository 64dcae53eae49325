//! Near misses of what the macro refuses or warns of.

#![deny(warnings)]

use txn_runtime::txn;

#[test]
fn what_only_looks_like_a_mistake_compiles() {
    let (key, id, flag) = ("/k", 1, true);
    assert!(
        txn! { if key absent => put key = 1; else => put key = 2 }
            .into_request()
            .is_ok()
    );
    assert!(
        txn! { when flag { put key = 1 }, when !flag { put key = 2 } }
            .into_request()
            .is_ok()
    );
    assert!(
        txn! { put key = 1, for key in ["/j"] { put key = 2 } }
            .into_request()
            .is_ok()
    );
    assert!(
        txn! { delete key, delete prefix key, delete prefix format!("/db/{id}") }
            .into_request()
            .is_ok()
    );
    assert!(
        txn! { count range ..="\0", count range "\0"..="\0", count range key.."\0\0" }
            .into_request()
            .is_ok()
    );
    assert!(
        txn! { if key absent || key value == "v" => put "/p" = 1, delete prefix "/p/" }
            .into_request()
            .is_ok()
    );
    assert!(
        txn! { { if key exists => get key }, put key = r#"{"json": true}"# }
            .into_request()
            .is_ok()
    );
    assert!(
        txn! { if { id == 1 } && (key) exists && (flag) }
            .into_request()
            .is_ok()
    );
    assert!(
        txn! { run { if flag { txn! { delete "/a" } } else { txn! { delete "/b" } } } }
            .into_request()
            .is_ok()
    );
    assert!(
        txn! { put key = "{id}".replace("{id}", "1"), put "/j" = &r"{id}" }
            .into_request()
            .is_ok()
    );

    let (prefix, range, mut value) = (["/a", "/b"], 0..2, Some(1));
    assert!(
        txn! { for key in prefix { delete key }, for n in range.clone() { delete "/{n}" } }
            .into_request()
            .is_ok()
    );
    assert!(
        txn! { match prefix[0] { "/a" => { delete key }, _ => {} } }
            .into_request()
            .is_ok()
    );
    assert!(
        txn! { when let Some(value) = &mut value { put key = *value } }
            .into_request()
            .is_ok()
    );
    assert!(
        txn! { if { while value.take().is_some() {} flag } => delete key }
            .into_request()
            .is_ok()
    );

    #[allow(non_upper_case_globals)]
    const x1: &str = "/x";
    assert!(txn! { put x1 = 1, put key = 2 }.into_request().is_ok());
}
