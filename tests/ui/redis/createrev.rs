use txn_redis::txn;

fn main() {
    let _ = txn! { if "k" createrev == 0 => delete "k" };
}
