use txn_runtime::txn;

pub fn build(hits: txn_runtime::Key<u64>) {
    let _ = txn! { put hits = "x" };
}

fn main() {}
