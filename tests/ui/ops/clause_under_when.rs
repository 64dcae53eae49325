use txn_runtime::txn;

fn main() {
    let _ = txn! { put "/k" = 1 when leased { lease id } };
    let _ = txn! { put "/k" = 1, when wants_old { returning prev } };
}
