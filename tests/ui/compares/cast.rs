use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/k" modrev == r as i64 => delete "/k" };
}
