use txn_runtime::{cond, txn};

fn main() {
    let start = "/k";
    let _ = txn! { get range "/k".."\0" };
    let _ = cond! { range start.."\0" absent };
    let _ = txn! { delete range start..=b"\0" };
    let _ = txn! { count range .."\0" };
}
