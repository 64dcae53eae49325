use txn_runtime::txn;

fn main() {
    let _ = txn! { if not "/a" exists => put "/k" = 1 };
}
