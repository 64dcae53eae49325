use txn_redis::txn;

fn main() {
    let _ = txn! { get prefix "p:" limit 5 };
}
