use txn_runtime::txn;

pub fn build(id: u64) {
    let _ = txn! { put "/k" = 1 lease id };
}

fn main() {}
