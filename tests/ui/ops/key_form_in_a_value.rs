use txn_runtime::txn;

fn main() {
    let _ = txn! { put "/k" = "{name:%}" };
    let _ = txn! { if "/k" value == "{root..}/x" };
}
