use txn_runtime::txn;

fn main() {
    let _ = txn! { if => put "/k" = 1 };
}
