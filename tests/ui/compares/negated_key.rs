use txn_runtime::txn;

fn main() {
    let _ = txn! { if !key exists => put key = 1 };
}
