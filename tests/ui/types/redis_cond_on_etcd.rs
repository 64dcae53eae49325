use txn_runtime::txn;

pub fn build(other: txn_redis::Cond) {
    let _ = txn! { if other };
}

fn main() {}
