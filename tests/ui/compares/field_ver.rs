use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/c" ver > 0 => delete "/k" };
}
