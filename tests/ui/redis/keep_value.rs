use txn_redis::txn;

fn main() {
    let _ = txn! { put "k" keep value };
}
