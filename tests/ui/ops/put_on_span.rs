use txn_runtime::txn;

fn main() {
    let _ = txn! { put prefix "/p/" = 1 };
}
