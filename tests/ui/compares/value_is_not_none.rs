use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/k" value != None => delete "/k" };
}
