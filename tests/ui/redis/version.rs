use txn_redis::txn;

fn main() {
    let _ = txn! { if "k" version > 0 => delete "k" };
}
