use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/a" version & 1 => put "/k" = 1 };
}
