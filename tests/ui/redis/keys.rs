use txn_redis::txn;

fn main() {
    let _ = txn! { keys prefix "p:" };
}
