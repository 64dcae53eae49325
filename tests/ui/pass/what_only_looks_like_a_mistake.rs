//! Near misses of what the macro refuses.

#![deny(warnings)]

use txn_runtime::txn;

use super::assert_lowers;

#[test]
fn what_only_looks_like_a_mistake_compiles() {
    let (key, id, flag) = ("/k", 1, true);
    assert_lowers(txn! { if key absent => put key = 1; else => put key = 2 });
    assert_lowers(txn! { when flag { put key = 1 }, when !flag { put key = 2 } });
    assert_lowers(txn! { put key = 1, for key in ["/j"] { put key = 2 } });
    assert_lowers(
        txn! { delete key, delete prefix key.as_bytes(), delete prefix format!("/db/{id}").as_bytes() },
    );
    assert_lowers(txn! { count range ..="\0", count range "\0"..="\0", count range key.."\0\0" });
    assert_lowers(txn! { if key absent || key value == "v" => put "/p" = 1, delete prefix "/p/" });
    assert_lowers(txn! { { if key exists => get key }, put key = r#"{"json": true}"# });
    assert_lowers(txn! { if { id == 1 } && (key) exists && (flag) });
    assert_lowers(txn! { run { if flag { txn! { delete "/a" } } else { txn! { delete "/b" } } } });
    assert_lowers(txn! { put key = "{id}".replace("{id}", "1"), put "/j" = &r"{id}" });

    let (prefix, range, mut value) = (["/a", "/b"], 0..2, Some(1));
    assert_lowers(
        txn! { for key in prefix { delete key }, for n in range.clone() { delete "/{n}" } },
    );
    assert_lowers(txn! { match prefix[0] { "/a" => { delete key }, _ => {} } });
    assert_lowers(txn! { when let Some(value) = &mut value { put key = *value } });
    assert_lowers(txn! { if { while value.take().is_some() {} flag } => delete key });

    #[allow(non_upper_case_globals)]
    const x1: &str = "/x";
    assert_lowers(txn! { put x1 = 1, put key = 2 });
}
