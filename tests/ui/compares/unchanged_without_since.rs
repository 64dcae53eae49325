use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/k" unchanged seen => delete "/k" };
}
