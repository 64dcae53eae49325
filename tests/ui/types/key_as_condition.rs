use txn_runtime::txn;

pub fn build(key: &str) {
    let _ = txn! { if key => delete key };
}

fn main() {}
