use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/k" empty => delete "/k" };
}
