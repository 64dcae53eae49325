use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/k" missing => put "/k" = 1 };
}
