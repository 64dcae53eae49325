use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/k" exsits => delete "/k" };
}
