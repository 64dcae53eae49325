use txn_runtime::txn;

fn main() {
    let _ = txn! { get "/k" limit 1 };
}
