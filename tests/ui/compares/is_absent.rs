use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/a" is absent => put "/k" = 1 };
}
