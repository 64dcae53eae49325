use txn_redis::txn;

fn main() {
    let _ = txn! { delete range "a".."b" };
}
