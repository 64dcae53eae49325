use txn_runtime::txn;

fn main() {
    let _ = txn! { if key == expected => put key = 1 };
}
