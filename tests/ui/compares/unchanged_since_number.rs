use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/k" unchanged since 5 => delete "/k" };
}
