use txn_runtime::txn;

fn main() {
    let _ = txn! { put "/k" = if flag { 1 } else { 2 } };
}
