use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/k" version == 1.5 => delete "/k" };
}
