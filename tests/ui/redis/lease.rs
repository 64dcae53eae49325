use txn_redis::txn;

fn main() {
    let _ = txn! { put "k" = 1 lease 5 };
}
