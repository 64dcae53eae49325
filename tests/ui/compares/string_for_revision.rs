use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/k" modrev == "5" => delete "/k" };
}
