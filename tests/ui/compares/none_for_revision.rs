use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/k" modrev == None => delete "/k" };
}
