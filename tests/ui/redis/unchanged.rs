use txn_redis::txn;

fn main() {
    let _ = txn! { if "k" unchanged since seen => delete "k" };
}
