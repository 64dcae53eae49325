use txn_runtime::txn;

pub fn build(n: txn_runtime::BigEndian<i64>) {
    let _ = txn! { if "/k" value > n };
}

fn main() {}
