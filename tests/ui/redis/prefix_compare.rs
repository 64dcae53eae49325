use txn_redis::txn;

fn main() {
    let _ = txn! { if prefix "p:" absent => put "k" = 1 };
}
