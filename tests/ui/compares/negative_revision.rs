use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/k" modrev > -1 => delete "/k" };
}
