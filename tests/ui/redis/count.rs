use txn_redis::txn;

fn main() {
    let _ = txn! { count "k" };
}
