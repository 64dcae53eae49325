use txn_runtime::txn;

fn main() {
    let _ = txn! { if 5 exists => delete "/k" };
}
