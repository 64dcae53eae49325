use txn_runtime::txn;

fn main() {
    let _ = txn! { put "/k" = 1 ttl Duration::ZERO };
    let _ = txn! { put "/k" = 1 ttl std::time::Duration::from_secs(0) };
    let _ = txn! { put "/k" = 1 ttl 0 };
}
