use txn_redis::txn;

fn main() {
    let _ = txn! { if "k" lease == 5 => delete "k" };
}
