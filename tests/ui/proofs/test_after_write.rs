use txn_runtime::txn;

fn main() {
    let _ = txn! { put "/k" = 1, { if "/k" exists => put "/j" = 1 } };
}
