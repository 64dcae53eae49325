use txn_runtime::txn;

fn main() {
    let _ = txn! { put "/a" = 1 put "/b" = 1 };
}
