use txn_redis::txn;

fn main() {
    let _ = txn! { delete "k" returning count };
}
