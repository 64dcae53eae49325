use txn_runtime::txn;

pub fn build(seen: Option<i64>) {
    let _ = txn! { if "/k" modrev == seen };
}

fn main() {}
