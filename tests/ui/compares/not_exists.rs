use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/a" not exists => put "/k" = 1 };
}
