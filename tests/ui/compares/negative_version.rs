use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/k" version == -2 => delete "/k" };
}
