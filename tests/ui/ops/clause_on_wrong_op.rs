use txn_runtime::txn;

fn main() {
    let _ = txn! { delete "/k" lease 5 };
}
