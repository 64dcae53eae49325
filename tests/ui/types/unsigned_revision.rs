use txn_runtime::txn;

pub fn build(r: u64) {
    let _ = txn! { if "/k" modrev == r };
}

fn main() {}
