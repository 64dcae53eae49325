use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/k" value < 10 => delete "/k" };
}
