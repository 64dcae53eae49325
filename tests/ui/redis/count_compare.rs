use txn_redis::txn;

fn main() {
    let _ = txn! { if count "k" > 0 => delete "k" };
}
