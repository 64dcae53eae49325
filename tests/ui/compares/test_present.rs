use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/k" present => delete "/k" };
}
