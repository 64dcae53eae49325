use txn_runtime::txn;

fn main() {
    let _ = txn! { put "/k" = 1 ttl duration lease id };
    let _ = txn! { put "/k" = 1 keep lease ttl duration };
}
