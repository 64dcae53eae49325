use txn_runtime::txn;

fn main() {
    let _ = txn! { if 5 < "/k" version => delete "/k" };
}
