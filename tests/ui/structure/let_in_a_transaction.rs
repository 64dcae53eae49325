use txn_runtime::txn;

fn main() {
    let _ = txn! { if let Some(key) = maybe => delete key };
    let _ = txn! { let n = 1, put "/k" = 1 };
}
