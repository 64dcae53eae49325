use txn_runtime::txn;

fn main() {
    let _ = txn! { if prefix "/p/" value >= "a" => delete "/k" };
}
