use txn_runtime::txn;

pub fn build(n: u64) {
    let _ = txn! { if "/k" value > n };
}

fn main() {}
