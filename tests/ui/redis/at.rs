use txn_redis::txn;

fn main() {
    let _ = txn! { get "k" at 5 };
}
