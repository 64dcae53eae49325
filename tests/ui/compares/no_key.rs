use txn_runtime::txn;

fn main() {
    let _ = txn! { if absent "/k" => put "/k" = 1 };
}
