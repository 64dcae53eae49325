use txn_runtime::txn;

fn main() {
    let _ = txn! { if count prefix "/workers/" < 3 => put "/workers/me" = 1 };
    let _ = txn! { if "/k" absent && count key == 0 };
}
