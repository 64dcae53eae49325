use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/k" == "v" => put "/k" = 1 };
}
