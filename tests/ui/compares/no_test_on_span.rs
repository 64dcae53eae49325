use txn_runtime::txn;

fn main() {
    let _ = txn! { if prefix "/p/" => put "/k" = 1 };
}
