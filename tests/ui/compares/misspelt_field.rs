use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/c" modrevision == r => delete "/k" };
}
