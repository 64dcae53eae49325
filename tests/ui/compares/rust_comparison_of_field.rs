use txn_runtime::txn;

fn main() {
    let _ = txn! { if version == 3 => put key = 1 };
}
